"""The checks on one boot's packets, shared by the control loop and by replay."""

import math
from collections import deque

from devices.exoboot import packets
from devices.exoboot.boot import (
    FUSE_BIT,
    GYRO_COUNTS_PER_DPS,
    PERIOD_MS,
    TICKS_PER_DEGREE,
    Command,
    Mode,
    Sample,
    turn_difference,
)
from devices.exoboot.faults import Fault
from devices.exoboot.heat import Heat

STALE_MS = 60  # the longest gap in healthy logs is 20 ms
BAD_IN_A_ROW = 5
BAD_OF_RECENT, RECENT = 10, 50
LOW_BATTERY_V = 32.0  # ten cells at 3.2 V
BATTERY_SAG_MS = 500
OVERCURRENT_MA = 25_000
CASE_LIMIT_C, WINDING_LIMIT_C = 80, 110
MISMATCH_MA, MISMATCH_SHARE, MISMATCH_MS = 1000, 0.5, 150
COASTING_MA = 3000  # an unpowered motor that the belt drags along reads a little current
FROZEN_MS = 300  # a standing ankle holds one value for up to 280 ms
MOVING_DPS = 30
SHANK_MOVED_DEG, ANKLE_MOVED_DEG = 20, 10
TWO_PACKETS_MS = 1  # so that one corrupt value that looks possible stops nothing


class Monitor:
    """`faults` holds what is wrong at this moment; latching is the caller's job."""

    def __init__(self, low_battery_v: float = LOW_BATTERY_V, heat: Heat | None = None) -> None:
        self.low_battery_mv = 1000 * low_battery_v
        self.heat = heat or Heat()
        self.faults: set[Fault] = set()
        self.sample: Sample | None = None  # the last good one
        self.elapsed_ms = 0.0  # between the last two good ones
        self.dropped = 0
        self._previous: Sample | None = None
        self._fresh_at_ms: float | None = None
        self._recent: deque[bool] = deque(maxlen=RECENT)
        self._bad_in_a_row = 0
        self._held_ms: dict[Fault, float] = {}
        self._ankle, self._gyro, self._motor = Unchanged(), Unchanged(), Unchanged()

    def accept(self, sample: Sample | None, now_ms: float, command: Command | None = None) -> bool:
        """Check a packet (None if unreadable) against the command in force, if that is known.

        Returns whether the packet is new and good. `now_ms` is the computer's time.
        """
        good = False
        if sample is None or not self._repeats(sample):
            good = self._screen(sample)
        self._previous = sample
        if good or self._fresh_at_ms is None:
            self._fresh_at_ms = now_ms
        self._set(Fault.STALE_DATA, now_ms - self._fresh_at_ms > STALE_MS)
        if good and sample:
            before = self.sample or sample
            self.sample, self.elapsed_ms = sample, sample.state_time - before.state_time
            self.elapsed_ms = self.elapsed_ms or PERIOD_MS
            self._check_power(sample, command)
            self._check_frozen(before, sample, command)
        return good

    def hold(self, fault: Fault, wrong: bool, duration_ms: float) -> None:
        """Raise a fault once something has been wrong in every good packet for this long."""
        if wrong:
            held = self._held_ms.get(fault, -self.elapsed_ms) + self.elapsed_ms
            self._held_ms[fault] = held
            self._set(fault, held >= duration_ms)
        elif self._held_ms.pop(fault, None) is not None:
            self.faults.discard(fault)

    def _set(self, fault: Fault, wrong: bool) -> None:
        if wrong:
            self.faults.add(fault)
        else:
            self.faults.discard(fault)

    def _repeats(self, sample: Sample) -> bool:
        """flexsea returns the last packet again until there is a new one."""
        return any(s and s.state_time == sample.state_time for s in (self._previous, self.sample))

    def _screen(self, sample: Sample | None) -> bool:
        if self._bad_in_a_row >= BAD_IN_A_ROW:
            self.sample = None  # the fault is raised; perhaps the reference itself was corrupt
        bad = (
            sample is None
            or packets.impossible(sample)
            or (self.sample is not None and packets.jumps(self.sample, sample))
        )
        self.dropped += bad
        self._bad_in_a_row = self._bad_in_a_row + 1 if bad else 0
        self._recent.append(bad)
        too_many = self._bad_in_a_row >= BAD_IN_A_ROW or self._recent.count(True) >= BAD_OF_RECENT
        self._set(Fault.BAD_PACKETS, too_many)
        return not bad

    def _check_power(self, sample: Sample, command: Command | None) -> None:
        current = sample.mot_cur
        self.hold(Fault.LOW_BATTERY, sample.batt_volt < self.low_battery_mv, BATTERY_SAG_MS)
        self.hold(Fault.OVERCURRENT, abs(current) > OVERCURRENT_MA, TWO_PACKETS_MS)
        self.hold(Fault.FUSE_TRIPPED, bool(int(sample.status_ex) & FUSE_BIT), TWO_PACKETS_MS)
        self.hold(Fault.CASE_HOT, sample.temperature >= CASE_LIMIT_C, TWO_PACKETS_MS)
        if not math.isnan(current):
            self.heat.update(self.elapsed_ms / 1000, current / 1000, sample.temperature)
            self._set(Fault.WINDING_HOT, self.heat.winding_c >= WINDING_LIMIT_C)
        mismatch = False
        if command and command.mode is Mode.CURRENT:
            tolerance = max(MISMATCH_MA, MISMATCH_SHARE * abs(command.value))
            mismatch = abs(current - command.value) > tolerance
        elif command and command.mode is Mode.OFF:
            mismatch = abs(current) > COASTING_MA
        self.hold(Fault.CURRENT_MISMATCH, mismatch, MISMATCH_MS)

    def _check_frozen(self, before: Sample, sample: Sample, command: Command | None) -> None:
        """A reading is frozen if it stands still while another sensor shows that it should not."""
        elapsed = self.elapsed_ms
        powered = command is not None and command.mode is not Mode.OFF
        rate = abs(sample.gyroz) / GYRO_COUNTS_PER_DPS
        shank_deg = rate * elapsed / 1000 if rate > MOVING_DPS else 0.0
        ankle_deg = turn_difference(sample.ank_ang - before.ank_ang) / TICKS_PER_DEGREE

        self._ankle.update(sample.ank_ang == before.ank_ang, elapsed, shank_deg)
        self._set(Fault.FROZEN_ANKLE, self._ankle.despite(SHANK_MOVED_DEG))
        self._gyro.update(sample.gyroz == before.gyroz, elapsed, ankle_deg)
        # A live gyro is never free of noise, so under power no other evidence is awaited.
        self._set(Fault.FROZEN_GYRO, self._gyro.despite(0 if powered else ANKLE_MOVED_DEG))
        self._motor.update(powered and sample.mot_ang == before.mot_ang, elapsed, ankle_deg)
        self._set(Fault.FROZEN_MOTOR, self._motor.despite(ANKLE_MOVED_DEG))


class Unchanged:
    """How long a reading has stood still, and how far something else has moved meanwhile."""

    def __init__(self) -> None:
        self._ms = self._moved = self._furthest = 0.0

    def update(self, same: bool, elapsed_ms: float, moved_deg: float) -> None:
        if same:
            self._ms += elapsed_ms
            self._moved += moved_deg
            self._furthest = max(self._furthest, abs(self._moved))
        else:
            self._ms = self._moved = self._furthest = 0.0

    def despite(self, moved_deg: float) -> bool:
        return self._ms >= FROZEN_MS and self._furthest >= moved_deg
