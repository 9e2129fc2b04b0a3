from datetime import timedelta
from itertools import pairwise

from hypothesis import given
from hypothesis import strategies as st

from clinic.actions import participants
from devices import calendar
from surveys.history import compliance_now
from tests.builders import Clinic, answer, fresh

ORDERS = st.lists(st.integers(1, 9), min_size=2, max_size=45)


def due(program_set, count):
    days = calendar.Calendar(fresh(program_set))
    return [days.program_on(days.start + timedelta(n)) for n in range(count)]


def test_a_late_visit_leaves_no_day_without_a_program(clinic):
    programs = due(clinic.program(clinic.enrol(), turns=37), 200)
    assert None not in programs
    assert all(a != b for a, b in pairwise(programs))


def test_a_setting_can_be_kept_for_several_days(db, clock):
    clinic = Clinic.create(device={"days_per_setting": 3})
    programs = due(clinic.program(clinic.enrol(), turns=12), 9)
    assert programs == [program for program in programs[::3] for _ in range(3)]
    assert len(set(programs)) == 3


def test_a_pause_holds_the_calendar_and_compliance(clinic, clock):
    participant = clinic.enrol()
    plan, who = (
        clinic.program(participant),
        {"actor": clinic.investigator, "participant": participant},
    )
    planned = due(plan, 4)
    answer(participant)
    participants.pause(first_day=participant.today() + timedelta(1), reason="In hospital", **who)
    clock.shift(timedelta(6))
    participants.resume(first_day=participant.today(), **who)
    answer(participant)
    assert due(plan, 9) == [planned[0], *[None] * 5, *planned[1:]]
    assert (compliance_now(participant).due, compliance_now(participant).percent) == (2, 100)


@given(ORDERS, st.integers(0, 45), st.lists(st.integers(1, 9), unique=True))
def test_mending_keeps_the_past_and_leaves_only_usable_programs(order, first, usable):
    mended = calendar.replaced(order, first, usable)
    assert (len(mended), mended[:first]) == (len(order), order[:first])
    assert set(mended[first:]) <= set(usable or [None])
    assert all(new == old for new, old in zip(mended, order, strict=True) if old in usable)


@given(ORDERS, st.data(), st.integers(1, 9), st.sets(st.integers(1, 9)))
def test_another_turn_costs_no_new_program_its_last(order, data, missed, new):
    first = data.draw(st.integers(0, len(order)))
    mended = calendar.with_another_turn(order, first, missed, new)
    assert mended[:first] == order[:first]
    assert mended[first:].count(missed) == order[first:].count(missed) + 1
    assert new & set(order[first:]) <= set(mended[first:])
