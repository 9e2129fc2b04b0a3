"""The four-parameter torque profile, and the fade from one profile to the next."""

from typing import Self

from pydantic import Field, model_validator

from devices.exoboot.record import Record

BIAS_NM = 3.0  # keeps the belt taut through stance
TOE_OFF = 65  # % of the stride
EARLIEST_ONSET = 1  # % of the stride
FADE_S = 5.0
ROUNDING = 1e-6  # lets a setting on the very edge of `space.profile_space` through

# The bounds of Lee et al. 2023: N·m, then % of the stride.
PEAK_TORQUE = (7.8, 20.7)
PEAK_TIME = (30.0, 60.0)
RISE_TIME = (10.0, 40.0)
FALL_TIME = (5.0, 20.0)


class Profile(Record):
    """A profile that can be delivered; no other can be made. Rise and fall are durations."""

    peak_torque: float = Field(ge=PEAK_TORQUE[0], le=PEAK_TORQUE[1])
    peak_time: float = Field(ge=PEAK_TIME[0], le=PEAK_TIME[1])
    rise_time: float = Field(ge=RISE_TIME[0], le=RISE_TIME[1])
    fall_time: float = Field(ge=FALL_TIME[0], le=FALL_TIME[1])

    @model_validator(mode="after")
    def _check_deliverable(self) -> Self:
        if self.peak_time - self.rise_time < EARLIEST_ONSET - ROUNDING:
            raise ValueError("The torque would have to rise before heel strike.")
        if self.peak_time + self.fall_time > TOE_OFF + ROUNDING:
            raise ValueError("The torque would not be back at its bias by toe-off.")
        return self

    def torque(self, phase: float) -> float:
        """N·m at a phase in %. Each flank is 3u² − 2u³; there is none after toe-off."""
        if phase > TOE_OFF:
            return 0.0
        flank = self.rise_time if phase < self.peak_time else self.fall_time
        u = max(0.0, 1 - abs(phase - self.peak_time) / flank)
        return BIAS_NM + (self.peak_torque - BIAS_NM) * u * u * (3 - 2 * u)


class Fade:
    """A blend that moves linearly to its target; None is zero assistance.

    The weights never sum to more than one, so the torque never exceeds the largest peak.
    """

    def __init__(self, duration_s: float = FADE_S) -> None:
        self.duration_s = duration_s
        self.target: Profile | None = None
        self.progress = 1.0
        self._origin: dict[Profile, float] = {}

    @property
    def silent(self) -> bool:
        return self.target is None and (self.progress == 1 or not self._origin)

    def to(self, target: Profile | None) -> None:
        """Start from the present blend. The same profile takes as long, which keeps it blind."""
        weights = {p: weight * (1 - self.progress) for p, weight in self._origin.items()}
        if self.target:
            weights[self.target] = weights.get(self.target, 0) + self.progress
        self._origin = {p: weight for p, weight in weights.items() if weight > 1e-3}
        self.target, self.progress = target, 0.0

    def restart_from_zero(self) -> None:
        self._origin, self.progress = {}, 0.0

    def advance(self, seconds: float) -> None:
        self.progress = min(1.0, self.progress + seconds / self.duration_s)

    def torque(self, phase: float) -> float:
        new = self.target.torque(phase) if self.target else 0.0
        if self.progress == 1:
            return new
        old = sum(weight * profile.torque(phase) for profile, weight in self._origin.items())
        return old + self.progress * (new - old)
