"""How long a monthly report takes, on simulated studies.

    python -m benchmarks.report_speed [--sizes 5 20 100] [--keep FOLDER]

First the whole job, from the audit trail to the stored PDF, for five participants who answer every
question on nearly every day of 13 months. Then the writing alone, for more and more participants.
Exits with 1 if the job takes 20 s, or if the time for a participant grows by half.
"""

import argparse
import os
import resource
import sys
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

import django
import time_machine
from django.core.management import call_command
from threadpoolctl import threadpool_limits

from benchmarks import simulated_reports as simulate
from reports import monthly
from reports.monthly.data import MonthlyStudy
from reports.writing.writer import Heading, Writer

PEOPLE, MONTHS, MOST_SECONDS = 5, 13, 20


def timed(name: str, build: Callable[[], bytes], folder: Path | None) -> float:
    """The CPU time, which other programs disturb least. A report uses one core."""
    cpu, wall = time.process_time(), time.perf_counter()
    pdf = build()
    cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024  # kB on Linux
    print(f"| {name} | {cpu:.1f} | {wall:.1f} | {len(pdf) / 1e6:.1f} | {peak:.0f} |", flush=True)
    if folder:
        (folder / f"{name}.pdf").write_bytes(pdf)
    return cpu


def whole_job(folder: Path | None) -> bool:
    os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"  # a data folder of its own
    django.setup()
    call_command("migrate", verbosity=0)
    from reports.actions import request_report
    from tests.builders import Clinic, run_jobs
    from tests.reports.played import play

    def build() -> bytes:
        request_report(actor=clinic.investigator, study=clinic.study)
        run_jobs()
        report = clinic.study.reports.latest("pk")
        assert not report.failed_sections
        return bytes(report.pdf.content)

    seconds = []
    with time_machine.travel(datetime(2026, 1, 5, 12, tzinfo=UTC)) as clock:
        clinic = Clinic.create()
        play(clinic, clock, PEOPLE, MONTHS)
        for method in ("peak", "s_ucb"):
            if method != "peak":
                clinic.amend("tuning", method=method)
            seconds.append(timed(f"Whole job, {PEOPLE} participants, {method}", build, folder))
    return max(seconds) < MOST_SECONDS


def write(study: MonthlyStudy) -> bytes:
    out = Writer(Heading("Simulation", simulated=True), "Validation report")
    monthly.write(out, study)
    assert not out.failed
    return out.finish()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[5, 20, 100])
    parser.add_argument("--without-job", action="store_true", help="time the writing alone")
    parser.add_argument("--keep", type=Path, help="a folder for the PDFs")
    options = parser.parse_args()
    print("| Report | CPU, s | Wall, s | PDF, MB | Peak memory, MB |\n" + "|---" * 5 + "|")
    with threadpool_limits(1):
        quick = options.without_job or whole_job(options.keep)
        each = [
            timed(f"Writing, {n} participants", partial(write, simulate.monthly(n)), options.keep)
            / n
            for n in options.sizes
        ]
    return int(not (quick and all(seconds < 1.5 * each[0] for seconds in each)))


if __name__ == "__main__":
    sys.exit(main())
