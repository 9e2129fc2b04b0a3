"""Checks the detector, the safety checks and the calibration against real ExoBoot logs.

python -m benchmarks.gait FOLDER
"""

import argparse
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from devices.exoboot import fitting
from devices.exoboot.boot import Sample
from devices.exoboot.faults import Fault
from devices.exoboot.leg import LARGEST_STRETCH_TICKS
from devices.exoboot.replay import read_log, replay

Check = tuple[bool | None, str]  # None: for information
WALKS = ("walk_with_foot_switches_left.csv", "assisted_walk_left.csv")
FAULTY = {
    "fault_stuck_ankle.csv": {Fault.FROZEN_ANKLE},
    "fault_overcurrent.csv": {Fault.OVERCURRENT, Fault.FUSE_TRIPPED, Fault.CURRENT_MISMATCH},
    # It ends in lines that are not packets, so the data also go stale.
    "fault_corrupt_packets.csv": {Fault.BAD_PACKETS, Fault.STALE_DATA},
}


def samples(file: Path) -> list[Sample]:
    return [packet.sample for packet in read_log(file)[1] if packet.sample]


def check_strikes(folder: Path) -> Iterator[Check]:
    log = pd.read_csv(folder / WALKS[0])
    logged = log.state_time[log.logged_heel_strike == 1].to_numpy()
    found = np.array(replay(folder / WALKS[0]).heel_strikes_ms)
    worst = np.abs(found[:, None] - logged).min(0).max()
    yield (
        len(found) == len(logged) and bool(worst <= 15),
        f"{len(found)} strikes found, {len(logged)} logged, at most {worst} ms apart",
    )
    presses = log.state_time[log.heel_switch.diff() == 1].to_numpy()
    lead = np.median([presses[np.abs(presses - time).argmin()] - time for time in found])
    yield bool(0 < lead < 100), f"strikes come a median of {lead:g} ms before the heel switch"
    at_rest = replay(folder / "fault_corrupt_packets.csv").heel_strikes_ms
    yield not at_rest, f"{len(at_rest)} strikes in the boot at rest"


def check_faults(folder: Path) -> Iterator[Check]:
    for name in (*WALKS, *FAULTY):
        result = replay(folder / name)
        found = ", ".join(f"{f.name} at {f.time_ms} ms" for f in result.faults) or "no fault"
        yield (
            {finding.name for finding in result.faults} == FAULTY.get(name, set()),
            f"{name}: {found}; {result.bad_packets} of {result.packets} packets dropped; "
            f"{len(result.heel_strikes_ms)} strikes",
        )


def check_calibration(folder: Path) -> Iterator[Check]:
    signs = [fitting.find_gyro_sign(samples(folder / name)) for name in WALKS]
    yield signs == [1, 1], f"gyro signs of the two walks: {signs}"
    calibration = fitting.fit_sweep(
        samples(folder / "transmission_sweep_left.csv"),
        device_id=0,
        directions=fitting.Directions(1, 1),
        gyro_sign=1,
    )
    published = pd.read_csv(folder / "transmission_ratio_points.csv").groupby("curve")
    for angle in (-20, 0, 20, 40):
        others = [np.interp(angle, curve.ankle_deg, curve.ratio) for _, curve in published]
        ratio = calibration.ratio(angle)
        yield (
            None,  # this boot's true ratio is not known
            f"ratio at {angle}°: {ratio:.1f} (other boots: {min(others):.1f} to {max(others):.1f})",
        )
    # That walk keeps the belt taut throughout, so its slack varies only by stretch and misfit.
    walk = samples(folder / WALKS[1])
    slack = [calibration.taut_ticks(calibration.ankle_deg(s.ank_ang)) - s.mot_ang for s in walk]
    stretch = np.median(slack) - min(slack)
    yield (
        bool(stretch < LARGEST_STRETCH_TICKS),
        f"largest belt stretch, assisted: {stretch:.0f} ticks",
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    checks = [*check_strikes(folder), *check_faults(folder), *check_calibration(folder)]
    for passed, text in checks:
        print({True: "ok    ", False: "FAILED", None: "      "}[passed], text)
    return int(any(passed is False for passed, _ in checks))


if __name__ == "__main__":
    sys.exit(main())
