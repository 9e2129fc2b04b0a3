"""Reading and exporting the audit trail, and the casebook."""

import csv
import io
from datetime import UTC, datetime, timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from clinic import web
from clinic.actions import accounts, participants, visits
from clinic.actions.studies import add_site
from clinic.errors import RefusedError
from clinic.models import AuditEntry, Job, Role
from clinic.permissions import SYSTEM
from surveys.actions.daily import answer_survey
from tests.builders import NAME, answer, fresh, pdf_text, run_jobs, signed_in, submission
from tests.clinic.test_audit import pauses, write, write_many
from trialtune.oversight import documents, trail
from trialtune.pages import trail as pages


def edit_contact(clinic, participant, reason="Asked by phone", **changes):
    identity = fresh(participant.identity)
    fields = {"name": identity.name, "email": identity.email, "phone": identity.phone} | changes
    participants.edit_contact(
        actor=clinic.investigator,
        identity=identity,
        version=identity.version,
        time_zone="UTC",
        reason=reason,
        **fields,
    )


def url_of(about):
    return web.url(f"{about._meta.model_name}_trail", about)


def lines(user, about, **search):
    return signed_in(user).get(url_of(about), search).context["lines"]


def exported(user, about):
    content = signed_in(user).post(url_of(about), {"export": "csv"}).getvalue()
    return list(csv.DictReader(io.StringIO(content.decode("utf-8-sig"))))


def printed(user, about, export="pdf", query=""):
    client = signed_in(user)
    client.post(url_of(about) + query, {"export": export})
    run_jobs()
    job = Job.objects.latest("pk")
    assert job.state == "done", job.message
    return " ".join(pdf_text(client.get(web.url("printout", job)).getvalue()).split())


def test_an_entry_says_who_when_old_new_and_why(clinic):
    participant = clinic.enrol(phone="0123")
    with pytest.raises(RefusedError, match="Give a reason"):
        edit_contact(clinic, participant, "", phone="0456")
    edit_contact(clinic, participant, phone="0456")
    line = lines(clinic.investigator, participant)[0]
    assert clinic.investigator.username in line.entry.actor_name
    assert abs(line.entry.at - datetime(2027, 3, 1, 12, tzinfo=UTC)) < timedelta(hours=1)
    assert (line.changes, line.reason) == ([("Phone", "0123", "0456")], "Asked by phone")


def test_a_cleared_value_shows_on_screen_and_in_both_exports(clinic):
    participant, user = clinic.enrol(phone="001017"), clinic.investigator
    write(participant, baseline={"Height": 170.5, "Smoker": False, "Falls": 0})
    write(participant, "Another's values", baseline={"Height": None})
    edit_contact(clinic, participant, phone="")
    assert "(cleared)" in signed_in(user).get(url_of(participant)).text
    cleared = [row for row in exported(user, clinic.study) if row["change"] == "cleared"]
    assert [(row["field"], row["old_value"], row["new_value"]) for row in cleared] == [
        ("Baseline › Falls", "0", ""),
        ("Baseline › Height", "170.5", ""),
        ("Baseline › Smoker", "No", ""),
        ("Phone", "001017", ""),
    ]
    assert "Phone: 001017 → (cleared)" in printed(user, participant, query="?with_reason=on")


def test_an_answer_is_corrected_on_request_with_a_reason(clinic, clock):
    participant = clinic.enrol()
    clinic.program(participant)
    answer(participant)
    clock.shift(timedelta(days=1))
    answer(participant, "a")
    request = {"participant": participant, "submission": submission(participant, "b")}
    with pytest.raises(RefusedError, match="Give a reason"):
        answer_survey(actor=clinic.investigator, **request)
    answer_survey(actor=clinic.investigator, reason="They rang", **request)
    corrected, first = lines(clinic.investigator, participant, table="surveys.comparison")
    assert (corrected.changes[0], corrected.reason) == (("Answer", "A", "B"), "They rang")
    assert first.entry.actor_name == "Participant P001"


def test_an_unblinding_records_who_when_and_why(clinic):
    participant, coordinator = clinic.enrol(), clinic.staff(Role.COORDINATOR)
    url = web.url("unblind", participant)
    assert signed_in(coordinator).post(url, {"reason": "Curious"}).status_code == 403
    participants.unblind(actor=clinic.investigator, participant=participant, reason="Emergency")
    said = {c.field: c.new for c in lines(clinic.investigator, participant)[0].changes}
    assert (said["By"], said["Reason"]) == (clinic.investigator.name, "Emergency")
    assert said["At"].startswith("2027-03-01 12:")


def test_no_data_comes_before_consent(clinic):
    participant, actor = clinic.screen(), clinic.investigator
    for attempt in (
        lambda: participants.record_baseline(
            actor=actor, participant=participant, version=2, values={"Height": 170}
        ),
        lambda: visits.add_unscheduled_visit(
            actor=actor, participant=participant, day=participant.today()
        ),
        lambda: participants.set_phase(actor=actor, participant=participant, phase=1),
    ):
        with pytest.raises(RefusedError, match="consent first"):
            attempt()


def test_the_csv_has_every_entry_is_logged_and_runs_no_formula(clinic, monkeypatch):
    monkeypatch.setattr(trail, "BATCH", 1)
    participant = clinic.screen(name='=HYPERLINK("x")', phone="+1 555")
    for pause in pauses(participant, 40):
        write(pause, " @reason")
    write(participant, baseline={"Change": -1.5})
    rows = exported(clinic.investigator, clinic.study)
    entries = AuditEntry.objects.filter(study_id=clinic.study.pk).order_by("pk")
    assert list(dict.fromkeys(row["entry"] for row in rows)) == [str(e.pk) for e in entries]
    cells = {cell for row in rows for cell in row.values()}
    assert {'\'=HYPERLINK("x")', "'+1 555", "' @reason", "-1.5"} < cells
    assert (rows[-1]["action"], rows[-1]["event"]) == ("export audit trail", "logged")


