"""Times `trialtune --help`, and a second `trialtune demo` until it serves. Linux only."""

import os
import resource
import statistics
import tempfile
import time
from pathlib import Path

from tests.servers import installation, running

REPEATS = 3


def cpu_seconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def ended_cpu_seconds() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def show(what: str, times: list[tuple[float, float]]) -> None:
    wall, cpu = map(statistics.median, zip(*times, strict=True))
    print(f"{what}: {wall:.2f} s, and {cpu:.2f} s of CPU (median of {len(times)})", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        place, helps, starts = installation(directory), [], []
        for _ in range(REPEATS):
            began, before = time.monotonic(), ended_cpu_seconds()
            place.command("--help").check_returncode()
            helps.append((time.monotonic() - began, ended_cpu_seconds() - before))
        show("trialtune --help", helps)
        for _ in range(1 + REPEATS):
            began = time.monotonic()
            with running(place, "demo"):
                used = sum(map(cpu_seconds, [place.process.pid, *place.pids()]))
                starts.append((time.monotonic() - began, used))
        show("The demo's first start", starts[:1])
        show("A later start", starts[1:])
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[1]:.1f}")


if __name__ == "__main__":
    main()
