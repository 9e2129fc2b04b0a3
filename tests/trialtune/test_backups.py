"""Backups and restores. With `-p tests.services` they go between PostgreSQL and SQLite."""

import json
import random
import threading
import zipfile
from datetime import timedelta

import pytest
from django.conf import settings
from django.core.management import CommandError, call_command
from django.db import connection

from clinic import checkpoints
from clinic.errors import RefusedError
from reports.actions import request_report
from reports.models import Report
from surveys.actions.links import renew_link
from tests import services
from tests.builders import NAME, Clinic, answer, make_user, run_jobs
from tests.servers import installation
from trialtune import folder
from trialtune.backups import restoring, schema, writing

BUILD_AGAIN = """
import json
from clinic.models import Job
from reports.models import Report
from surveys.models import Link
from tests.builders import make_user, run_jobs

old = Report.objects.get()
Job.objects.filter(task__endswith="build_report").update(state="queued")
run_jobs()
make_user(username="new")
print(json.dumps([Report.objects.exclude(pk=old.pk).get().summary, Link.objects.get().token]))
"""


@pytest.fixture
def source(transactional_db, clock):
    checkpoints.file().unlink(missing_ok=True)  # of an earlier test's database
    return Clinic.create()


@pytest.fixture
def backup(source, tmp_path):
    call_command("backup", tmp_path / "backup")
    return tmp_path / "backup"


def tables(path):
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if name.startswith("tables/")]
        return {name: list(map(json.loads, archive.read(name).splitlines())) for name in names}


def succeed(place, *arguments):
    done = place.command(*arguments)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rewritten(path, **members):
    """A sound archive whose members were changed by these functions, or added."""
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(path.with_name("other"), "w") as new:
        for name in {*old.namelist(), *members}:
            content = old.read(name) if name in old.namelist() else b""
            new.writestr(name, members.get(name, bytes)(content))
    return path.with_name("other")


def test_a_study_moves_to_the_other_database_and_back_with_the_same_numbers(
    source, clock, tmp_path
):
    participant = source.enrol()
    source.program(participant)
    for day in range(12):
        clock.shift(timedelta(1))
        answer(participant, "ab"[day % 3 == 0])
    make_user(name=f'{NAME} \u2028"\\')
    token = renew_link(actor=source.investigator, participant=participant).token
    request_report(actor=source.investigator, study=source.study)
    run_jobs()
    translation = settings.DATA_DIR / "notes" / "żółć.txt"
    translation.parent.mkdir(exist_ok=True)
    translation.write_text("kept")

    first, second, third = (tmp_path / name for name in ("first.bak", "second", "third.tar.gz"))
    call_command("backup", first)
    away = installation(tmp_path / "away", **services.embedded())
    assert "Intact" in succeed(away, "restore", first)
    succeed(away, "backup", second)
    back = installation(tmp_path / "back")
    assert "Intact" in succeed(back, "restore", second)
    succeed(back, "backup", third)

    assert tables(first) == tables(second) == tables(third)
    assert len(tables(first)["tables/surveys_comparison.jsonl"]) == 11
    assert json.loads(back.python(BUILD_AGAIN)) == [Report.objects.get().summary, token]
    assert "Intact" in succeed(back, "verify_audit")
    assert (back.folder / "notes" / "żółć.txt").read_text() == "kept"
    for private in (first, third, *(back.folder / name for name in folder.KEYS)):
        assert private.stat().st_mode & 0o777 == 0o600
    assert "not empty" in back.refusal("restore", first)


def test_a_backup_shows_one_moment_and_stops_no_writer(source, tmp_path, monkeypatch):
    columns = schema.columns

    def write():
        make_user()
        connection.close()

    def columns_after_a_write(table):
        writer = threading.Thread(target=write)
        writer.start()
        writer.join()
        return columns(table)

    monkeypatch.setattr(schema, "columns", columns_after_a_write)
    call_command("backup", tmp_path / "backup")
    assert type(source.investigator).objects.count() > 20
    assert len(tables(tmp_path / "backup")["tables/clinic_user.jsonl"]) == 1
    assert "Intact" in succeed(installation(tmp_path / "new"), "restore", tmp_path / "backup")


