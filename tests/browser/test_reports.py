"""A statistician builds a report, takes its files, and has it built again."""

import io
import zipfile

from playwright.sync_api import expect

from clinic.models import Role
from tests.browser.steps import click, download, inspect, sign_in, submit
from tests.builders import Clinic, pdf_text, run_jobs


def test_build_download_and_reproduce(transactional_db, live_server, page):
    clinic = Clinic.create()
    who = clinic.enrol()
    sign_in(page, live_server, clinic.staff(Role.STATISTICIAN).username)
    page.goto(f"{live_server.url}/studies/{clinic.study.public_id}/reports/")
    expect(page.get_by_text("No report has been built yet")).to_be_visible()
    inspect(page, "reports-empty")

    page.get_by_label("Data cut-off").fill("2001-01-01")
    submit(page, "Build report")
    expect(page.get_by_text("had not been set up by that day").first).to_be_visible()
    page.get_by_label("Data cut-off").fill("")
    page.get_by_label("Report on").select_option(label=who.code)
    submit(page, "Build report")
    expect(page.get_by_role("progressbar")).to_be_attached()
    inspect(page, "reports-building")
    run_jobs()
    assert f"Test study: {who.code}" in pdf_text(download(page, "PDF"))
    assert (
        "refit.R" in zipfile.ZipFile(io.BytesIO(download(page, "Tables and R script"))).namelist()
    )

    click(page, "Reproduce")
    expect(page.get_by_role("progressbar")).to_be_attached()
    run_jobs()
    expect(page.get_by_text("Identical to the original")).to_be_visible()
    inspect(page, "reports")
