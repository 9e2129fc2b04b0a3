"""A simulated participant's questionnaires, movement tasks, adverse event and validation."""

import math
from dataclasses import dataclass
from datetime import date, timedelta

import numpy as np

from clinic.actions.events import record_deviation, record_event
from clinic.models import AdverseEvent, Participant, User, Visit
from clinic.signatures import Signer
from devices.actions.programming import Check
from devices.models import Setting
from optimizer.engine import simulation
from optimizer.engine.interface import A_WON
from optimizer.validation import actions as validation
from optimizer.validation import sessions
from optimizer.validation.tasks import propose_session
from surveys.movement.actions import add_recording, enter_task_score
from surveys.movement.simulation import simulate
from surveys.movement.tasks import score_recording
from surveys.questionnaires.actions import answer_questionnaire
from surveys.questionnaires.forms import forms_at

# SIM-01's tuning has ended; the others have a look part of the way through.
VALIDATED_AT = {"SIM-01": 12, "SIM-02": 6, "SIM-03": 4}
EVENT_AT = {"SIM-02": 3}
# A score on every day, or a recording for each, would slow the first start.
DAYS_BETWEEN_SCORES = 4


@dataclass
class Assessments:
    participant: Participant
    clinician: User
    taste: simulation.Participant

    def __post_init__(self) -> None:
        (self.rng,) = self.taste.rng.spawn(1)
        self.wellbeing = self.rng.uniform(0.45, 0.7)  # from 0 to 1, at baseline
        self.gain = self.rng.normal(0.015, 0.005)  # of that, at each visit
        self.strength = self.rng.uniform(1.7, 2.1)  # the first task score, on the worst setting

    def at_visit(self, visit: Visit) -> None:
        self._answer_questionnaires(visit)
        if EVENT_AT.get(self.participant.code) == visit.number:
            self._report_event()
        if VALIDATED_AT.get(self.participant.code) == visit.number:
            self._validate()

    def do_task(self, day: date, setting: Setting, recorded: bool) -> None:
        if not recorded and day.toordinal() % DAYS_BETWEEN_SCORES:
            return
        who, months = self.participant, (day - (self.participant.enrolled_on or day)).days / 30
        liking = float(self.taste.utility(self.taste.space.encode(setting.values)))
        score = self.strength * math.exp(0.3 * liking + 0.012 * months) + self.rng.normal(0, 0.15)
        if not recorded:
            enter_task_score(actor=self.clinician, participant=who, day=day, score=round(score, 2))
            return
        # At rest, three axes of unit noise have a power of 3.
        content = simulate(self.rng, speed=math.sqrt(3 * 10**score)).csv()
        result = add_recording(actor=who, participant=who, name="", content=content, day=day)
        score_recording.run(score_recording.jobs(result=result.pk).get().pk)

    def _answer_questionnaires(self, visit: Visit) -> None:
        level = self.wellbeing + self.gain * (visit.number or 0) + self.rng.normal(0, 0.04)
        for form in forms_at(visit):
            answers = {}
            for number, item in form.instrument.numbered.items():
                lower_is_better = item.reverse or form.name == "PHQ-9"
                share = np.clip(0.85 - level if lower_is_better else level, 0, 1)
                choice = self.rng.binomial(len(item.values) - 1, share)
                answers[number] = item.values[choice if item.alert_from is None else 0]
            # Without its licensed wording, a form is entered from paper.
            actor = self.participant if form.instrument.is_worded else self.clinician
            answer_questionnaire(
                actor=actor, visit=visit, name=form.name, answers=answers, finish=True
            )

    def _report_event(self) -> None:
        today = self.participant.today()
        record_event(
            actor=self.clinician,
            participant=self.participant,
            summary="Leg spasms at night",
            description="Simulated. They stopped when the amplitude was turned down.",
            started_on=today - timedelta(9),
            resolved_on=today - timedelta(6),
            learned_on=today,
            severity=AdverseEvent.Severity.MILD,
            relatedness=AdverseEvent.Relatedness.POSSIBLE,
        )
        record_deviation(
            actor=self.clinician,
            participant=self.participant,
            day=today,
            description="Simulated. The spasms were not reported until the next visit.",
        )

    def _validate(self) -> None:
        actor, encode = self.clinician, self.taste.space.encode
        job = validation.request_validation(actor=actor, participant=self.participant)
        propose_session.run(job.pk)
        session = sessions.open_session(self.participant)
        if session is None:
            job.refresh_from_db()
            raise RuntimeError(f"The demo's validation session failed: {job.message}")
        validation.approve_validation(by=Signer(actor), session=session, version=session.version)
        checks = dict.fromkeys(session.order, Check("tolerated", 2, 6))
        validation.start_validation(
            actor=actor, session=session, version=session.version, checks=checks
        )
        while turn := sessions.next_turn(session):
            answer = ""
            if turn.before and (before := turn.before.exposure.setting):
                won = self.taste.prefers(encode(turn.program.setting.values), encode(before.values))
                answer = "a" if won == A_WON else "b"
            validation.record_turn(
                actor=actor, session=session, position=turn.position, answer=answer
            )
        home_version = session.home_set.version
        validation.confirm_restored(actor=actor, session=session, home_version=home_version)
