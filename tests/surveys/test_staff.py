"""The Answers tab: answers by phone, held answers and reminders."""

from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from clinic.models import AuditEntry
from devices.calendar import current_set
from surveys.models.reminders import ReminderChoice
from tests.builders import answer, fresh, signed_in
from tests.surveys.phone import started, trained_on, visit


@pytest.fixture
def desk(clinic, clock):
    """Someone who answered on 1 March, their link, and a way to their tab on 5 March."""
    who, url = started(clinic)
    answer(who)
    clock.shift(timedelta(4))
    client = signed_in(clinic.staff("coordinator"))
    return who, url, lambda page="": visit(f"/participants/{who.public_id}/answers/{page}", client)


def test_an_answer_by_phone_is_marked_and_its_correction_needs_a_reason(desk):
    who, _, tab = desk
    form = tab("answer/?day=2027-03-02")
    assert "Choose an answer" in form.tap("Save").text
    assert "Entered by staff" in form.tap("Save", answer="a").text
    correction = tab().tap("Correct 2 Mar")
    assert "Give a reason" in correction.tap("Save", answer="b").text
    correction.tap("Save", answer="b", reason="Misheard")
    assert (trained_on(who), who.comparisons.get().source) == ([(2, 1, "b")], "phone")
    assert (
        AuditEntry.objects.filter(table="surveys.comparison").latest("sequence").reason
        == "Misheard"
    )
    tab().tap("Correct 2 Mar").tap("Save", used="0", reason="It was off")
    assert trained_on(who) == []


def test_details_by_phone_leave_the_participants_own_answer_marked_as_theirs(desk):
    who, url, tab = desk
    visit(url).answer()
    form = tab().tap("More on 5 Mar")
    form.tap("Save", hours="6", **{form.questions()[0]: "b"})
    assert dict(who.comparisons.values_list("outcome", "source")) == {
        "Overall": "survey",
        "Motor function": "phone",
    }


@pytest.mark.parametrize("answered_before", [False, True])
def test_staff_do_not_overwrite_an_answer_that_came_while_their_form_was_open(
    desk, answered_before
):
    who, _, tab = desk
    if answered_before:
        answer(who, "a")
    form = tab("answer/?day=2027-03-05")
    answer(who, "b")
    assert "changed this while you had it open" in form.tap("Save", answer="a", reason="X").text
    assert trained_on(who) == [(5, 1, "b")]


@pytest.mark.parametrize("day", ["2027-03-06", "2027-02-28", "soon", ""])
def test_a_day_without_a_calendar_is_refused(desk, day):
    assert "Choose a day up to today" in desk[2](f"answer/?day={day}").text


def test_a_held_answer_is_on_the_home_page_until_it_is_reviewed(clinic, desk):
    who, url, tab = desk
    page = visit(url)
    clinic.program(who)
    page.answer()
    home = visit("/", tab().client)
    assert f"Held answers to review: {who.code}" in home.text
    review = tab().tap("Review")
    assert "programmed again" in review.text
    assert "Better than program" in review.text
    review.tap("Mark as reviewed", resolution="They are not sure which they used")
    assert "already" in review.tap("Mark as reviewed", resolution="Again").text
    assert "Held answers" not in visit("/", home.client).text
    assert trained_on(who) == []


def test_a_held_answer_from_a_visit_day_is_entered_under_the_numbers_that_it_showed(clinic, desk):
    who, url, tab = desk
    page, before = visit(url), current_set(who)
    clinic.program(who)
    page.answer()
    tab().tap("Review").tap("enter it as an answer by phone").tap("Save", answer="a")
    assert (trained_on(who), who.comparisons.get().a.program_set) == ([(5, 1, "a")], before)


def test_staff_cannot_undo_an_opt_out_unawares(desk):
    who, url, tab = desk
    form = tab().tap("Edit reminders")
    visit(url + "reminders/").tap("Save", daily=None)
    assert "changed this while you had it open" in form.tap("Save", at="08:00").text
    tab().tap("Edit reminders").tap("Save", at="08:00")
    choice = ReminderChoice.of(fresh(who))
    assert (choice.daily, choice.visits, choice.at.hour) == (False, True, 8)


def test_the_tabs_queries_do_not_grow_with_the_answers(desk, clock):
    who, _, tab = desk
    counts = []
    for days in (1, 8):
        for _ in range(days):
            answer(who)
            clock.shift(timedelta(1))
        tab()
        with CaptureQueriesContext(connection) as queries:
            tab()
        counts.append(len(queries))
    assert counts[0] == counts[1]
