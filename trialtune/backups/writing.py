import json
import os
import tempfile
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connection

from clinic import checkpoints
from clinic.errors import RefusedError
from trialtune import folder
from trialtune.backups import schema

FORMAT = "trialtune backup 1"
MANIFEST = "manifest.json"
BEFORE_UPGRADES = "backups"  # in the data folder
DRAFT_PREFIX = ".unfinished-"


def back_up(target: Path) -> dict[str, Any]:
    """Returns the manifest. The target is either whole or as it was before."""
    if target.is_dir():
        raise RefusedError(f"{target} is a folder. Name the file to write.")
    if (
        target.exists()
        and (not target.is_file() or target.stat().st_size)
        and not is_backup(target)
    ):
        raise RefusedError(f"{target} exists and is not a backup, so it was left as it is.")
    with (
        replacing(target) as draft,
        zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        # The checkpoint must not be ahead of the tables, nor a file behind the row that names it.
        checkpoint, files = checkpoints.read(), []
        with _one_moment():
            manifest = _add_tables(archive)
        for path in _files():
            name = path.relative_to(settings.DATA_DIR).as_posix()
            with suppress(FileNotFoundError):  # removed since it was listed
                if path != checkpoints.file():
                    archive.write(path, f"files/{name}")
                    files.append(name)
        if checkpoint:
            files.append(checkpoints.file().name)
            archive.writestr(f"files/{files[-1]}", "".join(f"{line}\n" for line in checkpoint))
        manifest["files"] = files
        archive.writestr(MANIFEST, json.dumps(manifest, indent=1))
    return manifest


def is_backup(path: Path) -> bool:
    with suppress(OSError, zipfile.BadZipFile, KeyError):
        if path.is_file():
            with zipfile.ZipFile(path) as archive, archive.open(MANIFEST) as manifest:
                return b"trialtune backup" in manifest.read(100)
    return False


@contextmanager
def replacing(target: Path) -> Iterator[Any]:
    """A file that only its owner reads, which takes the target's place once it is on the disk."""
    descriptor, name = tempfile.mkstemp(dir=target.parent, prefix=DRAFT_PREFIX)
    try:
        with os.fdopen(descriptor, "wb") as draft:
            yield draft
            draft.flush()
            os.fsync(descriptor)
        Path(name).replace(target)
    finally:
        Path(name).unlink(missing_ok=True)
    directory = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(directory)
    finally:
        os.close(directory)


@contextmanager
def _one_moment() -> Iterator[None]:
    """Every read sees the same state, and no writer waits. `atomic` would lock SQLite."""
    sqlite = connection.vendor == "sqlite"
    with connection.cursor() as cursor:
        cursor.execute("BEGIN DEFERRED" if sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ")
        try:
            yield
        finally:
            cursor.execute("ROLLBACK")


def _add_tables(archive: zipfile.ZipFile) -> dict[str, Any]:
    migrations = schema.known(schema.applied(), "The database")
    if not migrations:
        raise RefusedError(
            f"{settings.DATA_DIR} holds no installation yet. Is TRIALTUNE_DATA_DIR set?"
        )
    described = {}
    encode = json.JSONEncoder(default=schema.as_text, separators=(",", ":")).encode
    for name, table in schema.tables(migrations).items():
        holds_files = any(f.get_internal_type() == "BinaryField" for f in schema.fields(table))
        rows = table._base_manager.order_by("pk").values_list(*schema.columns(table))
        count = 0
        with archive.open(f"tables/{name}.jsonl", "w", force_zip64=True) as member:
            for row in rows.iterator(4 if holds_files else 2000):
                member.write(encode(row).encode() + b"\n")
                count += 1
        described[name] = {"columns": schema.columns(table), "rows": count}
    return {
        "format": FORMAT,
        "version": version("trialtune"),
        "made_at": datetime.now(UTC).isoformat(timespec="seconds"),
        "migrations": migrations,
        "tables": described,
    }


def _files() -> Iterator[Path]:
    for entry in sorted(settings.DATA_DIR.iterdir()):
        if entry.name in (*folder.SCRATCH, BEFORE_UPGRADES) or entry.name.startswith(
            folder.DATABASE
        ):
            continue
        for path in sorted(entry.rglob("*")) if entry.is_dir() else [entry]:
            if path.is_file() and not path.name.startswith(DRAFT_PREFIX) and not is_backup(path):
                yield path
