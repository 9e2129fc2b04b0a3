"""`trialtune analyze FILE --out DIR`. It touches no database and no data folder."""

from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser

from clinic.spellings import DATE_ORDERS, DECIMAL_MARKS

PASSED_ON = (
    *("method", "seed", "title", "simulated", "categorical", "log"),
    *("encoding", "decimal", "date_order", "sheet"),
)


class Command(BaseCommand):
    help = (
        "Write report.pdf and summary.json for a CSV or xlsx file with the columns participant, "
        "a_<parameter>, b_<parameter>, preferred (a, b or tie) and, optionally, date."
    )
    requires_system_checks = []
    suppressed_base_arguments = {"--settings", "--pythonpath", "--no-color", "--force-color"}

    def add_arguments(self, parser: CommandParser) -> None:
        add = parser.add_argument
        add("file", type=Path, metavar="FILE", help="the comparisons, one in each row")
        add("--out", type=Path, required=True, metavar="DIR", help="the folder to write to")
        add("--method", help="whose model to fit: s_ucb (the default) or peak")
        add("--seed", type=int, help="for the random folds and the test (default: 0)")
        add("--title", help="of the report (default: the file's name)")
        add("--simulated", action="store_true", help="mark every page as simulated data")
        repeatable: dict[str, Any] = {"action": "append", "metavar": "PARAMETER"}
        add("--categorical", **repeatable, help="read its values as named choices; repeatable")
        add("--log", **repeatable, help="fit and draw it on a log scale; repeatable")
        add("--encoding", help="of a CSV file that is not UTF-8, such as cp1252 or utf-16")
        add("--decimal", choices=list(DECIMAL_MARKS), help="the decimal mark, to settle 1,234")
        add("--date-order", choices=list(DATE_ORDERS), help="to settle 03/04/2027")
        add("--sheet", help="the sheet to read, where several hold comparisons")

    def handle(self, *args: Any, **options: Any) -> None:
        from reports.analyze import AnalysisError, analyze

        def say(text: str) -> None:
            if options["verbosity"]:
                # A terminal that cannot show an id or a unit must not cost the result.
                encoding = getattr(self.stdout, "encoding", None) or "utf-8"
                self.stdout.write(text.encode(encoding, "backslashreplace").decode(encoding))
                self.stdout.flush()

        given = {name: options[name] for name in PASSED_ON if options[name] is not None}
        out = Path(options["out"])
        try:
            summary = analyze(options["file"], out, progress=lambda _, step: say(step), **given)
        except AnalysisError as error:
            raise CommandError(str(error)) from error
        for note in summary["notes"]:
            say(f"Note: {note}")
        for code, participant in summary["participants"].items():
            say(f"{code}: {participant['conclusion']}")
        say(f"Wrote {out / 'report.pdf'} and {out / 'summary.json'}")
