"""Survey answers at a steady rate through `trialtune serve`, while a report is being built.

    python -m benchmarks.load [--services] [--rate 50] [--seconds 60] [--until-report-ends]

Then every page. Exits with 1 on an error, a lost answer, or a figure past its limit.
"""

import argparse
import os
import sys

from benchmarks.speed import installations
from tests.servers import running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    installations.add_options(parser)
    parser.add_argument("--rate", type=float, default=50, help="answers a second")
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--web", default="1", help="web processes")
    parser.add_argument("--without-pages", action="store_true")
    parser.add_argument("--until-report-ends", action="store_true", help="for its peak memory")
    options = parser.parse_args()
    busy = os.getloadavg()[0]
    with installations.working_copy(options.studies, options.participants, options.services) as at:
        from benchmarks.speed.rush import Rush

        rush = Rush(at, options)
        with running(at, "serve", "--web", options.web):
            problems = list(rush.run())
    print(f"{os.cpu_count()} cores; load average before the run {busy:.1f}")
    print(*problems or ["Every limit holds."], sep="\n")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