def test_a_monitors_exports_withhold_identities(clinic):
    participant, monitor = clinic.enrol(name=NAME, phone="555 0199"), clinic.staff(Role.MONITOR)
    edit_contact(clinic, participant, f"{NAME} rang", email="kept@example.org")
    signed_in(monitor).post(f"{url_of(participant)}?text={NAME}", {"export": "csv"})
    for text in (
        str(exported(monitor, clinic.study)),
        printed(monitor, participant),
        printed(monitor, participant, "casebook"),
    ):
        assert "identity withheld" in text
        assert not [secret for secret in (NAME, "555 0199", "kept@") if secret in text]


def test_a_sites_monitor_reads_only_that_site(clinic):
    far = add_site(actor=SYSTEM, study=clinic.study, name="Far", time_zone="UTC")
    clinic.program(clinic.enrol(code="HERE"))
    clinic.enrol(site=far, code="THERE", name=NAME)
    user = clinic.staff(Role.MONITOR, site=far)
    # A second role, which reads no trail, must add nothing to it.
    accounts.grant_role(actor=SYSTEM, study=clinic.study, user=user, role=Role.COORDINATOR)
    rows = exported(user, clinic.study)
    assert {row["participant"] for row in rows} == {"", "THERE"}
    assert "devices.setting" not in {row["table"] for row in rows}
    hidden = AuditEntry.objects.filter(table="devices.program").first().pk
    assert not lines(user, clinic.study, entry=hidden) + lines(user, clinic.study, text="HERE1")


def test_searching_and_paging(clinic, clock, monkeypatch):
    user, study = clinic.investigator, clinic.study
    first = clinic.screen(name="Łucja 100%")
    clock.shift(timedelta(days=2))
    clinic.screen()
    edit_contact(clinic, first, "Spelling", name="Lucja")

    def found(**search):
        return [(line.participant, line.kind) for line in lines(user, study, **search)]

    assert found(text="łucja") == found(text="0%") == found(text="spell") == [("P001", "Identity")]
    assert found(text="p002") == [("P002", "Identity"), ("P002", "Participant")]
    assert found(table="clinic.participant", until="2027-03-01") == [("P001", "Participant")]
    assert found(table="clinic.participant", since="2027-03-03") == [("P002", "Participant")]
    assert len(found(table="clinic.identity", row=first.identity.pk)) == 2
    everything, seen, search = lines(user, study), [], {}
    monkeypatch.setattr(pages, "PAGE", 4)
    while search is not None:
        context = signed_in(user).get(url_of(study), search).context
        seen += context["lines"]
        search = context["older"] and {"before": context["older"]}
    assert seen == everything

    monkeypatch.undo()
    matching = lines(user, study, text="staff")
    monkeypatch.setattr(pages, "STRETCH", 3)
    seen, search = [], {"text": "staff"}
    while search:
        page = signed_in(user).get(url_of(study), search)
        seen += page.context["lines"]
        search = page.context["older"] and search | {"before": page.context["older"]}
        assert ("not been searched yet" in page.text) == bool(search)
    assert seen == matching != []


@pytest.mark.parametrize("query", ["since=soon", "row=" + "9" * 30, "table=x", "text=%00"])
def test_a_bad_search_gets_a_message(clinic, query):
    page = signed_in(clinic.investigator).get(f"{url_of(clinic.study)}?{query}")
    assert 'role="alert"' in page.text


def test_a_spoilt_entry_hides_no_other(clinic):
    AuditEntry.objects.filter(table="clinic.site").update(snapshot="{spoilt")
    assert "Unreadable entry" in signed_in(clinic.investigator).get(url_of(clinic.study)).text


def test_the_pages_queries_do_not_grow_and_a_long_pdf_is_refused(clinic, monkeypatch):
    participant, client = clinic.enrol(), signed_in(clinic.investigator)

    def queries():
        with CaptureQueriesContext(connection) as made:
            client.get(url_of(clinic.study), {"table": "clinic.pause"})
        return len(made)

    write_many(pauses(participant, 2))
    few = queries()
    write_many(pauses(clinic.enrol(), 60))
    assert queries() == few
    monkeypatch.setattr(documents, "MOST_IN_A_PDF", 60)
    page = client.post(url_of(clinic.study), {"export": "pdf"}, follow=True)
    assert "A PDF holds up to 60 entries" in page.text
    assert not Job.objects.exists()


def test_the_casebook_holds_every_record_with_signatures_and_corrections(clinic, clock):
    participant, user = clinic.enrol(name=NAME), clinic.investigator
    visit = fresh(clinic.program(participant).visit)
    visits.sign_off_visit(by=clinic.signer, visit=visit, version=visit.version)
    for _ in range(3):
        answer(participant)
        clock.shift(timedelta(days=1))
    notes = {"day": visit.held_on, "notes": "<b>Walked</b> & stood", "reason": "Left out"}
    visits.correct_visit(actor=user, visit=visit, version=visit.version, **notes)
    text = printed(user, participant, "casebook")
    for expected in (
        NAME,
        f"{user.name} 2027-03-01 12:00",
        "I approve these programs for this participant Yes",
        "complete and accurate No: changed",
        "Use on 2027-03-03",
        "frequency 22, pulse width 130",
        "Notes: (empty) → <b>Walked</b> & stood",
        "Left out",
    ):
        assert expected in text
    job = Job.objects.latest("pk")
    assert signed_in(clinic.staff(Role.MONITOR)).get(web.url("printout", job)).status_code == 404
