from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command

from clinic.errors import RefusedError
from trialtune import folder
from trialtune.backups.restoring import OLD_SETTINGS, restore


class Command(BaseCommand):
    help = "Fill an empty installation from a backup, on SQLite or PostgreSQL."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="written by `trialtune backup`")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            manifest = restore(file)
        except RefusedError as error:
            raise CommandError(str(error)) from error
        except OSError as error:
            raise CommandError(f"Cannot restore {file}: {error.strerror}.") from error
        self.stdout.write(f"Restored the backup of {manifest.made_at} to {settings.DATA_DIR}.")
        if folder.SETTINGS in manifest.files:
            self.stdout.write(
                f"Its settings are not in use. Copy what you need from {OLD_SETTINGS}."
            )
        # A trail that was altered before the backup is restored all the same, and reported.
        call_command("verify_audit", stdout=self.stdout)
