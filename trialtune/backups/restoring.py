import json
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path, PurePosixPath
from typing import Any

from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import DataError, IntegrityError, connection, transaction
from django.db.migrations.executor import MigrationExecutor
from pydantic import BaseModel, Field

from clinic import checkpoints
from clinic.errors import RefusedError
from trialtune import folder
from trialtune.backups import schema
from trialtune.backups.writing import FORMAT, MANIFEST, replacing

# The old settings name the old database. Taking them over would leave the new one unused.
OLD_SETTINGS = f"{folder.SETTINGS}.from-backup"
DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, TypeError, RuntimeError)
BATCH_BYTES = 2**22
TRAIL = "clinic_auditentry"
ROOTS = ("clinic_user", "clinic_study")  # every other record hangs from one of these


class Contents(BaseModel):
    columns: list[str]
    rows: int


class Manifest(BaseModel):
    format: str
    version: str
    made_at: str
    migrations: list[schema.Migration] = Field(min_length=1)
    tables: dict[str, Contents]
    files: list[str]


def restore(source: Path) -> Manifest:
    """Fill an empty installation. If anything fails, it stays empty."""
    with folder.claimed(settings.DATA_DIR), source.open("rb") as file:
        _require_empty_database()
        with _refusing_damage(source):
            archive = zipfile.ZipFile(file)
            manifest, tables = _examine(archive)
        _require_empty_folder(archive)
        _rebuild_schema(manifest.migrations)
        with _refusing_damage(source), transaction.atomic():
            _load_tables(archive, manifest, tables)
            # Before the commit: rows without their keys could be neither used nor restored over.
            for name in sorted(manifest.files, key=lambda name: name not in folder.KEYS):
                _write_file(archive, name)
        settings.SECRET_KEY, settings.AUDIT_KEY = (
            folder.key(settings.DATA_DIR, name) for name in folder.KEYS
        )
        call_command("migrate", verbosity=0)
        if connection.vendor == "postgresql":
            # Otherwise it plans queries blindly, and then does this while people are answering.
            with connection.cursor() as cursor:
                cursor.execute("VACUUM (ANALYZE)")
    return manifest


def _has_rows(table: str) -> bool:
    if table not in connection.introspection.table_names():
        return False
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT 1 FROM {connection.ops.quote_name(table)} LIMIT 1")
        return cursor.fetchone() is not None


def _require_empty_database() -> None:
    """One that was started, but has no account yet, counts as empty."""
    present = set(connection.introspection.table_names())
    ours = schema.tables(schema.known(schema.applied(), "The database"))
    if foreign := sorted(present - set(ours) - schema.NOT_KEPT - {"django_migrations"}):
        raise RefusedError(f"The database is not empty: it has a table {foreign[0]}.")
    if any(map(_has_rows, ROOTS)):
        raise RefusedError(
            "This installation is not empty, and a restore never overwrites data. Set "
            "TRIALTUNE_DATA_DIR to a new folder, and DATABASE_URL, if it is set, to a new database."
        )


def _require_empty_folder(archive: zipfile.ZipFile) -> None:
    """A new DATABASE_URL beside another installation's folder must not cost that one its keys."""
    same_key = archive.read("files/audit.key").decode() == settings.AUDIT_KEY
    if checkpoints.file().exists() and not _has_rows(TRAIL) and not same_key:
        raise RefusedError(
            f"{settings.DATA_DIR} is not empty: it holds the keys of another installation. "
            "Set TRIALTUNE_DATA_DIR to a new folder."
        )


@contextmanager
def _refusing_damage(source: Path) -> Iterator[None]:
    try:
        yield
    except (*DAMAGE, ValidationError, DataError, IntegrityError) as error:
        raise RefusedError(
            f"{source} is damaged, or is not a trialtune backup ({type(error).__name__}). "
            "Nothing was restored."
        ) from error


def _examine(archive: zipfile.ZipFile) -> tuple[Manifest, dict[str, schema.Table]]:
    """Reads all of it, against the archive's checksums."""
    described = json.loads(archive.read(MANIFEST))
    if described["format"] != FORMAT and described["format"].startswith("trialtune backup"):
        raise RefusedError("The backup is from a newer version of trialtune. Install that one.")
    manifest = Manifest.model_validate(described)
    manifest.migrations = schema.known(manifest.migrations, "The backup")
    tables = schema.tables(manifest.migrations)
    expected = {name: schema.columns(table) for name, table in tables.items()}
    if expected != {name: contents.columns for name, contents in manifest.tables.items()}:
        raise RefusedError(
            f"The backup's tables are not those of its migrations. Restore it with the trialtune "
            f"that made it, version {manifest.version}."
        )
    paths = [PurePosixPath(name) for name in manifest.files]
    members = {MANIFEST, *(f"tables/{name}.jsonl" for name in tables)}
    if (
        set(archive.namelist()) != members | {f"files/{name}" for name in manifest.files}
        or not set(folder.KEYS) <= set(manifest.files)
        or any(path.is_absolute() or ".." in path.parts for path in paths)
        or any(name.startswith(folder.DATABASE) for name in map(str, paths))
        or archive.testzip()
    ):
        raise zipfile.BadZipFile
    return manifest, tables


def _rebuild_schema(migrations: list[schema.Migration]) -> None:
    """As it was at the backup, which may be from an earlier version."""
    present = connection.introspection.table_names()
    if _has_rows(TRAIL):
        checkpoints.file().unlink(missing_ok=True)
    with connection.schema_editor() as editor:
        for name in present:
            editor.execute(editor.sql_delete_table % {"table": editor.quote_name(name)})
    executor = MigrationExecutor(connection)
    graph = executor.loader.graph
    needed = dict.fromkeys(chain.from_iterable(map(graph.forwards_plan, migrations)))
    executor.migrate(migrations, plan=[(graph.nodes[key], False) for key in needed])


def _load_tables(
    archive: zipfile.ZipFile, manifest: Manifest, tables: dict[str, schema.Table]
) -> None:
    """By plain SQL, so that no default and no `auto_now` changes a value."""
    quote = connection.ops.quote_name
    with connection.cursor() as cursor:
        for name, table in tables.items():
            if table._base_manager.exists():  # rows that a migration made
                cursor.execute(f"DELETE FROM {quote(name)}")
            fields = schema.fields(table)
            readers = [schema.reader(field) for field in fields]
            insert = (
                f"INSERT INTO {quote(name)} ({', '.join(quote(f.column) for f in fields)}) "
                f"VALUES ({', '.join(['%s'] * len(fields))})"
            )
            with archive.open(f"tables/{name}.jsonl") as member:
                while lines := member.readlines(BATCH_BYTES):
                    cursor.executemany(insert, [_parameters(readers, line) for line in lines])
            if table._base_manager.count() != manifest.tables[name].rows:
                raise zipfile.BadZipFile
        connection.check_constraints()
        for statement in connection.ops.sequence_reset_sql(no_style(), list(tables.values())):
            cursor.execute(statement)


def _parameters(readers: list[Any], line: bytes) -> list[Any]:
    return [read(value) for read, value in zip(readers, json.loads(line), strict=True)]


def _write_file(archive: zipfile.ZipFile, name: str) -> None:
    path = settings.DATA_DIR / (OLD_SETTINGS if name == folder.SETTINGS else name)
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with archive.open(f"files/{name}") as member, replacing(path) as draft:
        shutil.copyfileobj(member, draft)
