"""Questionnaires, the movement task and a validation session, each on a phone."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from clinic.models import Role
from surveys.actions.links import renew_link
from surveys.questionnaires.actions import answer_questionnaire
from tests.assessing import WORDING, recording, tuned
from tests.browser.steps import PASSWORD, click, download, inspect, sign_in
from tests.builders import Clinic, pdf_text, run_jobs


@pytest.fixture
def clinic(transactional_db, clock):
    return Clinic.create()


@pytest.fixture
def plain_phone(browser):
    """Without JavaScript."""
    with browser.new_context(
        viewport={"width": 320, "height": 640}, java_script_enabled=False
    ) as context:
        yield context.new_page()


def csv(name, content):
    return {"name": name, "mimeType": "text/csv", "buffer": content}


def own_page(clinic, participant, server):
    return f"{server.url}/p/{renew_link(actor=clinic.investigator, participant=participant).token}/"


def open_as(page, server, user, path):
    page.context.clear_cookies()
    sign_in(page, server, user.username)
    expect(page.get_by_role("button", name="Sign out")).to_be_visible()
    page.goto(f"{server.url}/{path}")


def sees(page, text):
    expect(page.get_by_role("main")).to_contain_text(text)


def inspect_own(page, other, name):
    """axe needs JavaScript, so another window opens the same page."""
    assert len(other.goto(page.url).body()) < 20_000
    inspect(other, name)


def test_a_participant_answers_and_a_clinician_is_alerted(clinic, live_server, plain_phone, phone):
    clinic.amend("questionnaires", crisis_contacts="Crisis line: 555 0100")
    participant = clinic.enrol()
    home = own_page(clinic, participant, live_server)
    plain_phone.goto(home)
    click(plain_phone, "Answer a questionnaire: PHQ-9")
    click(plain_phone, "Not at all")
    click(plain_phone, "Previous question")
    inspect_own(plain_phone, phone, "own-question")
    for label in ["More than half the days", *["Several days"] * 6, "Skip this question"]:
        click(plain_phone, label)
    plain_phone.goto(home)
    click(plain_phone, "Continue your questionnaire: PHQ-9")
    sees(plain_phone, "Question 9 of 10")
    click(plain_phone, "Several days")
    sees(plain_phone, "Crisis line: 555 0100")
    expect(plain_phone.get_by_role("main")).not_to_contain_text("how often")  # asks of items 1 to 9
    inspect_own(plain_phone, phone, "own-crisis")

    open_as(phone, live_server, clinic.investigator, f"participants/{participant.public_id}/")
    sees(phone, "PHQ-9 item 9 (self-harm)")
    sees(phone, "Not finished")

    click(plain_phone, "Somewhat difficult")
    inspect_own(plain_phone, phone, "own-check")
    click(plain_phone, "Finish")
    sees(plain_phone, "Your answers to PHQ-9 are saved")
    for visit in participant.visits.filter(number__in=range(1, 5)):
        answers = {item: int(item > visit.number) for item in range(1, 9)} | {9: 0}
        answer_questionnaire(
            actor=clinic.investigator, visit=visit, name="PHQ-9", answers=answers, finish=True
        )
    phone.goto(f"{live_server.url}/participants/{participant.public_id}/questionnaires/")
    sees(phone, "10 moderate (prorated)")
    expect(phone.locator(".chart circle")).to_have_count(5)
    inspect(phone, "scores")


def test_a_study_loads_a_wording_and_its_own_questionnaire(clinic, live_server, phone):
    open_as(phone, live_server, clinic.investigator, f"studies/{clinic.study.public_id}/")
    click(phone, "Assessments")
    inspect(phone, "assessments")
    click(phone, "Load the wording of WHOQOL-BREF")
    phone.get_by_label("Table of items").set_input_files(
        csv("a.csv", download(phone, "the blank table"))
    )
    click(phone, "Load")
    sees(phone, "Row 2: the cell in column text is empty")
    inspect(phone, "wording")
    phone.get_by_label("Table of items").set_input_files(csv("a.csv", WORDING.encode()))
    click(phone, "Load")
    sees(phone, "26. Stand-in question 26")
    inspect(phone, "items")
    click(phone, "All assessments")
    click(phone, "Add a questionnaire")
    phone.get_by_label("Name", exact=True).fill("Spasms / sleep & <b>more")
    table = b"item,text,answers,scale\n1,Any <i>spasms</i>?,0=No|1=Yes,Sum\n"
    phone.get_by_label("Table of items").set_input_files(csv("own.csv", table))
    inspect(phone, "own-questionnaire")
    click(phone, "Save")
    for section in ("Questionnaires", "Movement task"):
        click(phone, f"Edit {section}")
        inspect(phone, f"edit-{section}")
        click(phone, "Save")
        sees(phone, "Saved as a new version")

    participant = clinic.enrol()
    phone.goto(own_page(clinic, participant, live_server))
    inspect(phone, "own-links")
    click(phone, "Answer a questionnaire: Spasms / sleep & <b>more")
    sees(phone, "Any <i>spasms</i>?")
    for name in ("Yes", "Finish", "Answer a questionnaire: WHOQOL-BREF", "Highest"):
        click(phone, name)
    sees(phone, "Stand-in question 2")
    assert [r.answers for r in participant.responses.order_by("pk")] == [{1: 1}, {1: 5}]


def test_staff_enter_a_form_that_saves_as_they_go(clinic, live_server, phone):
    visit = clinic.enrol().visits.get(number=-1)
    open_as(phone, live_server, clinic.staff(Role.COORDINATOR), f"visits/{visit.public_id}/")
    click(phone, "PHQ-9")
    phone.get_by_role("group", name="9. Thoughts").get_by_label("Several days").check()
    sees(phone, "This answer alerts a clinician")
    assert visit.participant.alerts.count() == 1
    inspect(phone, "entry")
    phone.go_back()
    click(phone, "WHOQOL-BREF")
    worked = "44454345345343434454354344"
    for number, value in enumerate(worked, 1):
        phone.locator(f"[name='{number}'][value='{value}']").check()
    expect(phone.get_by_text("Saved.", exact=True)).to_have_count(26)
    click(phone, "Finish")
    sees(phone, "Physical 22 · Psychological 23 · Social 12 · Environment 29")
    inspect(phone, "visit-questionnaires")
    phone.goto(f"{live_server.url}/participants/{visit.participant.public_id}/questionnaires/")
    inspect(phone, "whoqol-scores")


def test_recordings_arrive_from_the_participant_and_from_staff(
    clinic, live_server, plain_phone, phone
):
    participant, other = tuned(clinic, days=5, code="P-01"), clinic.enrol(code="P-02")
    plain_phone.goto(own_page(clinic, participant, live_server))
    click(plain_phone, "Send a movement recording")
    for speed, result in ((0, "no movement stands out"), (40, "received, with 5 repeats")):
        plain_phone.get_by_label("Yesterday").check()
        plain_phone.get_by_label("The file").set_input_files(csv("imu.csv", recording(speed=speed)))
        click(plain_phone, "Send")
        sees(plain_phone, "being checked")
        run_jobs()
        click(plain_phone, "See the result")
        sees(plain_phone, result)
    inspect_own(plain_phone, phone, "own-recording")

    open_as(phone, live_server, clinic.investigator, f"participants/{participant.public_id}/")
    click(phone, "Movement")
    click(phone, "Upload recordings")
    days = [participant.today() - timedelta(ago) for ago in (2, 3, 4)]
    names = [f"P-01_{days[0]}.csv", f"{days[1]:%Y%m%d}.csv", f"{other}_{days[2]}.csv", "x.csv"]
    files = [
        csv(name, recording(seed, speed=20 * seed, repeats=4)) for seed, name in enumerate(names, 1)
    ]
    phone.get_by_label("Recordings").set_input_files(files)
    click(phone, "Upload")
    for text in ("2 of 4 added", "another participant's code", "x.csv was not added"):
        sees(phone, text)
    run_jobs()
    expect(phone.locator(".chart circle")).to_have_count(3)  # the page has refreshed itself
    click(phone, "Enter a score")
    phone.get_by_label("Score", exact=True).fill("1.25")
    click(phone, "Save")
    sees(phone, "Computed elsewhere")
    inspect(phone, "tasks")
    click(phone, f"{days[0]:%-d %b %Y}")
    expect(phone.locator(".chart rect")).to_have_count(4)
    sees(phone, f"{participant.exposures.get(day=days[0]).setting.values['frequency']:g} Hz")
    assert download(phone, "Download the file") == files[0]["buffer"]
    inspect(phone, "trace")
    click(phone, "Set aside")
    phone.get_by_label("Reason").fill("The sensor slipped")
    click(phone, "Set aside")
    click(phone, "All days")
    expect(phone.locator(".chart circle")).to_have_count(3)


def test_a_validation_session_from_preparing_to_restoring(clinic, live_server, phone):
    participant = tuned(clinic)
    open_as(phone, live_server, clinic.investigator, f"participants/{participant.public_id}/")
    click(phone, "Validation")
    inspect(phone, "validations")
    click(phone, "With nine")
    sees(phone, "waiting for a worker")
    run_jobs()
    click(phone, "Open the session")
    inspect(phone, "validation-proposed")
    click(phone, "Approve")
    phone.get_by_label("Your password").fill(PASSWORD)
    click(phone, "Approve the session")
    sheet = " ".join(pdf_text(download(phone, "Validation sheet (PDF)")).split())
    session = participant.validations.get()
    for program in session.programs.all():
        assert (
            "{} Set {frequency:g} {pulse_width:g} 1.5 6.5".format(
                program.number, **program.setting.values
            )
            in sheet
        )
    click(phone, "Confirm what was programmed")
    phone.get_by_label("The device matches").check()
    inspect(phone, "validation-start")
    click(phone, "Confirm")

    phone.clock.install()
    click(phone, "Begin the comparisons")
    for turn, number in enumerate(session.order):
        sees(phone, f"Turn {turn + 1} of 18")
        expect(phone.locator(".number")).to_have_text(f"Program {number}")
        assert not re.search(r"\bHz\b|µs", phone.content())
        click(phone, "Start the task")
        if turn == 1:
            phone.clock.fast_forward(15_000)
            expect(phone.get_by_role("button", name="This one was better")).to_be_hidden()
        phone.clock.fast_forward(30_000)
        if turn == 1:
            sees(phone, "Time is up")
            inspect(phone, "validation-turn")
        click(phone, "This one was better" if turn else "Done: next program")
    sees(phone, "A clinician must now restore the device")
    click(phone, "Back to the session")
    inspect(phone, "validation-done")
    sheet = " ".join(pdf_text(download(phone, "Restore sheet (PDF)")).split())
    for program in session.home_set.programs.all():
        assert (
            "{} Set {frequency:g} {pulse_width:g}".format(program.number, **program.setting.values)
            in sheet
        )
    click(phone, "Confirm the device is restored")
    phone.get_by_label("Every slot").check()
    inspect(phone, "validation-restore")
    click(phone, "Confirm the device is restored")
    sees(phone, re.compile(r"Predicted correctly\s*\d+ of 17"))
    inspect(phone, "validation-results")
    phone.goto(own_page(clinic, participant, live_server))
    sees(phone, "Today: program")
