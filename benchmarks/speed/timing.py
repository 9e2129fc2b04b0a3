"""Time every feature through each interface, on small inputs and on ten times as much.

    python -m benchmarks.speed [--only PATTERN] [--skip PATTERN] [INTERFACE ...]

Exits with 1 if a feature's processor time grows more than 15-fold.
"""

import argparse
import os
import re
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from statistics import median

from benchmarks.speed import installations

INTERFACES = ("page", "api", "job", "python", "command")
SCALES, MOST_GROWTH, REPEATS = (1, 10), 15, 3
Times = tuple[float, float]  # processor and wall clock, in seconds


def processor_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def timed(run: Callable[[], object]) -> Times:
    processor, wall = processor_seconds(), time.perf_counter()
    run()
    return processor_seconds() - processor, time.perf_counter() - wall


def measure(options: argparse.Namespace, scale: int) -> dict[tuple[str, str], Times]:
    participants, found = options.participants * scale // SCALES[-1], {}
    with installations.working_copy(options.studies, participants, options.services) as place:
        from benchmarks.speed.features import Features

        features = Features(place, scale)
        for interface in options.interfaces or INTERFACES:
            for each in getattr(features, interface)():
                if re.search(options.only, each.name) and not re.search(options.skip, each.name):
                    runs = [timed(each.run) for _ in range(1 + REPEATS * each.quick)][-REPEATS:]
                    processor, wall = map(median, zip(*runs, strict=True))
                    found[interface, each.name] = processor, wall
                    print(f"×{scale} {interface} {each.name}: {processor:.3f} s", file=sys.stderr)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interfaces", nargs="*", choices=[*INTERFACES, []], metavar="INTERFACE")
    parser.add_argument("--only", default="", help="a regular expression for features' names")
    parser.add_argument("--skip", default="^$")
    installations.add_options(parser)
    options = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"
    # A process for each size, because Django is set up once.
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as processes:
        small, large = (processes.submit(measure, options, scale).result() for scale in SCALES)
    print("| Interface | Feature | Small, ms | Ten times, ms | Growth | Ten times, wall, ms |")
    print("|---|---|---:|---:|---:|---:|")
    growth = {key: large[key][0] / small[key][0] for key in large if key in small}
    for key in sorted(growth, key=lambda key: (INTERFACES.index(key[0]), -large[key][0])):
        before, (after, wall) = 1000 * small[key][0], (1000 * each for each in large[key])
        cells = *key, f"{before:,.0f}", f"{after:,.0f}", f"{growth[key]:.1f}", f"{wall:,.0f}"
        print(f"| {' | '.join(cells)} |")
    print(f"\nProcessor time. {os.cpu_count()} cores, load average {os.getloadavg()[2]:.1f}")
    sys.exit(any(times > MOST_GROWTH for times in growth.values()))
