"""From a proposal to the moment at which its numbers count."""

import re
import threading
from datetime import timedelta

import icalendar
import pytest
from django.db import connection

from clinic.errors import RefusedError
from clinic.models import Signature
from clinic.signatures import Signer
from devices import calendar, calendar_files, limits, printouts
from devices.actions import proposals
from devices.actions.programming import Check
from devices.models import ProgramSet
from tests.builders import fresh, pdf_text

BLADDER = {"purpose": "Bladder", "values": {"frequency": 30, "pulse_width": 300}}


def edit(clinic, act, program_set, /, **fields):
    return act(actor=clinic.investigator, version=fresh(program_set).version, **fields)


def numbers(program_set):
    return dict(program_set.programs.values_list("setting", "number"))


def test_the_old_numbers_go_on_until_programming_is_confirmed(clinic, clock):
    participant = clinic.enrol()
    old = clinic.program(participant)
    clock.shift(timedelta(35))
    new = clinic.approve(clinic.propose(participant))
    clock.shift(timedelta(2))
    assert calendar.set_on(participant, participant.today()) == old
    clinic.confirm(new)
    assert calendar.set_on(participant, participant.today()) == new
    assert calendar.set_on(participant, participant.today() - timedelta(1)) == old
    assert fresh(new.visit).held_on == participant.today()


def test_a_setting_that_returns_gets_another_number(clinic, clock):
    participant = clinic.enrol()
    before = numbers(clinic.program(participant))
    for _ in range(4):
        clock.shift(timedelta(35))
        after = numbers(clinic.program(participant))
        assert after.keys() == before.keys()
        assert not after.items() & before.items()
        before = after


def test_only_an_approved_plan_is_programmed_and_each_program_needs_its_amplitudes(clinic):
    clinic.amend("device", amplitude_limit=10)
    plan = clinic.propose(clinic.enrol())
    with pytest.raises(RefusedError, match="Only an approved plan"):
        clinic.confirm(plan)
    clinic.approve(plan)
    number = plan.programs.first().number
    for check, message in (
        (Check(), "needs a starting and a maximum"),
        (Check("tolerated", 5, 4), "above the maximum"),
        (Check("tolerated", 5, 11), "at most 10 mA"),
    ):
        with pytest.raises(RefusedError, match=message):
            clinic.confirm(plan, checks={number: check})
    assert not plan.programs.filter(tolerated=True).exists()
    assert not clinic.confirm(plan).fallback.new


def test_a_program_that_was_not_tolerated_leaves_the_calendar_and_every_later_plan(clinic):
    participant = clinic.enrol()
    plan = clinic.approve(clinic.propose(participant))
    bad = plan.programs.first()
    plan = clinic.confirm(plan, checks={bad.number: Check("not_tolerated")})
    assert bad.pk not in plan.order
    assert None not in plan.order
    assert dict(printouts.slots_of(plan))[bad.number] is None
    assert limits.objection(limits.space_of(participant), bad.setting.values)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"frequency": 82, "pulse_width": 200}, "Frequency runs from 10 to 80 Hz"),
        ({"frequency": 41, "pulse_width": 200}, "in steps of 2"),
        ({"frequency": 22, "pulse_width": 130}, "has that setting already"),
    ],
)
def test_a_swap_obeys_the_limits(clinic, values, message):
    plan = clinic.propose(clinic.enrol())
    program = plan.programs.get(setting__values__frequency=28.0)
    with pytest.raises(RefusedError, match=message):
        edit(clinic, proposals.swap_program, plan, program=program, values=values)


def test_a_plan_that_changed_since_it_was_shown_is_not_approved(clinic):
    plan = clinic.propose(clinic.enrol())
    seen, program = fresh(plan).version, plan.programs.first()
    edit(clinic, proposals.swap_program, plan, program=program, values=BLADDER["values"])
    with pytest.raises(RefusedError, match="changed this while you had it open"):
        proposals.approve_programs(by=clinic.signer, program_set=plan, version=seen)


def test_of_two_who_approve_at_once_one_signs_and_one_is_told(transactional_db, clinic):
    plan = fresh(clinic.propose(clinic.enrol()))
    signers, refusals = [Signer(clinic.staff()), Signer(clinic.staff())], []
    together = threading.Barrier(2)

    def approve(signer):
        own = fresh(plan)
        together.wait()
        try:
            proposals.approve_programs(by=signer, program_set=own, version=plan.version)
        except RefusedError as error:
            refusals.append(str(error))
        finally:
            connection.close()

    threads = [threading.Thread(target=approve, args=[signer]) for signer in signers]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    signature = Signature.objects.get(subject=plan.public_id)
    assert fresh(plan).approved_by == signature.user
    assert [signature.user.name in refusal for refusal in refusals] == [True]


def test_autonomic_programs_keep_their_slot_and_stay_out_of_the_calendar(clinic, clock):
    participant = clinic.enrol()
    plan = clinic.propose(participant)
    bladder = edit(clinic, proposals.add_autonomic_program, plan, program_set=plan, **BLADDER)
    clinic.confirm(clinic.approve(plan))
    clock.shift(timedelta(35))
    plan = clinic.program(participant)
    kept = plan.programs.get(purpose="Bladder")
    assert (kept.number, kept.setting) == (bladder.number, bladder.setting)
    assert kept.pk not in plan.order
    assert plan.fallback != kept


def test_autonomic_programs_share_the_slots(clinic):
    clinic.amend("device", slots=9)
    plan = clinic.propose(clinic.enrol())
    with pytest.raises(RefusedError, match="no free slot"):
        edit(clinic, proposals.add_autonomic_program, plan, program_set=plan, **BLADDER)


def test_the_sheet_lists_every_slot_with_its_values_and_the_signature(clinic):
    plan = clinic.approve(clinic.propose(clinic.enrol()))
    text = " ".join(pdf_text(printouts.programming_sheet(fresh(plan))).split())
    programs = {program.number: program.setting.values for program in plan.programs.all()}
    for slot in range(1, 16):
        values = programs.get(slot)
        row = f"Set {values['frequency']:g} {values['pulse_width']:g}" if values else "ERASE"
        assert f" {slot} {row} " in text
    assert f"Signed by {clinic.investigator.name}" in text


def test_the_participants_files_have_the_numbers_and_no_values(clinic):
    plan = clinic.program(clinic.enrol())
    days = calendar.Calendar(plan)
    text, feed = pdf_text(calendar_files.calendar_pdf(days, "")), calendar_files.calendar_ics(days)
    events = icalendar.Calendar.from_ical(feed).events
    assert [(event.start, event["summary"]) for event in events] == [
        (day.date, str(day.program)) for day in days.days()
    ]
    assert re.findall(r"Program \d+\b(?!,)", text) == [event["summary"] for event in events]
    widths = {f"{values['pulse_width']:g}" for values in clinic.settings}
    assert not ({"Hz", "µs"} | widths) & set(re.findall(r"\w+", text))
    assert plan.state == ProgramSet.State.PROGRAMMED
