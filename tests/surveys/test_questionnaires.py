import io
from datetime import timedelta

import pytest
from django.core.exceptions import PermissionDenied
from django.test import Client
from django.urls import reverse

from clinic import audit
from clinic.actions import participants, studies, visits
from clinic.actions.alerts import acknowledge_alert
from clinic.errors import RefusedError
from surveys.actions.links import renew_link
from surveys.questionnaires.actions import answer_questionnaire, load_wording
from surveys.questionnaires.forms import due_forms, forms_at, open_visit
from surveys.questionnaires.history import questionnaires_as_of
from surveys.questionnaires.item_table import own_instrument, read_items
from tests.assessing import WORDING, hold
from tests.builders import fresh, signed_in

ALL_ONES = dict.fromkeys(range(1, 9), 1) | {9: 0}


@pytest.fixture
def participant(clinic):
    person = clinic.screen()
    clinic.consent(person, first_visit_on=person.today() + timedelta(35))
    return person


@pytest.fixture
def baseline(participant):
    return participant.visits.get(number=-1)


def phq(actor, visit, answers, **options):
    return answer_questionnaire(actor=actor, visit=visit, name="PHQ-9", answers=answers, **options)


def own_url(clinic, visit):
    link = renew_link(actor=clinic.investigator, participant=visit.participant)
    return reverse("own_questionnaire", args=[link.token, visit.public_id]) + "?name=PHQ-9"


def load(clinic, text=WORDING, **options):
    items, _ = read_items(io.BytesIO(text.encode()))
    load_wording(
        actor=clinic.investigator, study=clinic.study, name="WHOQOL-BREF", items=items, **options
    )


def test_self_harm_alerts_at_once_and_again_only_if_it_changes(clinic, participant, baseline):
    phq(participant, baseline, {9: 0})
    assert not participant.alerts.exists()
    for _ in range(2):
        response = phq(participant, baseline, {9: 1})
    alert = participant.alerts.get()
    assert not response.finished
    assert "self-harm" in alert.message
    phq(participant, baseline, {9: 0})
    assert fresh(alert).acknowledged_at is None
    acknowledge_alert(actor=clinic.investigator, alert=alert, response="Called")
    phq(participant, baseline, {9: 3})
    assert "Nearly every day" in participant.alerts.get(acknowledged_at=None).message


@pytest.mark.parametrize("closing", ["finished", "signed off", "expired", "new consent"])
def test_self_harm_alerts_from_a_form_that_has_closed(
    clinic, clock, participant, baseline, closing
):
    url = own_url(clinic, baseline)
    phq(participant, baseline, ALL_ONES, finish=closing == "finished")
    hold(clinic, baseline)
    if closing == "signed off":
        visits.sign_off_visit(by=clinic.signer, visit=baseline, version=baseline.version)
    elif closing == "expired":
        clock.shift(timedelta(8))
    elif closing == "new consent":
        studies.add_consent_version(actor=clinic.investigator, study=clinic.study, title="New")
    page = Client().post(url, {"item": 9, "value": 2})
    assert page.status_code == 400
    assert "Help is available now" in page.text
    assert "could not be saved" in participant.alerts.get().message
    assert participant.responses.get().answers[9] == 0


def test_a_skipped_self_harm_item_is_flagged(clinic, participant, baseline):
    phq(participant, baseline, ALL_ONES | {9: None}, finish=True)
    for name, record in (("visit", baseline), ("participant", participant)):
        page = signed_in(clinic.investigator).get(reverse(name, args=[record.public_id]))
        assert "Item 9 not answered" in page.text


def test_a_correction_needs_a_reason_and_leaves_earlier_cutoffs_alone(
    clinic, participant, baseline
):
    phq(participant, baseline, ALL_ONES, finish=True)
    hold(clinic, baseline)
    visits.sign_off_visit(by=clinic.signer, visit=baseline, version=baseline.version)
    before = audit.cutoff()
    phq(participant, baseline, ALL_ONES, finish=True)
    assert audit.cutoff() == before
    with pytest.raises(RefusedError, match="reason"):
        phq(clinic.investigator, baseline, {1: 3})
    phq(clinic.investigator, baseline, {1: 3}, reason="Misheard")
    assert not fresh(baseline).signed_off
    then, now = (questionnaires_as_of(participant, c)[0] for c in (before, audit.cutoff()))
    assert (then.visit.number, then.scores[0].value, now.scores[0].value) == (-1, 8, 10)


