import numpy as np
import pytest
from pydantic import ValidationError

from devices.exoboot import fitting
from devices.exoboot.boot import TICKS_PER_DEGREE, Mode, Sample
from devices.exoboot.calibration import Calibration
from devices.exoboot.faults import RefusedError
from devices.exoboot.simulator import SLACK_AT_POWER_UP_TICKS, TRUTH, Mishap
from devices.exoboot.status import Step
from tests.devices.exoboot.bench import Bench

LEFT = TRUTH["left"]


def perform(bench, side, *steps):
    for step in steps:
        bench.controller.calibrate(side, step)
        bench.finish()
    return bench.status()


def test_the_guided_steps_recover_each_boot_and_then_assist():
    bench = Bench(calibrated=False, fade_s=0.1)
    bench.arm()
    for side, truth in TRUTH.items():
        for step in Step:
            assert bench.status().boots[side].next_step is step
            assert perform(bench, side, step).notice == ""
        stored = bench.status().boots[side].calibration.model_dump_json()
        found = Calibration.model_validate_json(stored)
        exact = {"device_id", "gyro_sign", "ankle_sign", "motor_sign"}
        assert found.model_dump(include=exact) == truth.model_dump(include=exact)
        assert found.ankle_deg(truth.ankle_zero_ticks) == pytest.approx(0, abs=0.5)
        for angle in (-30, 0, 30):
            assert found.ratio(angle) == pytest.approx(truth.ratio(angle), abs=0.2)
    bench.run(1)
    felt = bench.assist().run(1.2)
    assert [max(torques) for torques in felt.values()] == pytest.approx([18, 18], rel=0.15)


@pytest.mark.parametrize("tenths", range(0, 12, 2))
def test_the_simulated_wearer_leaves_no_slack_wherever_their_stride_ends(tenths):
    bench = Bench(calibrated=False)
    bench.arm()
    bench.run(tenths / 10)
    perform(bench, "left", Step.WALK)
    bench.run(1)
    assert perform(bench, "left", Step.FLEX).notice == ""


def test_nothing_pulls_before_the_motors_direction_is_known():
    bench = Bench(calibrated=False)
    bench.arm()
    for request in (
        lambda: bench.controller.calibrate("left", Step.SWEEP),
        lambda: bench.controller.calibrate("left", Step.FLEX),
        bench.controller.zero_slack,
        lambda: bench.controller.walk(True),
    ):
        with pytest.raises(RefusedError, match="Calibrate the left boot"):
            request()
    for step in (Step.WALK, Step.FLEX):
        bench.controller.calibrate("left", step)
        bench.run_until(lambda: not bench.motors_off or bench.controller.activity.progress > 0.99)
        assert bench.motors_off
        bench.finish()


def test_a_step_that_saw_no_movement_says_so_and_is_asked_for_again():
    bench = Bench(calibrated=False)
    bench.boots["left"].suffer(Mishap.HALT)
    status = perform(bench, "left", Step.WALK)
    assert "No clear swing" in status.notice
    assert status.boots["left"].next_step is Step.WALK


def test_a_sweep_without_a_belt_ends_early():
    bench = Bench(calibrated=False)
    bench.arm()
    perform(bench, "left", Step.WALK, Step.FLEX)
    bench.boots["left"].suffer(Mishap.BROKEN_BELT)
    started = bench.clock()
    assert "spun freely" in perform(bench, "left", Step.SWEEP).notice
    assert bench.clock() - started < 1
    assert bench.motors_off


@pytest.mark.parametrize(
    ("ankle", "motor", "message"), [(100, 9000, "hardly moved"), (2000, 100, "did not turn")]
)
def test_directions_are_not_guessed(ankle, motor, message):
    flex = [Sample(0, ank_ang=4000, mot_ang=0), Sample(5, ank_ang=4000 + ankle, mot_ang=motor)]
    with pytest.raises(fitting.CalibrationError, match=message):
        fitting.find_directions(flex)


@pytest.mark.parametrize(
    ("low", "high", "scale", "noise", "message"),
    [
        (0, 55, 1, 0, "too short"),
        (-45, 35, 1, 0, "stopped short"),
        (-15, 65, 1, 0, "whole range"),
        (-45, 65, -1, 0, "stopped short"),
        (-45, 65, 0.4, 0, "not an ExoBoot"),
        (-45, 65, 1, 2000, "slipped"),
    ],
)
def test_a_poor_sweep_is_refused(low, high, scale, noise, message):
    rng = np.random.default_rng(0)
    sweep = [
        Sample(
            0,
            ank_ang=4000 + angle * TICKS_PER_DEGREE,
            mot_ang=scale * LEFT.taut_ticks(angle) + rng.normal(0, noise),
        )
        for angle in np.linspace(low, high, 300)
    ]
    with pytest.raises(fitting.CalibrationError, match=message):
        fitting.fit_sweep(sweep, device_id=1, directions=fitting.Directions(1, 1), gyro_sign=1)


def test_stored_data_is_checked_again():
    halved = [coefficient / 2 for coefficient in LEFT.motor_fit]  # would double every torque
    with pytest.raises(ValidationError, match="not an ExoBoot"):
        Calibration.model_validate(LEFT.model_dump() | {"motor_fit": halved})


@pytest.mark.parametrize("calibration", TRUTH.values())
def test_current_follows_the_ratio_up_to_the_cap_and_the_taper(calibration):
    assert calibration.current_for(14.5 * 0.14 * 5, -20) == (pytest.approx(5000, abs=1), False)
    assert calibration.current_for(20, 38) == (24_000, True)
    assert calibration.current_for(20, 42.5) == (12_000, True)
    assert {calibration.current_for(20, angle) for angle in (45, 46, 80, 180)} == {(0, True)}


def test_zeroing_finds_the_slack():
    bench = Bench()
    bench.arm()
    bench.controller.zero_slack()
    bench.finish()
    assert bench.motors_off
    for side, leg in bench.controller.legs.items():
        # The tension that shows the belt to be taut also stretches it a little.
        assert 0 < leg.slack_ticks - bench.boots[side].slack_ticks < SLACK_AT_POWER_UP_TICKS / 8


def test_zeroing_gives_up_after_five_seconds():
    bench = Bench()
    bench.boots["right"].suffer(Mishap.BROKEN_BELT)
    bench.arm()
    bench.controller.zero_slack()
    bench.run(4.9)
    assert [boot.drive.read()[0] for boot in bench.boots.values()] == [Mode.OFF, Mode.VOLTAGE]
    bench.run(0.2)
    assert bench.motors_off
    assert "never became taut (right)" in bench.status().notice
    with pytest.raises(RefusedError, match="Zero the slack"):
        bench.controller.walk(True)
