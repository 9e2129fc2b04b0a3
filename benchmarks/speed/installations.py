"""Simulated installations, built once and kept in a folder. Each run works on a copy."""

import os
import shutil
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import django

from benchmarks import services
from tests.servers import installation

QUIET = {"EMAIL_URL": "", "TRIALTUNE_PUBLIC_URL": "", "OMP_NUM_THREADS": "1"}
PLAY = "from benchmarks.speed.played import play; play()"
GROW = "from benchmarks.speed.played import grow; grow({})"


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--studies",
        type=Path,
        default=Path(tempfile.gettempdir()) / "trialtune-benchmark-studies",
        help="where the simulated studies are kept; empty it after a change of schema",
    )
    parser.add_argument("--participants", type=int, default=500)
    parser.add_argument("--services", action="store_true", help="on PostgreSQL and Redis")


def kept(studies: Path, participants: int = 0) -> Any:
    """With no participants named, the one that holds only those who were played."""
    final, draft = studies.absolute() / str(participants or "played"), studies.absolute() / "draft"
    if not final.exists():
        source = kept(studies) if participants else None
        print(f"Building {final}", file=sys.stderr, flush=True)
        shutil.rmtree(draft, ignore_errors=True)
        place = installation(draft, **QUIET)
        if source:
            shutil.copytree(source.folder, place.folder)
        command(place, "migrate")
        command(place, "shell", "-v0", "-c", GROW.format(participants) if source else PLAY)
        draft.rename(final)
    return installation(final, **QUIET)


def command(place: Any, *arguments: object) -> None:
    """With no time limit, unlike the tests' own."""
    line = [*place.program, *map(str, arguments)]
    done = subprocess.run(line, env=place.env, cwd=place.cwd, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"trialtune {arguments[0]} failed:\n{done.stdout}{done.stderr}")


@contextmanager
def working_copy(studies: Path, participants: int, on_services: bool) -> Iterator[Any]:
    """Sets Django up on it, so once for a process."""
    source = kept(studies, participants)
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="trialtune-")))
        place = installation(directory, **QUIET)
        if on_services:
            directory.chmod(0o711)
            database = stack.enter_context(services.postgresql(directory / "postgresql").running())
            broker = stack.enter_context(services.redis_server(directory / "redis").running())
            place.env.update(DATABASE_URL=f"{database.url}/postgres", REDIS_URL=broker.url)
            if not (backup := source.folder.with_name("backup.zip")).exists():
                command(source, "backup", backup)
            command(place, "restore", backup)
        else:
            shutil.copytree(source.folder, place.folder)
        os.environ.update(place.env, DJANGO_SETTINGS_MODULE="trialtune.settings")
        django.setup()
        yield place
