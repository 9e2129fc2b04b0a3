"""`trialtune export FORMAT --out DIR --user USERNAME`."""

from pathlib import Path
from typing import Any

from django.core.management.base import CommandParser

from clinic.models import Study, User
from trialtune.exchange import actions, tasks
from trialtune.exchange.commands import StudyCommand
from trialtune.models import Export


class Command(StudyCommand):
    help = "Export a study's data. It is de-identified unless you say otherwise."

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("format", choices=Export.Format.values)
        add("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
        super().add_arguments(parser)
        add("--identified", metavar="REASON", help="with names, dates and free text; it is logged")
        add("--new-codes", action="store_true", help="give participants new, random codes")

    def act(self, user: User, study: Study, options: dict[str, Any]) -> None:
        folder = Path(options["out"])
        folder.mkdir(parents=True, exist_ok=True)
        export = actions.request_export(
            actor=user,
            study=study,
            format=options["format"],
            identified=options["identified"] is not None,
            new_codes=options["new_codes"],
            reason=options["identified"] or "",
        )
        self.finish(tasks.build_export.jobs(export=export.pk).get())
        actions.download_export(actor=user, export=export)
        assert export.file
        path = folder / export.file.name
        path.touch(0o600)
        path.write_bytes(export.file.content)
        self.stdout.write(f"Wrote {path}")
