"""Accounts and oversight, as an administrator, a monitor and an investigator go through them."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from clinic import web
from clinic.actions import participants
from clinic.models import Role
from tests.browser import steps
from tests.browser.steps import PASSWORD, click, inspect
from tests.builders import NAME, Clinic, answer, fresh, make_user, pdf_text, run_jobs
from tests.servers import installation, running


@pytest.fixture
def clinic(transactional_db, clock):
    return Clinic.create()


def fill(page, **fields):
    for label, value in fields.items():
        page.get_by_role("main").get_by_label(label.replace("_", " ")).first.fill(value)


def test_an_invited_colleague_gets_in_is_locked_out_and_loses_a_phone(
    page, phone, live_server, clinic, settings, clock
):
    settings.SECOND_FACTOR_REQUIRED, settings.PUBLIC_URL = True, live_server.url
    steps.sign_in(page, live_server, make_user(is_administrator=True).username)
    click(page, "Accounts")
    click(page, "Invite someone")
    fill(page, Full_name="New Colleague", Username="colleague")
    inspect(page, "invite")
    click(page, "Invite")
    inspect(page, "link")

    phone.goto(page.locator("#link").inner_text())
    fill(phone, Password=PASSWORD, Password_again=PASSWORD)
    inspect(phone, "choose-password")
    click(phone, "Set password")
    fill(phone, Username="colleague", Password=PASSWORD)
    inspect(phone, "sign-in")
    response = steps.submit(phone, "Sign in")
    inspect(phone, "authenticator")
    key = phone.locator("#key").inner_text().replace(" ", "")
    fill(phone, Code=steps.code_for(key, response))
    click(phone, "Finish")
    inspect(phone, "recovery-codes")
    click(phone, "Continue")

    page.goto(live_server.url + web.url("team", clinic.study))
    click(page, "Give a role")
    page.get_by_label("Person").select_option(label="New Colleague (colleague)")
    page.get_by_label("Role").select_option("monitor")
    page.get_by_label("Site").select_option(label="First site")
    click(page, "Give role")
    inspect(page, "team")
    click(phone, "Your account")
    expect(phone.get_by_text("Monitor · First site")).to_be_visible()
    inspect(phone, "own-account")

    click(phone, "Sign out")
    fill(phone, Username="colleague", Password=PASSWORD)
    click(phone, "Sign in")
    for _ in range(5):
        fill(phone, Code="not a code")
        steps.submit(phone, "Sign in")
    expect(phone.get_by_role("alert")).to_contain_text("Your account is locked")
    click(page, "Accounts")
    inspect(page, "accounts")
    click(page, "New Colleague")
    inspect(page, "account")
    click(page, "Unlock")
    click(page, "Reset second factor")
    fill(page, Reason="Lost phone; asked in person")
    steps.submit(page, "Reset")
    steps.sign_in(phone, live_server, "colleague")
    expect(phone.get_by_role("heading", name="Today")).to_be_visible()
    click(page, "Accounts")
    click(page, "Audit trail")
    expect(page.get_by_text("Lost phone; asked in person").first).to_be_visible()
    inspect(page, "account-trail")


def test_an_idle_screen_warns_and_then_clears(page, live_server, clinic, settings, clock):
    settings.IDLE_MINUTES = 20
    page.clock.install()
    steps.sign_in(page, live_server, clinic.investigator.username)
    page.goto(live_server.url + "/account/address/")

    def wait(minutes):
        clock.shift(timedelta(minutes=minutes))
        with page.expect_response("**/time-left/") as asked:
            page.clock.fast_forward(minutes * 60_000)
        return asked.value

    wait(19)
    with page.expect_response("**/time-left/"):
        click(page, "Stay signed in")
    expect(page.get_by_role("alert")).to_have_count(0)
    wait(19)
    expect(page.get_by_role("alert")).to_contain_text("signed out within two minutes")
    with page.expect_response("**/time-left/"):
        page.get_by_label("E-mail address").fill("typing@example.org")
    expect(page.get_by_role("alert")).to_have_count(0)
    wait(21)
    expect(page.get_by_text("signed out after 20 minutes")).to_be_visible()
    fill(page, Username=clinic.investigator.username, Password=PASSWORD)
    click(page, "Sign in")
    expect(page.get_by_role("heading", name="Change your e-mail address")).to_be_visible()


def test_a_monitors_query_leads_to_a_correction_and_a_locked_record(
    page, phone, live_server, clinic, clock
):
    participant = clinic.enrol(name=NAME)
    visit = fresh(clinic.program(participant).visit)
    for _ in range(3):
        answer(participant)
        clock.shift(timedelta(days=1))
    visit_url = live_server.url + web.url("visit", visit)

    def sign_off():
        page.goto(visit_url)
        click(page, "Sign off")
        fill(page, Your_password=PASSWORD)
        page.keyboard.press("Enter")
        expect(page.get_by_text("complete and accurate").last).to_contain_text("Signed by")

    steps.sign_in(page, live_server, clinic.investigator.username)
    sign_off()
    steps.sign_in(phone, live_server, clinic.staff(Role.MONITOR).username)
    phone.goto(visit_url)
    click(phone, "Raise a query")
    fill(phone, Message="The source says that a carer came along.")
    inspect(phone, "raise-query")
    click(phone, "Raise query")
    inspect(phone, "queries")

    click(page, "Correct")
    fill(page, Notes="Came with a carer", Reason="Left out at first")
    steps.submit(page, "Correct the visit")
    expect(page.get_by_text("No longer matches")).to_be_visible()
    sign_off()
    click(page, "Lock")
    expect(page.get_by_text("Close 1 query.")).to_be_visible()
    click(page, "Today")
    inspect(page, "home-queries")
    click(page, "Query on P001 · Visit 1")
    fill(page, Message="Added to the notes.")
    steps.submit(page, "Answer")
    inspect(page, "query")
    click(phone, "Today")
    click(phone, "Query on P001 · Visit 1")
    steps.submit(phone, "Close query")

    ended = {"state": "withdrawn", "day": participant.today(), "reason": "Moved away"}
    participants.end_participation(actor=clinic.investigator, participant=participant, **ended)
    page.goto(live_server.url + web.url("participant", participant))
    click(page, "Lock")
    inspect(page, "lock")
    steps.submit(page, "Lock")
    expect(page.get_by_text("P001 is locked.")).to_be_visible()

    click(page, "Audit trail")
    inspect(page, "trail")
    fill(page, Person="left out")
    steps.submit(page, "Search")
    expect(page.locator(".trail > li")).to_contain_text(["(empty) → Came with a carer"])
    assert b"Left out at first" in steps.download(page, "Export CSV")
    steps.submit(page, "Casebook PDF")
    run_jobs()
    casebook = steps.download(page, "Casebook of P001 (PDF)")
    text = " ".join(pdf_text(casebook).split())
    assert "Came with a carer" in text
    assert re.search(r"answered, 2027-03-04 \S+ UTC: Added to the notes", text)
    page.goto(live_server.url + web.url("study_trail", clinic.study))
    steps.submit(page, "Export PDF")
    run_jobs()
    printed = steps.download(page, "Audit trail of Test study (PDF)")
    assert "Left out at first" in " ".join(pdf_text(printed).split())


def test_a_real_installation_requires_a_second_factor_and_verifies_while_it_runs(page, tmp_path):
    with running(installation(tmp_path)) as place:
        page.goto(place.printed(r"first administrator: (\S+)"))
        fill(page, Full_name="First", Username="first", Password=PASSWORD, Password_again=PASSWORD)
        steps.submit(page, "Create account")
        for _ in range(2):
            steps.sign_in(page, place, "first")
        click(page, "Your account")
        expect(page.get_by_text("Recovery codes left: 9")).to_be_visible()
        assert place.command("verify_audit").returncode == 0
        place.python("from clinic.models import User; User.objects.update(name='Another')")
        checked = place.command("verify_audit")
        assert (checked.returncode, "was changed (name)" in checked.stdout) == (1, True)
