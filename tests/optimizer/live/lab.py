"""Live studies for tests, made through the real actions."""

from dataclasses import dataclass

import numpy as np

from devices.exoboot.config import SimulatedBoots
from devices.profile import device_of
from optimizer.live import boots, choices, limits, sessions
from tests.builders import Clinic, fresh, run_jobs

SHORT = {"trials": 1, "choices": 4, "validation_choices": 2, "break_seconds": 0}
KNOBS = {
    "parameters": [
        {"name": "frequency", "unit": "Hz", "low": 10, "high": 80, "step": 1},
        {"name": "pulse_width", "unit": "µs", "low": 100, "high": 500, "step": 10},
    ]
}


@dataclass
class Lab:
    clinic: Clinic

    @classmethod
    def by_hand(cls, live=None, **sections):
        live = SHORT | {"practice": False} | (live or {})
        return cls(Clinic.create("own_live", device={"space": KNOBS}, live=live, **sections))

    @classmethod
    def with_boots(cls, live=None, **sections):
        live = SHORT | {"practice": False, "strides": 1} | (live or {})
        return cls(Clinic.create("exoboot", live=live, **sections))

    def simulator(self, **options):
        config = SimulatedBoots(
            **{"speed": 6, "fade_s": 0.2, "watchdog_s": 10, "permit_s": 30} | options
        )
        return boots.save_boots(
            actor=self.operator, study=self.study, name="Pair", boots=config, low_battery_v=32
        )

    @property
    def study(self):
        return self.clinic.study

    @property
    def operator(self):
        return self.clinic.investigator

    @property
    def space(self):
        return device_of(self.study.protocol).space

    def wearer(self, *approved, **fields):
        participant = self.clinic.enrol(**fields)
        limits.approve_limits(by=self.clinic.signer, participant=participant, limits=approved)
        return participant

    def open(self, participant=None, **options):
        session = sessions.open_session(
            actor=self.operator, participant=participant or self.wearer(), **{"seed": 1} | options
        )
        run_jobs()
        return fresh(session)

    def start(self, session):
        sessions.start_stint(actor=self.operator, session=session)
        return self.ask(session)

    def ask(self, session):
        return choices.next_choice(actor=self.operator, session=fresh(session))

    def answer(self, choice, favourite=0.7):
        """As someone whose favourite lies at this share of every range."""
        both = self.space.to_unit([self.space.encode(s.values) for s in (choice.a, choice.b)])
        side = "ab"[np.linalg.norm(both - favourite, axis=1).argmin()]
        return choices.record_answer(actor=self.operator, choice=choice, answer=side)

    def run_trial(self, session, favourite=0.7):
        trial, choice = session.trial, self.start(session)
        while choice:
            self.answer(choice, favourite)
            choice = self.ask(session)
        return fresh(trial)
