from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from clinic.errors import RefusedError
from clinic.verification import key_fits
from trialtune.backups.writing import back_up


class Command(BaseCommand):
    help = "Write database, files and keys to one file. The server can keep running."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, help="an earlier backup of this name is replaced")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        try:
            manifest = back_up(file.resolve())
        except RefusedError as error:
            raise CommandError(str(error)) from error
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from error
        if not key_fits():
            raise CommandError(
                f"Wrote {file}, but the data folder's audit.key is not this database's, so its "
                "trail will not verify. Check TRIALTUNE_DATA_DIR and DATABASE_URL."
            )
        rows = sum(table["rows"] for table in manifest["tables"].values())
        self.stdout.write(
            f"Wrote {rows:,} rows and {len(manifest['files'])} files to {file}. It is not "
            "encrypted, and holds medical records and the keys: store it as safely as the server."
        )
