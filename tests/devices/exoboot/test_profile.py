import numpy as np
import pytest
from pydantic import ValidationError

from devices.exoboot.config import FlexseaBoots, RigConfig
from devices.exoboot.profile import Fade, Profile
from devices.exoboot.space import profile_space
from tests.devices.exoboot.bench import GENTLE, STRONG

REAL = {"ports": ("a", "b"), "left_id": 11, "right_id": 12}


def test_the_shape_runs_from_bias_to_peak_and_back():
    quarter = 3 + 15 * (3 / 16 - 2 / 64)
    expected = {0: 3, 27: 3, 33.25: quarter, 39.5: 10.5, 52: 18, 57: 10.5, 62: 3, 65: 3, 66: 0}
    assert {phase: STRONG.torque(phase) for phase in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    "change",
    [
        {"peak_time": 30, "rise_time": 30},
        {"peak_time": 56},
        {"peak_torque": 20.8},
        {"peak_torque": float("nan")},
        {"fall_time": 0},
    ],
)
def test_an_undeliverable_profile_cannot_be_made(change):
    with pytest.raises(ValidationError):
        Profile(**STRONG.model_dump() | change)


def test_the_space_allows_exactly_what_the_controller_accepts():
    def accepted(values):
        try:
            return Profile.model_validate(values).peak_torque <= 15
        except ValidationError:
            return False

    space = profile_space(15)
    settings = space.from_unit(np.random.default_rng(0).random((1500, 4)))
    settings = np.vstack([settings, settings.round().clip([7.8, 0, 0, 0])])  # lands on the edges
    verdicts = [accepted(space.decode(setting)) for setting in settings]
    assert space.allows(settings).tolist() == verdicts
    assert 0.2 < np.mean(verdicts) < 0.6


def test_a_limit_below_the_gentlest_profile_is_refused():
    with pytest.raises(ValueError, match=r"at least 7\.8"):
        profile_space(7)


def test_a_fade_takes_five_seconds():
    fade = Fade()
    fade.to(STRONG)
    torques = []
    for _ in range(6):
        fade.advance(1)
        torques.append(fade.torque(52))
    assert torques == pytest.approx([3.6, 7.2, 10.8, 14.4, 18, 18])


def test_switching_in_mid_fade_never_jumps_or_exceeds_the_larger_peak():
    rng, fade = np.random.default_rng(1), Fade()
    for _ in range(500):
        phase = rng.uniform(0, 65)
        before = fade.torque(phase)
        fade.to([STRONG, GENTLE, None][rng.integers(3)])
        assert fade.torque(phase) == pytest.approx(before, abs=0.04)
        fade.advance(rng.exponential(1.5))
        assert 0 <= fade.torque(52) <= STRONG.peak_torque + 1e-9


@pytest.mark.parametrize("shortcut", [{"speed": 2}, {"fade_s": 0.1}, {"watchdog_s": 5}])
def test_real_boots_take_none_of_the_simulators_shortcuts(shortcut):
    RigConfig(boots={"kind": "flexsea", **REAL}, torque_limit_nm=15)
    with pytest.raises(ValidationError, match="Extra inputs"):
        RigConfig(boots={"kind": "flexsea", **REAL, **shortcut}, torque_limit_nm=15)


def test_one_boot_cannot_be_on_both_legs():
    with pytest.raises(ValidationError, match="different device ids"):
        FlexseaBoots(**REAL | {"right_id": 11})
