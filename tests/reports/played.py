"""A monthly study with every kind of record, made through the real actions."""

from dataclasses import replace
from datetime import timedelta

import numpy as np

from clinic.actions import participants, visits
from devices.profile import device_of
from optimizer.engine import simulation
from optimizer.engine.interface import A_WON
from optimizer.validation.actions import record_turn
from optimizer.validation.sessions import next_turn
from surveys.actions.daily import answer_survey
from surveys.daily import SurveyDay
from surveys.design import survey_of
from surveys.movement.actions import enter_task_score
from surveys.questionnaires.actions import answer_questionnaire
from surveys.submissions import Details, Verdict
from tests import assessing
from tests.builders import fresh, submission


def play(clinic, clock, people, months, days=30, outcomes=slice(None)):
    """Simulated participants, who end with a validation session. Only the first misses no day."""
    space, rng = device_of(clinic.study.protocol).space, np.random.default_rng(0)
    asked = survey_of(clinic.study.protocol).outcomes[outcomes]
    tastes = {
        clinic.enrol(): simulation.Participant(
            space, i, favourite=[rng.uniform(28, 44), rng.uniform(200, 460)], noise=0.2
        )
        for i in range(people)
    }
    for who in tastes:
        participants.set_phase(actor=clinic.investigator, participant=who, phase=1)
    programs = {}
    for _ in range(months):
        for who in tastes:
            # Six new programs and three from the month before, as in the preset.
            new = [space.decode(each) for each in space.candidates(9, rng)]
            kept = programs.get(who, [])[:3]
            clinic.settings = programs[who] = [v for v in new if v not in kept][
                : 9 - len(kept)
            ] + kept
            _visit(clinic, fresh(who), rng)
        for _ in range(days):
            for place, (who, taste) in enumerate(tastes.items()):
                if rng.random() >= 0.02 * place:
                    _day(clinic, who, taste, asked)
            clock.shift(timedelta(1))
    for who, taste in tastes.items():
        _validate(clinic, fresh(who), taste)
    return [fresh(who) for who in tastes]


def _says(taste, this, before):
    pair = (taste.space.encode(setting.values) for setting in (this, before))
    return "a" if taste.prefers(*pair) == A_WON else "b"


def _validate(clinic, who, taste):
    session = assessing.started(clinic, assessing.proposed(clinic, who))
    while turn := next_turn(fresh(session)):
        before = turn.before and turn.before.exposure.setting
        said = _says(taste, turn.program.setting, before) if before else ""
        record_turn(actor=clinic.investigator, session=session, position=turn.position, answer=said)
    assessing.restore(clinic, session)


def _visit(clinic, who, rng):
    visit = visits.next_follow_up(who)
    clinic.program(who)
    answers = {item: int(rng.integers(3)) * (item < 9) for item in range(1, 10)}
    answer_questionnaire(
        actor=clinic.investigator, visit=fresh(visit), name="PHQ-9", answers=answers, finish=True
    )


def _day(clinic, who, taste, outcomes):
    survey = SurveyDay.of(who, who.today())
    used, earlier = taste.space.encode(survey.due.setting.values), survey.against(survey.due)

    def verdict():
        return _says(taste, survey.due.setting, earlier.setting) if earlier else ""

    sent = submission(who, verdict())
    answer_survey(actor=who, participant=who, submission=sent)
    if earlier and outcomes:
        further = (Verdict(sent.against_day, sent.against_number, verdict(), o) for o in outcomes)
        more = replace(sent, details=Details(tuple(further)))
        answer_survey(actor=who, participant=who, submission=more)
    score = float(taste.rng.normal(np.exp(0.4 * taste.utility(used) - 0.5), 0.08))
    enter_task_score(actor=clinic.investigator, participant=who, day=survey.day, score=score)
