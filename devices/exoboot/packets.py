"""Tells a real packet from a corrupt one. The rates are about twice the fastest in public logs."""

from devices.exoboot.boot import TICKS_PER_TURN, Sample, turn_difference

LONGEST_GAP_MS = 250
ANKLE_TICKS_PER_MS = 60
MOTOR_TICKS_PER_MS = 700
GYRO_JUMP_COUNTS = 8000  # the impact of a heel strike makes half of this
GYRO_COUNTS_PER_MS = 100
TEMPERATURE_JUMP_C = 10


def impossible(sample: Sample) -> bool:
    """Whether any value is one that no boot can measure."""
    return (
        not 0 <= sample.state_time < 2**32
        or abs(sample.gyroz) > 2**15
        or abs(sample.ank_ang) > TICKS_PER_TURN
        or abs(sample.mot_ang) > 2**30
        or abs(sample.mot_cur) > 100_000
        or sample.batt_volt < 0
        or sample.batt_volt > 60_000
        or sample.temperature < -20
        or sample.temperature > 150
    )


def jumps(before: Sample, after: Sample) -> bool:
    """Whether the clock, or anything with inertia, moved further than it can."""
    elapsed = after.state_time - before.state_time
    return (
        not 0 < elapsed <= LONGEST_GAP_MS
        or abs(turn_difference(after.ank_ang - before.ank_ang)) > ANKLE_TICKS_PER_MS * (elapsed + 2)
        or abs(after.mot_ang - before.mot_ang) > MOTOR_TICKS_PER_MS * (elapsed + 2)
        or abs(after.gyroz - before.gyroz) > GYRO_JUMP_COUNTS + GYRO_COUNTS_PER_MS * elapsed
        or abs(after.temperature - before.temperature) > TEMPERATURE_JUMP_C
    )
