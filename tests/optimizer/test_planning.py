"""Planning a visit with the real tuners, through its job."""

from collections import defaultdict
from datetime import timedelta

import numpy as np
import pytest

from clinic import audit, web
from clinic.actions import participants, visits
from clinic.errors import RefusedError
from clinic.models import Job, Participant
from devices import calendar, limits
from devices.actions import leads, proposals, safety
from devices.actions.programming import Check
from devices.space import Exclusion, ProductLimit, Range, Space
from optimizer.actions.plans import request_maps, request_plan
from optimizer.engine import methods
from optimizer.evidence import Evidence
from surveys.daily import SurveyDay
from surveys.history import History
from tests.builders import Clinic, answer, fresh, run_jobs, signed_in

METHODS = pytest.mark.parametrize("method", list(methods.MONTHLY))


def liking(program):
    values = program.setting.values
    return -abs(values["frequency"] - 34) / 70 - abs(values["pulse_width"] - 210) / 400


def live_a_month(participant, clock, days=35):
    for _ in range(days):
        survey = SurveyDay.of(participant, participant.today())
        earlier = survey.against(survey.due)
        answer(
            participant, "a" if not earlier or liking(survey.due) > liking(earlier.program) else "b"
        )
        clock.shift(timedelta(1))


def add_leads(clinic, participant, count=3):
    return [
        leads.add_configuration(
            actor=clinic.investigator,
            participant=participant,
            name="ABCD"[i],
            contacts=("0" * i + "+-").ljust(16, "0"),
        )
        for i in range(count)
    ]


def failure_of_planning(clinic, participant):
    job = request_plan(actor=clinic.investigator, visit=visits.next_follow_up(participant))
    run_jobs()
    assert fresh(job).state == Job.State.FAILED
    return fresh(job).message


@METHODS
def test_a_month_of_answers_gives_programs_with_reasons_and_a_fit_that_repeats(db, clock, method):
    clinic = Clinic.create(tuning={"method": method})
    participant = clinic.enrol()
    first = clinic.confirm(clinic.approve(clinic.plan(participant)))
    assert first.programs.filter(new=True).count() == 9
    live_a_month(participant, clock)
    plan = clinic.plan(participant)
    programs = list(plan.programs.all())
    new = sum(program.new for program in programs)
    assert new <= 6
    assert len(programs) <= 9
    if method == "s_ucb":
        assert (len(programs), new) == (9, 6)
    assert all(program.why for program in programs)
    assert len(plan.order) == 35
    assert set(plan.order) == {program.pk for program in programs}

    fit = plan.plan.fit
    assert fit.answers == participant.comparisons.count() > 25
    assert fit.map.content[:4] == b"\x89PNG"
    answer(participant)  # after the cut-off
    evidence = Evidence.for_tuning(
        History(participant, fit.cutoff), Space.model_validate(fit.space)
    )
    tuner = methods.tuner(fit.method, "monthly", evidence.space, fit.seed, fit.prior)
    tuner.tell(evidence.answers())
    assert evidence.space.decode(tuner.best()) == fit.best


@METHODS
def test_no_method_plans_outside_a_participants_limits(db, clock, method):
    clinic = Clinic.create(tuning={"method": method})
    participant = clinic.enrol()
    clinic.program(participant)
    live_a_month(participant, clock, 18)
    for limit in (
        Range(name="pulse_width", low=150, high=400),
        ProductLimit(names=("frequency", "pulse_width"), at_most=12_000),
        Exclusion(centre={"frequency": 34, "pulse_width": 210}, radius=0.15),
    ):
        safety.add_limit(
            actor=clinic.investigator, participant=participant, limit=limit, reason="R"
        )
    plan, space = clinic.plan(participant), limits.space_of(participant)
    proposed = [*(program.setting.values for program in plan.programs.all()), plan.plan.fit.best]
    assert space.allows(np.array([space.encode(values) for values in proposed])).all()

    nothing = Range(name="pulse_width", low=450, high=500)
    safety.add_limit(actor=clinic.investigator, participant=participant, limit=nothing, reason="R")
    assert "Review this participant's limits" in failure_of_planning(clinic, participant)


def test_a_pinned_program_survives_planning_again(clinic):
    participant = clinic.enrol()
    plan = clinic.plan(participant)
    values = {"frequency": 78.0, "pulse_width": 110.0}
    proposals.swap_program(
        actor=clinic.investigator,
        program=plan.programs.first(),
        version=plan.version,
        values=values,
    )
    again = clinic.plan(participant)
    assert fresh(plan).state == "discarded"
    assert again.programs.get(pinned=True).setting.values == values


def test_an_edit_made_while_planning_is_not_written_over(clinic):
    participant = clinic.enrol()
    plan = clinic.propose(participant)
    job = request_plan(actor=clinic.investigator, visit=plan.visit)
    assert request_plan(actor=clinic.investigator, visit=plan.visit) == job
    proposals.pin_program(
        actor=clinic.investigator, program=plan.programs.first(), version=plan.version, pinned=True
    )
    run_jobs()
    assert "changed while planning" in fresh(job).message
    assert calendar.open_set(participant) == plan
    assert not participant.fits.exists()


