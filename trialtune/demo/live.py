"""An ExoBoot study with a few finished wearers, and one whose session waits to be run."""

from datetime import timedelta
from typing import Any

import numpy as np
import time_machine
from django.utils import timezone

from clinic.models import Participant, Study, User
from clinic.signatures import Signer
from devices.exoboot.profile import TOE_OFF, Profile
from devices.exoboot.safety import LOW_BATTERY_V
from devices.profile import device_of
from devices.space import Values
from optimizer.engine import simulation
from optimizer.engine.interface import A_WON
from optimizer.live import boots, choices, limits, sessions, tasks
from optimizer.live.design import EXPERIENCE, EXPERIENCED, NAIVE
from optimizer.models.live import BootPair, LiveSession
from trialtune.demo.studies import create_study, enrol

# Shorter than the paper's protocol, so that a trial can be clicked through in two minutes.
SHORT = {"trials": 2, "choices": 12, "validation_choices": 8, "strides": 1, "break_seconds": 5}
FINISHED = (EXPERIENCED, NAIVE) * 3
SECONDS_A_CHOICE = 25  # so that no break falls within a trial


def run_study(staff: dict[str, User]) -> None:
    operator, rng, now = staff["clinician"], np.random.default_rng(2), timezone.now()
    with time_machine.travel(now - timedelta(len(FINISHED) + 1)) as clock:
        study = create_study(staff, "exoboot", "Ankle exoskeleton (simulated)", live=SHORT)
        pair = boots.save_boots(
            actor=operator,
            study=study,
            name="Simulated boots",
            boots=boots.QUICK_SIMULATION,
            low_battery_v=LOW_BATTERY_V,
        )
        space = device_of(study.protocol).space
        for number, experience in enumerate(FINISHED, 1):
            clock.move_to(now - timedelta(len(FINISHED) + 1 - number))
            wearer = _enrol(study, operator, number, experience, rng)
            favourite = rng.uniform((9, 48, 18, 7), (19, 55, 32, 10))
            noise = 0.3 if experience == EXPERIENCED else 0.6
            taste = simulation.Participant(space, number, favourite=favourite, noise=noise)
            trials = 2 if number <= 2 else 1  # each adds half a second to the demo's first start
            session = _open(operator, wearer, pair, practice=False, trials=trials, seed=10 * number)
            for _ in range(trials):
                _walk(operator, session, taste, clock)
                clock.shift(timedelta(minutes=5))
    _open(operator, _enrol(study, operator, len(FINISHED) + 1, NAIVE, rng), pair)


def _enrol(
    study: Study, clinician: User, number: int, experience: str, rng: np.random.Generator
) -> Participant:
    baseline = {
        "Age": int(rng.integers(20, 45)),
        "Sex": str(rng.choice(["Female", "Male"])),
        "Height": int(rng.integers(160, 190)),
        "Weight": int(rng.integers(55, 90)),
        EXPERIENCE: experience,
    }
    wearer = enrol(study, clinician, f"EXO-{number:02}", baseline)
    limits.approve_limits(by=Signer(clinician), participant=wearer)
    return wearer


def _open(operator: User, wearer: Participant, pair: BootPair, **options: Any) -> LiveSession:
    session = sessions.open_session(actor=operator, participant=wearer, boots=pair, **options)
    for job in tasks.prepare_session.jobs(session=session.pk):
        tasks.prepare_session.run(job.pk)
    return session


def _walk(operator: User, session: LiveSession, taste: simulation.Participant, clock: Any) -> None:
    sessions.start_stint(actor=operator, session=session)
    while choice := choices.next_choice(actor=operator, session=session):
        clock.shift(SECONDS_A_CHOICE)
        a, b = (taste.space.encode(setting.values) for setting in (choice.a, choice.b))
        result = taste.prefers(a, b)
        choices.record_answer(
            actor=session.participant,
            choice=choice,
            answer="a" if result == A_WON else "b",
            torques={side: _torques(s.values, taste.rng) for side, s in choice.sides.items()},
        )


def _torques(values: Values, rng: np.random.Generator) -> dict[str, Any]:
    """Made up, as a little late and a little weak: walking the simulator would take minutes."""
    phases, profile = np.arange(TOE_OFF + 1), Profile.model_validate(values)
    commanded = np.array([profile.torque(phase) for phase in range(TOE_OFF + 1)])
    delivered = rng.normal(0.97 * np.interp(phases - 0.6, phases, commanded), 0.1)
    return {
        "strides": int(rng.integers(3, 8)),
        "clipped_share": 0,
        "commanded_nm": commanded.round(2).tolist(),
        "delivered_nm": delivered.round(2).tolist(),
    }
