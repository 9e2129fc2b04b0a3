"""The run itself: load, kills, a full disk, recovery, checks."""

import random
import shutil
import threading
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from django.db import connection

from benchmarks.faults.load import Load
from benchmarks.faults.server import Server, fill
from benchmarks.faults.treadmill import Treadmill
from benchmarks.services import Service, wait_until
from clinic.models import Job
from clinic.verification import verify

PHONES = 4
KILLS_IN_A_ROW = 10
FULL_SECONDS = 30
RECOVERY_SECONDS = 900
Step = Callable[[random.Random], None]


@contextmanager
def repeating(steps: list[Step], seed: int, problems: list[str]) -> Iterator[None]:
    ended = threading.Event()

    def repeat(step: Step, rng: random.Random) -> None:
        try:
            while not ended.is_set():
                step(rng)
        except Exception as error:
            problems.append(f"The load stopped: {error!r}")
            raise

    threads = [
        threading.Thread(target=repeat, args=(step, random.Random(f"{seed} {n}")), daemon=True)
        for n, step in enumerate(steps)
    ]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
    for thread in threads:
        thread.join(RECOVERY_SECONDS)


def run(place: Any, services: dict[str, Service], options: Namespace) -> list[str]:
    server, rng = Server(place, services), random.Random(options.seed)
    load = Load(server.url, options.participants)
    phones = [partial(load.answer, load.diaries[n::PHONES]) for n in range(PHONES)]
    treadmill = Treadmill(server.url, load.counts)
    steps: list[Step] = [load.ask_for_a_job, treadmill.watch, treadmill.tap, treadmill.operate]
    kills, problems = Counter[str](), list[str]()
    connection.close()
    try:
        with server.running():
            wait_until(server.is_healthy, "the server to start")
            started = time.monotonic()
            with repeating([*phones, *steps], options.seed, problems):
                while kills.total() < options.kills:
                    # Or, on a slow machine, the kills would hit only processes that are starting.
                    if kills.total() % KILLS_IN_A_ROW == 0:
                        treadmill.await_a_choice()
                    time.sleep(rng.expovariate(1 / options.pause))
                    pulling = treadmill.is_pulling()
                    if kind := server.kill(rng):
                        load.counts["kills while the motors ran"] += pulling
                        kills[kind] += 1
                        print(f"{kills.total():3} {kind}", flush=True)
                wait_until(server.is_healthy, "recovery from the kills", RECOVERY_SECONDS)
                treadmill.await_a_choice()
                problems += _fill_the_disk(place, load)
                wait_until(server.is_healthy, "recovery from the full disk", RECOVERY_SECONDS)
                treadmill.await_a_choice()
            treadmill.release()
            connection.close()
            open_jobs = Job.objects.filter(state__in=Job.OPEN)
            wait_until(lambda: not open_jobs.exists(), "the jobs to end", RECOVERY_SECONDS)
    finally:
        if options.logs:
            shutil.copytree(place.folder / "logs", options.logs, dirs_exist_ok=True)
    problems += [*load.problems(), *treadmill.problems(), *verify().problems]
    connection.close()
    figures = {f"kills of {kind}": count for kind, count in kills.items()} | load.counts
    figures["seconds"] = round(time.monotonic() - started)
    print(*(f"{count:7} {name}" for name, count in sorted(figures.items())), sep="\n")
    return problems


def _fill_the_disk(place: Any, load: Load) -> list[str]:
    """Keep it full until answers are being refused, and for a while after."""
    ballast, before = place.folder.parent / "ballast", load.counts["answers sent again"]

    def refusals() -> int:
        fill(ballast)
        return load.counts["answers sent again"] - before

    try:
        wait_until(refusals, "the full disk to refuse an answer")
        until = time.monotonic() + FULL_SECONDS
        wait_until(lambda: refusals() and time.monotonic() > until, "the end of the full disk")
        load.counts["answers sent again while the disk was full"] = refusals()
    except TimeoutError as error:
        return [str(error)]
    finally:
        ballast.unlink()
    return []
