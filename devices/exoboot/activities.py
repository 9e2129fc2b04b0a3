"""The things that a rig can be told to do. Each turns the legs' packets into commands."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from devices.exoboot.boot import CURRENT_GAINS, OFF, Command, Mode, Sample, Side
from devices.exoboot.calibration import Calibration
from devices.exoboot.delivery import Point, Tally
from devices.exoboot.fitting import CalibrationError
from devices.exoboot.leg import Leg
from devices.exoboot.profile import TOE_OFF, Fade, Profile
from devices.exoboot.status import State, Step
from devices.exoboot.stride import Stride

ZEROING_MV, TAUT_MA, ZEROING_MS = 1300, 1500, 5000
INRUSH_MS, TAUT_MS = 200, 15  # a motor that starts from rest also draws more than TAUT_MA
SWEEP_MA = 1200
STEP_MS = {Step.WALK: 8000, Step.FLEX: 5000, Step.SWEEP: 15_000}
SWEEP_SETTLES_MS = 2000  # taking up the slack is no part of the curve
LONGEST_SWEEP_TICKS = 150_000  # three times a whole sweep: the motor is spinning free


class Activity:
    """Standing by, with the motors off. `step` sets each leg's `command`."""

    state = State.IDLE
    powered = False
    done = False
    progress = 0.0

    def step(self, elapsed_ms: float) -> None:
        pass

    def finish(self) -> None:
        """Called once `done`, after the motors have been stopped."""


class Unpowered(Activity):
    state = State.UNPOWERED


class Zeroing(Activity):
    """Tension each belt gently until the current rises: that is zero slack."""

    state = State.ZEROING
    powered = True

    def __init__(self, legs: Mapping[Leg, Calibration]) -> None:
        self._legs = legs
        self._ms = 0.0
        self._taut_ms = dict.fromkeys(legs, 0.0)
        for leg in legs:
            leg.zero_ticks = None

    def step(self, elapsed_ms: float) -> None:
        self._ms += elapsed_ms
        for leg, calibration in self._legs.items():
            if leg.fresh and leg.zero_ticks is None:
                taut = self._ms > INRUSH_MS and leg.current_ma > TAUT_MA
                self._taut_ms[leg] = self._taut_ms[leg] + leg.monitor.elapsed_ms if taut else 0
                if self._taut_ms[leg] >= TAUT_MS:
                    leg.zero_ticks = leg.motor_ticks - calibration.taut_ticks(leg.ankle_deg)
            pull = Command(Mode.VOLTAGE, calibration.motor_sign * ZEROING_MV)
            leg.command = pull if leg.zero_ticks is None else OFF
        self.done = self._ms >= ZEROING_MS or not self._slack_sides()

    def finish(self) -> None:
        if sides := self._slack_sides():
            raise CalibrationError(f"The belt never became taut ({', '.join(sides)}). Check it.")

    def _slack_sides(self) -> list[Side]:
        return [leg.side for leg in self._legs if leg.zero_ticks is None]


class Recording(Activity):
    """One calibration step on one boot. Only the sweep pulls, in the direction `motor_sign`."""

    state = State.CALIBRATING

    def __init__(
        self, leg: Leg, step: Step, motor_sign: int, use: Callable[[list[Sample]], None]
    ) -> None:
        self.leg, self.kind = leg, step
        self.powered = step is Step.SWEEP
        self._pull = Command(Mode.CURRENT, motor_sign * SWEEP_MA, CURRENT_GAINS)
        self._use = use
        self._ms = 0.0
        self._samples: list[Sample] = []
        self._start_ticks: float | None = None
        self._spinning = False

    def step(self, elapsed_ms: float) -> None:
        self._ms += elapsed_ms
        if self.leg.fresh and (sample := self.leg.monitor.sample):
            if self._start_ticks is None:
                self._start_ticks = sample.mot_ang
            travel = abs(sample.mot_ang - self._start_ticks)
            self._spinning = self.powered and travel > LONGEST_SWEEP_TICKS
            if not self.powered or self._ms > SWEEP_SETTLES_MS:
                self._samples.append(sample)
        self.leg.command = self._pull if self.powered else OFF
        self.progress = min(1.0, self._ms / STEP_MS[self.kind])
        self.done = self.progress == 1 or self._spinning

    def finish(self) -> None:
        if self._spinning:
            raise CalibrationError("The motor spun freely. Check the belt.")
        self._use(self._samples)


@dataclass
class Stance:
    """A stance in progress, which counts only if it reaches toe-off under the same option."""

    tally: Tally
    points: list[Point] = field(default_factory=list)
    clipped: bool = False


class Walking(Activity):
    """Walking under power: zero assistance until a profile is selected."""

    state = State.WALKING
    powered = True

    def __init__(self, legs: Mapping[Leg, Calibration], fade_s: float) -> None:
        self.strides = {leg.side: Stride(leg, calibration) for leg, calibration in legs.items()}
        self._fade = Fade(fade_s)
        self._tallies: Mapping[Side, Tally] = {}
        self._stances: dict[Side, Stance] = {}

    def fade_to(self, profile: Profile | None) -> None:
        self._fade.to(profile)
        self.progress = 0.0

    def count_into(self, tallies: Mapping[Side, Tally]) -> None:
        self._tallies = tallies
        self._stances.clear()

    def step(self, elapsed_ms: float) -> None:
        # If either leg stumbles, both let go, and assistance returns through a whole fade.
        steady = all(stride.leg.gait.phase is not None for stride in self.strides.values())
        if steady:
            self._fade.advance(elapsed_ms / 1000)
        else:
            self._fade.restart_from_zero()
            self._stances.clear()
        self.progress = self._fade.progress
        for stride in self.strides.values():
            if stride.leg.fresh:  # otherwise the last command holds, until the data are stale
                delivered_nm = stride.leg.delivered_nm
                stride.leg.command = stride.step(self._fade, steady and not self._fade.silent)
                self._count(stride, delivered_nm)

    def _count(self, stride: Stride, delivered_nm: float) -> None:
        side, phase = stride.leg.side, stride.leg.gait.phase
        if stride.leg.struck:
            self._stances.pop(side, None)
            if stride.pulling and self._tallies and self._fade.progress == 1:
                self._stances[side] = Stance(self._tallies[side])
        if phase is None or (stance := self._stances.get(side)) is None:
            return
        if phase > TOE_OFF:
            stance.tally.add(stance.points, stance.clipped)
            del self._stances[side]
        else:
            stance.points.append((phase, stride.torque_nm, delivered_nm))
            stance.clipped |= stride.clipped