def test_the_three_phases(clinic, clock):
    participant = clinic.enrol()
    who = {"actor": clinic.investigator, "participant": participant}
    configurations = add_leads(clinic, participant)
    excluded = Exclusion(centre={"frequency": 44, "pulse_width": 300})
    safety.add_limit(limit=excluded, reason="Spasms", **who)

    def values_by_configuration(plan):
        found = defaultdict(set)
        for program in plan.programs.all():
            found[program.setting.configuration].add(tuple(program.setting.values.values()))
        return found

    first = clinic.confirm(clinic.approve(clinic.plan(participant)))
    a, b, c = (values_by_configuration(first)[each] for each in configurations)
    assert a == b == c
    assert len(a) == 3
    live_a_month(participant, clock)

    participants.set_phase(phase=1, **who)
    assert "Choose the configuration" in failure_of_planning(clinic, participant)
    chosen = configurations[1]
    leads.choose_configuration(actor=clinic.investigator, configuration=chosen)
    second = clinic.confirm(clinic.approve(clinic.plan(participant)))
    assert list(values_by_configuration(second)) == [chosen]
    on_chosen = participant.comparisons.filter(
        a__setting__configuration=chosen, b__setting__configuration=chosen
    )
    assert second.plan.fit.answers == on_chosen.count() < participant.comparisons.count()
    live_a_month(participant, clock)

    participants.set_phase(phase=2, **who)
    a, b, c = values_by_configuration(clinic.plan(participant)).values()
    assert a == b == c


def test_values_that_were_not_tolerated_stay_on_no_configuration(clinic):
    participant = clinic.enrol()
    add_leads(clinic, participant)
    plan = clinic.approve(clinic.plan(participant))
    values = plan.programs.first().setting.values
    bad, *twins = (p.number for p in plan.programs.all() if p.setting.values == values)
    checks = {bad: Check("not_tolerated")}
    with pytest.raises(RefusedError, match=f"same values as Program {bad}"):
        clinic.confirm(plan, checks=checks)
    plan = clinic.confirm(plan, checks=checks | dict.fromkeys(twins, Check("not_programmed")))
    assert len(set(plan.order)) == 6


def test_a_lead_revision_sets_earlier_answers_aside(clinic, clock):
    participant = clinic.enrol()
    clinic.program(participant)
    live_a_month(participant, clock, 5)
    before = audit.cutoff()
    leads.record_lead_revision(
        actor=clinic.investigator,
        participant=participant,
        day=participant.today() - timedelta(1),
        notes="Lead moved",
        sets_aside=True,
    )
    live_a_month(participant, clock, 3)
    assert len(list(History(participant, before).pairs())) == 4
    assert len(list(History(participant, audit.cutoff()).pairs())) == 2


@METHODS
def test_finishing_gives_a_take_home_set_and_records_the_unblinding(db, clock, method):
    clinic = Clinic.create(tuning={"method": method}, schedule={"visits": 2})
    participant = clinic.enrol()
    clinic.program(participant)
    live_a_month(participant, clock)
    plan = clinic.confirm(clinic.approve(clinic.plan(participant)))
    assert plan.take_home
    assert not plan.order
    assert max(map(liking, plan.programs.all())) > -0.3
    assert fresh(participant).state == Participant.State.COMPLETED
    assert participant.unblindings.get().by == clinic.investigator

    fit = clinic.plan(clinic.enrol()).plan.fit
    assert (fit.cohort, fit.prior is not None) == ((1, True) if method == "peak" else (0, False))
    request_maps(actor=clinic.investigator, participant=participant)
    run_jobs()
    assert participant.fits.last().cohort == 0  # nobody learns from themselves


def test_someone_who_withdraws_can_be_given_only_a_take_home_set(clinic, clock):
    participant = clinic.enrol()
    who = {"actor": clinic.investigator, "participant": participant}
    clinic.program(participant)
    live_a_month(participant, clock, 10)
    today = participant.today()
    participants.end_participation(state="withdrawn", day=today, reason="Moved away", **who)
    visit = visits.add_unscheduled_visit(day=today, **who)
    with pytest.raises(RefusedError, match="no longer taking part"):
        proposals.propose_programs(actor=clinic.investigator, visit=visit, choices=[], order=[])
    assert clinic.confirm(clinic.approve(clinic.plan(participant, visit=visit))).take_home
    assert fresh(participant).state == Participant.State.WITHDRAWN
    assert participant.unblindings.count() == 1


def test_a_study_may_stop_once_little_is_left_to_gain(db, clock, monkeypatch):
    monkeypatch.setattr("secrets.randbits", lambda bits: 1)  # one in eight needs a second month
    clinic = Clinic.create(tuning={"stop_below_gain": 0.4})
    participant, client = clinic.enrol(), signed_in(clinic.investigator)

    def offers_to_finish(plan):
        return "rule for stopping is met" in client.get(web.url("visit", plan.visit)).text

    first = clinic.plan(participant)
    assert not offers_to_finish(first)
    clinic.confirm(clinic.approve(first))
    live_a_month(participant, clock)
    client = signed_in(clinic.investigator)
    assert offers_to_finish(clinic.plan(participant))
    last = clinic.confirm(clinic.approve(clinic.plan(participant, take_home=True)))
    assert last.programs.count() > 1
    assert fresh(participant).state == Participant.State.COMPLETED
    assert not participant.visits.filter(state="scheduled").exists()
