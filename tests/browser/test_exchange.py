"""A lab's own spreadsheet comes in through the pages, and the data goes out again."""

import io
import zipfile

from playwright.sync_api import expect

from tests.browser.steps import click, download, inspect, sign_in, submit
from tests.builders import PASSWORD, Clinic, run_jobs

PEOPLE = "Subject;Date of consent;Age\n007;13.01.2027;41\n008;14.01.2027;57,5\n"
DIARY = """Our diary
Kürzel;Date;A frequency;A pulse width;B frequency;B pulse width;Besser
007;01/02/2027;30;200;40;300;heute
007;02/02/2027;40;300;50;250;b
008;02/02/2027;400;300;50;250;b
7;03/02/2027;40;300;50;250;<b>a</b>
008;03/02/2027;40;300;50;250;
"""


def upload(page, kind, text):
    page.get_by_label("It holds").select_option(label=kind)
    file = {"name": f"{kind.lower()}.csv", "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("File", exact=True).set_input_files(file)
    work(page, "Check the file")


def work(page, button):
    submit(page, button)
    expect(page.get_by_role("progressbar")).to_be_visible()
    run_jobs()
    expect(page.get_by_role("progressbar")).to_be_hidden()


def test_import_with_a_mapping_and_export(live_server, page, clock):
    clinic = Clinic.create()
    sign_in(page, live_server, clinic.investigator.username)
    page.goto(f"{live_server.url}/studies/{clinic.study.public_id}/")
    click(page, "Import")
    assert download(page, "CSV template: Comparisons").startswith(b"\xef\xbb\xbfparticipant,")
    upload(page, "Participants", PEOPLE)
    page.get_by_label("password").fill(PASSWORD)
    work(page, "Import 2 rows")
    expect(page.get_by_text("The file is imported.")).to_be_visible()

    click(page, "Import another file")
    inspect(page, "imports")
    upload(page, "Comparisons", DIARY)
    expect(page.get_by_text("No column was found for")).to_be_visible()
    click(page, "Choose how it is read")
    page.get_by_label("Participant code", exact=True).select_option(label="Kürzel")
    page.get_by_label("Preferred", exact=True).select_option(label="Besser")
    work(page, "Check the file again")
    expect(page.get_by_text("could be 2 January 2027 or 1 February 2027")).to_be_visible()
    inspect(page, "import-ambiguous")
    click(page, "Say how to read it")
    page.get_by_label("03/04/2027 is").select_option("dmy")
    work(page, "Check the file again")
    click(page, "say what they mean")
    page.get_by_label("“heute” means").select_option("a")
    inspect(page, "import-columns")
    work(page, "Check the file again")
    expect(page.get_by_text('"<b>a</b>" in column Besser')).to_be_visible()
    inspect(page, "import-preview")
    assert b'5,refused,"The device cannot take' in download(page, "Every row, as CSV")
    submit(page, "Import 2 rows")
    expect(page.get_by_text("Some rows are refused").first).to_be_visible()
    page.get_by_label("Leave out the refused rows").check()
    work(page, "Import 2 rows")

    click(page, "Import another file")
    click(page, "Export")
    work(page, "Build export")
    inspect(page, "exports")
    with zipfile.ZipFile(io.BytesIO(download(page, "CSV files, with a data dictionary"))) as sent:
        rows = sent.read("comparisons.csv").decode().splitlines()[1:]
    assert [row.split(",")[:2] for row in rows] == [["007", "19"], ["007", "20"]]