@pytest.mark.parametrize(("answers", "cause"), [({1: 4}, "takes 0, 1, 2, 3"), ({11: 0}, "no item")])
def test_an_impossible_answer_is_refused(participant, baseline, answers, cause):
    with pytest.raises(RefusedError, match=cause):
        phq(participant, baseline, answers)


def test_nobody_answers_or_reads_anothers_form(clinic, baseline):
    other = clinic.enrol()
    with pytest.raises(PermissionDenied):
        phq(other, baseline, {1: 1})
    token = renew_link(actor=clinic.investigator, participant=other).token
    url = reverse("own_questionnaire", args=[token, baseline.public_id])
    assert Client().get(url, {"name": "PHQ-9"}).status_code == 404


def test_each_visits_forms_open_around_it(clinic, clock, participant, baseline):
    hold(clinic, baseline)
    opened = []
    for _ in range(75):
        visit = open_visit(participant)
        opened.append(visit and visit.number)
        clock.shift(timedelta(1))
    # Visit 1 is never held, so it stays open and visit 2 does not come up.
    assert opened == [-1] * 8 + [None] * 24 + [1] * 43


def test_baseline_closes_at_implantation(clinic, participant):
    hold(clinic, participant.visits.get(number=0))
    assert open_visit(participant) is None


def test_staff_enter_a_paper_form_after_the_participant_has_left(
    clinic, clock, participant, baseline
):
    hold(clinic, baseline)
    last = participant.today()
    participants.end_participation(
        actor=clinic.investigator, participant=participant, state="lost", day=last, reason="Moved"
    )
    clock.shift(timedelta(3))
    with pytest.raises(RefusedError, match="left the study"):
        phq(clinic.investigator, baseline, ALL_ONES, day=participant.today())
    assert phq(clinic.investigator, baseline, ALL_ONES, finish=True).day == last


def test_a_sites_own_wording_comes_first(clinic, participant, baseline):
    assert [form.name for form in due_forms(participant)] == ["PHQ-9"]
    elsewhere = studies.add_site(
        actor=clinic.investigator, study=clinic.study, name="Second", time_zone="UTC"
    )
    load(clinic, WORDING.replace("Stand-in", "Theirs"), site=elsewhere)
    assert [form.name for form in due_forms(participant)] == ["PHQ-9"]
    load(clinic, WORDING.replace("Stand-in", "Ours"), site=participant.site)
    load(clinic)
    third = due_forms(participant)[1].instrument.items[2]
    assert (third.text, third.reverse) == ("Ours question 3", True)
    assert "question 3" not in str(clinic.study.protocol.design)
    with pytest.raises(RefusedError, match="values 1, 2, 3, 4, 5"):
        load(clinic, WORDING.replace("5=Highest", "0=Highest"))


def test_a_form_that_was_begun_keeps_its_items_through_an_amendment(clinic, participant, baseline):
    def add(rows):
        table = io.BytesIO(f"item,text,answers,scale\n{rows}".encode())
        clinic.amend(
            "questionnaires", own=[own_instrument(table, "Own", "", "", 100)], asked=["Own"]
        )

    add("1,Old,0=No|1=Yes,Sum")
    answer_questionnaire(actor=participant, visit=baseline, name="Own", answers={1: 1})
    add("1,New,5=No|7=Yes,Sum")
    assert forms_at(fresh(baseline))[0].instrument.items[0].text == "Old"
    assert questionnaires_as_of(participant, audit.cutoff())[0].scores[0].percent == 100


def test_a_staff_page_does_not_undo_an_answer_given_since(clinic, participant, baseline):
    phq(participant, baseline, {1: 0})
    shown = {"1": "0", "initial-1": "0", "day": participant.today(), "later": ""}
    phq(participant, baseline, {1: 3})
    url = reverse("questionnaire", args=[baseline.public_id]) + "?name=PHQ-9"
    signed_in(clinic.investigator).post(url, shown | {"2": "1", "initial-2": ""})
    assert participant.responses.get().answers == {1: 3, 2: 1}
