"""A spinal-stimulation study, played day by day up to yesterday."""

import math
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import time_machine
from tqdm import tqdm

from clinic.actions import participants, visits
from clinic.models import Participant, Study, User, Visit
from clinic.models.studies import local_today
from clinic.signatures import Signer
from devices import calendar
from devices.actions import leads
from devices.actions.programming import Check, confirm_programming
from devices.actions.proposals import approve_programs
from devices.profile import device_of
from optimizer import tasks
from optimizer.actions.plans import request_plan
from optimizer.engine import simulation
from optimizer.engine.interface import A_WON
from surveys.actions.daily import Submission, answer_survey
from surveys.actions.links import renew_link
from surveys.daily import SurveyDay
from trialtune.demo import create_staff
from trialtune.demo.assessments import Assessments
from trialtune.demo.studies import create_study, enrol, time_zone

# Days since each participant's first visit: one has finished, one is due today, one is new.
STAGES = {"SIM-01": 440, "SIM-02": 226, "SIM-03": 140, "SIM-04": 47, "SIM-05": 0}
LEAD_IN = 35  # days from consent to the first visit
CONFIGURATIONS = {
    "Wide": "+000-+0000-+000-",
    "Middle": "000000+00-000000",
    "Caudal": "00+0-000+0-00+0-",
}


@dataclass
class Player:
    """One simulated participant, and the clinician's care of them."""

    participant: Participant
    clinician: User
    taste: simulation.Participant
    compliance: float

    def __post_init__(self) -> None:
        self.assessments = Assessments(self.participant, self.clinician, self.taste)

    def live(self, day: date, diligent: bool) -> None:
        self.participant.refresh_from_db()
        if not self.participant.is_active:
            return
        for visit in self.participant.visits.filter(state="scheduled", planned_on=day):
            self.attend(visit, day)
        survey = SurveyDay.of(self.participant, day)
        if survey and (self.taste.rng.random() < self.compliance or diligent):
            self.answer(survey)
            if survey.due:
                self.assessments.do_task(day, survey.due.setting, recorded=diligent)

    def attend(self, visit: Visit, day: date) -> None:
        actor, participant = self.clinician, self.participant
        self.assessments.at_visit(visit)
        visit.refresh_from_db()
        if visit.kind != Visit.Kind.FOLLOW_UP:
            visits.hold_visit(actor=actor, visit=visit, version=visit.version, day=day)
            return
        if visit.number == 2:
            wide = participant.configurations.get(name="Wide")
            leads.choose_configuration(actor=actor, configuration=wide)
            participants.set_phase(actor=actor, participant=participant, phase=1)
        tasks.plan_visit.run(request_plan(actor=actor, visit=visit).pk)
        plan = calendar.open_set(participant)
        if plan is None:
            raise RuntimeError(f"The demo's plan failed: {participant.jobs.latest('pk').message}")
        approve_programs(by=Signer(actor), program_set=plan, version=plan.version)
        checks = {program.number: Check("tolerated", 2, 6) for program in plan.programs.all()}
        confirm_programming(
            actor=actor, program_set=plan, version=plan.version, day=day, checks=checks
        )
        visit.refresh_from_db()
        visits.sign_off_visit(by=Signer(actor), visit=visit, version=visit.version)
        participant.refresh_from_db()
        if participant.is_active:
            renew_link(actor=actor, participant=participant)

    def answer(self, survey: SurveyDay) -> None:
        used = survey.due
        if used is None:
            return
        earlier, space = survey.against(used), self.taste.space
        comparison = {}
        if earlier and earlier.program and earlier.setting:
            today, before = used.setting, earlier.setting
            bias = 0.25 * (
                (str(today.configuration) == "Wide") - (str(before.configuration) == "Wide")
            )
            result = self.taste.prefers(
                space.encode(today.values), space.encode(before.values), bias
            )
            comparison = {
                "against_day": earlier.day,
                "against_number": earlier.program.number,
                "answer": "a" if result == A_WON else "b",
            }
        shown = survey.calendar.program_set.public_id
        submission = Submission(survey.day, shown, used.number, **comparison)  # type: ignore[arg-type]
        answer_survey(actor=self.participant, participant=self.participant, submission=submission)


def run_study() -> dict[str, User]:
    """Returns the demo's staff, whose accounts date from the study's start."""
    zone = time_zone()
    today = local_today(zone)
    first = today - timedelta(max(STAGES.values()) + LEAD_IN)
    rng = np.random.default_rng(1)
    players: list[Player] = []
    days = list(calendar.days_between(first, today - timedelta(1)))
    # The bar's own timing would follow the simulated clock, so it shows none.
    title, layout = "Simulating a study (first start only)", "{desc}: {percentage:3.0f}%"
    progress = tqdm(days, title, bar_format=layout, mininterval=-math.inf, miniters=24)
    with time_machine.travel(noon(first, zone)) as clock:
        staff = create_staff()
        study = create_study(staff, "estand", "Spinal stimulation (simulated)")
        for day in progress:
            clock.move_to(noon(day, zone))
            for code, age in STAGES.items():
                if day == today - timedelta(age + LEAD_IN):
                    players.append(new_player(study, staff["clinician"], code, day, rng))
            for player in players:
                # The last days are all answered, so that today has something to compare with.
                player.live(day, diligent=(today - day).days <= 2)
    return staff


def noon(day: date, zone: str) -> float:
    return datetime.combine(day, time(12), ZoneInfo(zone)).timestamp()


def new_player(
    study: Study, clinician: User, code: str, day: date, rng: np.random.Generator
) -> Player:
    baseline = {
        "Age": int(rng.integers(24, 60)),
        "Sex": str(rng.choice(["Female", "Male"])),
        "Injury level": f"T{rng.integers(2, 10)}",
        "AIS grade": str(rng.choice(["A", "B"])),
        "Time since injury": int(rng.integers(2, 15)),
    }
    participant = enrol(study, clinician, code, baseline, day + timedelta(LEAD_IN))
    for name, contacts in CONFIGURATIONS.items():
        leads.add_configuration(
            actor=clinician, participant=participant, name=name, contacts=contacts
        )
    space = device_of(study.protocol).space
    favourite = [rng.uniform(28, 44), rng.uniform(200, 460)]  # as in Zhao et al., Fig. 4
    taste = simulation.Participant(space, int(rng.integers(2**31)), favourite=favourite, noise=0.18)
    return Player(participant, clinician, taste, compliance=rng.uniform(0.75, 0.95))
