"""SIGKILL an installation's processes at random under load, fill its disk, and check its data.

It works on a simulated study in a small tmpfs of its own, so it needs Linux and the right to mount.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import django

from benchmarks import services
from tests.servers import installation

DISK = "400m"


@contextmanager
def small_disk() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="trialtune-faults-") as name:
        if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={DISK}", "tmpfs", name]).returncode:
            sys.exit("Cannot mount a tmpfs to fill. Run this as root.")
        try:
            yield Path(name)
        finally:
            subprocess.run(["umount", "--lazy", name], check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("setup", choices=["embedded", "services"])
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--pause", type=float, default=3, help="mean seconds between kills")
    parser.add_argument("--participants", type=int, default=100)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--logs", type=Path, help="a folder to copy the server's logs to")
    options = parser.parse_args()

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it stops what it started
    with ExitStack() as stack:
        disk = stack.enter_context(small_disk())
        place = installation(disk, EMAIL_URL="", TRIALTUNE_PUBLIC_URL="", OMP_NUM_THREADS="1")
        servers = {}
        if options.setup == "services":
            servers = {
                "postgresql": services.postgresql(disk / "postgresql", "--max_wal_size=64MB"),
                "redis": services.redis_server(disk / "redis"),
            }
            for server in servers.values():
                stack.enter_context(server.running())
            place.env["DATABASE_URL"] = f"{servers['postgresql'].url}/postgres"
            place.env["REDIS_URL"] = servers["redis"].url
        place.command("migrate").check_returncode()
        os.environ.update(place.env, DJANGO_SETTINGS_MODULE="trialtune.settings")
        django.setup()
        from benchmarks.faults.trial import run

        problems = run(place, servers, options)
    print(*problems or ["Every check holds."], sep="\n")
    sys.exit(bool(problems))


main()
