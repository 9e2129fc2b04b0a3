"""Questionnaires, recordings and validation sessions for tests, made through the real actions."""

from datetime import timedelta

import numpy as np
import time_machine
from django.utils import timezone

from clinic.actions import visits
from clinic.models import Job
from devices.actions.programming import Check
from optimizer.validation import actions, sessions
from surveys.daily import SurveyDay
from surveys.movement.simulation import simulate
from tests.builders import answer, fresh, run_jobs

# Made up: WHO's wording is licensed.
WORDING = "item,text,answers\n1,Stand-in question 1,1=Lowest|2=Low|3=Middle|4=High|5=Highest\n" + (
    "".join(f"{number},Stand-in question {number},\n" for number in range(2, 27))
)


def recording(seed=0, **options):
    return simulate(np.random.default_rng(seed), **options).csv()


def tuned(clinic, days=12, **fields):
    """Someone who has used the settings in turn up to yesterday, and prefers higher frequencies."""
    with time_machine.travel(timezone.now() - timedelta(days)) as past:
        participant = clinic.enrol(**fields)
        clinic.program(participant)
        for _ in range(days):
            survey = SurveyDay.of(participant, participant.today())
            before, this = survey.against(survey.due), survey.due.setting
            higher = before and this.values["frequency"] > before.setting.values["frequency"]
            answer(participant, "a" if higher else "b")
            past.shift(timedelta(1))
    return participant


def proposed(clinic, participant, count=10):
    job = actions.request_validation(
        actor=clinic.investigator, participant=participant, count=count
    )
    run_jobs()
    job.refresh_from_db()
    assert job.state == Job.State.DONE, job.message
    return sessions.open_session(participant)


def approved(clinic, session):
    actions.approve_validation(by=clinic.signer, session=session, version=fresh(session).version)
    return session


def started(clinic, session, checks=None):
    approved(clinic, session)
    passed = {program.number: Check("tolerated", 1.5, 6.5) for program in session.programs.all()}
    actions.start_validation(
        actor=clinic.investigator,
        session=session,
        version=session.version,
        checks=passed | (checks or {}),
    )
    return session


def take_turn(actor, session):
    """As someone who prefers higher frequencies. False once no turn is left."""
    turn = sessions.next_turn(fresh(session))
    if turn is None:
        return False
    said = ""
    if turn.before:
        this, before = turn.program.setting.values, turn.before.exposure.setting.values
        said = "a" if this["frequency"] > before["frequency"] else "b"
    actions.record_turn(actor=actor, session=session, position=turn.position, answer=said)
    return True


def restore(clinic, session):
    version = fresh(session.home_set).version
    actions.confirm_restored(actor=clinic.investigator, session=session, home_version=version)


def hold(clinic, visit):
    day = visit.participant.today()
    visits.hold_visit(actor=clinic.investigator, visit=visit, version=fresh(visit).version, day=day)
