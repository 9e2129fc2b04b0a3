"""The deliverable profiles as a `Space` for the tuners. The control process does not import it."""

from devices.exoboot import profile
from devices.space import Limit, Parameter, Range, Space, SumLimit

PARAMETERS = tuple(
    Parameter(name=name, unit=unit, low=low, high=high)
    for name, unit, (low, high) in [
        ("peak_torque", "N·m", profile.PEAK_TORQUE),
        ("peak_time", "%", profile.PEAK_TIME),
        ("rise_time", "%", profile.RISE_TIME),
        ("fall_time", "%", profile.FALL_TIME),
    ]
)
TIMING_LIMITS: tuple[Limit, ...] = (
    SumLimit(weights={"rise_time": 1, "peak_time": -1}, at_most=-profile.EARLIEST_ONSET),
    SumLimit(weights={"peak_time": 1, "fall_time": 1}, at_most=profile.TOE_OFF),
)


def profile_space(torque_limit_nm: float = profile.PEAK_TORQUE[1]) -> Space:
    """What one wearer may be offered: `Profile.model_validate(space.decode(setting))`."""
    lowest = profile.PEAK_TORQUE[0]
    if not torque_limit_nm >= lowest:
        raise ValueError(f"The torque limit must be at least {lowest} N·m, the gentlest profile.")
    torque = Range(name="peak_torque", low=lowest, high=torque_limit_nm)
    return Space(parameters=PARAMETERS, limits=(*TIMING_LIMITS, torque))