def test_a_backup_replaces_only_a_backup_and_only_when_it_is_whole(backup, monkeypatch):
    call_command("backup", backup)
    for target, cause in {
        settings.DATA_DIR / "audit.key": "is not a backup",
        backup.parent: "is a folder",
        backup.parent / "missing" / "backup": "No such file",
    }.items():
        with pytest.raises(CommandError, match=cause):
            call_command("backup", target)

    def full():
        raise OSError(28, "No space left on device")

    before = backup.read_bytes()
    monkeypatch.setattr(writing, "_files", full)
    with pytest.raises(CommandError, match="No space left"):
        call_command("backup", backup)
    assert backup.read_bytes() == before
    assert list(backup.parent.iterdir()) == [backup]


def test_damage_anywhere_is_refused_or_harmless(backup):
    whole, rng, damaged = backup.read_bytes(), random.Random(1), backup.with_name("damaged")
    with zipfile.ZipFile(backup) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    copies = [b"", b"participant,preferred\n", whole[:-1], whole[: len(whole) // 2]]
    for place in rng.sample(range(len(whole)), 40):
        copies.append(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
    refusals = 0
    for content in copies:
        damaged.write_bytes(content)
        try:
            with restoring._refusing_damage(damaged), zipfile.ZipFile(damaged) as archive:
                restoring._examine(archive)
                accepted = {name: archive.read(name) for name in archive.namelist()}
        except RefusedError:
            refusals += 1
        else:
            assert accepted == members  # the change was to a date or a flag of the archive
    assert refusals > 20


def test_a_refused_restore_leaves_an_installation_that_takes_the_next(backup, tmp_path):
    place = installation(tmp_path / "new")
    assert "holds no installation" in place.refusal("backup", tmp_path / "nothing")
    place.python(
        "from django.core.management import call_command; call_command('migrate', verbosity=0)\n"
        "from clinic.actions.accounts import claim_installation as c; c(simulated=False)"
    )
    key = (place.folder / "audit.key").read_text()

    def manifest(key, addition):
        def change(content):
            held = json.loads(content)
            return json.dumps(held | {key: [*held[key], addition]})

        return {"manifest.json": change}

    outside = manifest("files", "../outside") | {"files/../outside": bytes}
    for cause, changes in [
        ("newer version", manifest("migrations", ["clinic", "9999_later"])),
        ("is damaged", outside),
        ("is damaged", {"tables/clinic_user.jsonl": lambda rows: rows + rows}),
    ]:
        assert cause in place.refusal("restore", rewritten(backup, **changes))
    with folder.claimed(place.folder):
        assert "is running" in place.refusal("restore", backup)
    assert (place.folder / "audit.key").read_text() == key
    assert not (place.folder.parent / "outside").exists()
    assert "Intact" in succeed(place, "restore", backup)


def test_an_upgrade_backs_up_first_and_older_software_then_refuses(backup, tmp_path):
    place = installation(tmp_path / "old")
    succeed(place, "restore", backup)
    assert not (place.folder / "backups").exists()

    # The next version: this one, with an app whose migration changes a clinic table.
    (tmp_path / "later" / "migrations").mkdir(parents=True)
    (tmp_path / "later" / "migrations" / "__init__.py").touch()
    (tmp_path / "later" / "migrations" / "0001_later.py").write_text(
        "from django.db import migrations\n"
        "class Migration(migrations.Migration):\n"
        "    dependencies = [('clinic', '0001_initial')]\n"
        "    operations = [migrations.RunSQL('ALTER TABLE clinic_job ADD later integer')]\n"
    )
    (tmp_path / "later" / "__init__.py").touch()
    (tmp_path / "later" / "settings.py").write_text(
        "from trialtune.settings import *\nINSTALLED_APPS += ['later']\n"
    )
    later = ["--pythonpath", tmp_path, "--settings", "later.settings"]
    succeed(place, "migrate", *later)
    (kept,) = (place.folder / "backups").iterdir()
    assert tables(kept) == tables(backup)
    assert "newer version" in place.refusal("serve", "--port", "0")

    # And the next version restores this one's backup.
    upgraded = installation(tmp_path / "upgraded")
    assert "Intact" in succeed(upgraded, "restore", kept, *later)
    succeed(upgraded, "migrate", "--check", *later)
