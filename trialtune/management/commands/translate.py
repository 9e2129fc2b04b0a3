import contextlib
import re
import shutil
import subprocess
import tempfile
from argparse import ArgumentParser
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from django.apps import apps
from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.template import engines
from django.utils.translation import to_language, to_locale

from clinic.models import Study
from devices.models import Program
from devices.profile import device_of
from surveys.design import survey_of
from trialtune.cli import PACKAGES

TRANSLATED = re.compile(r"\{% load [^%]*\bi18n\b|from django\.utils\.translation import .*gettext")


class Command(BaseCommand):
    help = "Add a language for participants' pages and mail, or update and compile its catalogue."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("language", help="its code, such as es or pt-BR")

    def handle(self, *args: Any, language: str, **options: Any) -> None:
        code = to_language(language)
        if not re.fullmatch(r"[a-z]{2,3}(-[a-z0-9]{2,4}){0,2}", code):
            raise CommandError(f"{language!r} is not a language code, such as es or pt-BR.")
        name, locales = to_locale(code), Path(settings.LOCALE_PATHS[0])
        catalogue = locales / name / "LC_MESSAGES" / "django.po"
        known = catalogue.exists()
        # makemessages reads whatever lies under the working folder, and writes beside it.
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            for number, source in enumerate(_sources()):
                shutil.copy(source, f"{number:04}{source.suffix}")
            words = (_marked(text) for text in sorted(_own_words()) if text)
            Path("studies.py").write_text("".join(words), encoding="utf-8")
            call_command("makemessages", locale=[name], no_location=True, verbosity=0)
        if known:
            _compile(catalogue)
            self.stdout.write(f"Updated and compiled {catalogue}. Restart the server to use it.")
        else:
            self.stdout.write(f"Translate {catalogue}, then run this command again.")


def _compile(catalogue: Path) -> None:
    """Django's compilemessages leaves its output in place even if a program's number is lost."""
    done = subprocess.run(["msgfmt", "--check-format", "-o", "-", catalogue], capture_output=True)
    if done.returncode:
        raise CommandError(f"Nothing was compiled.\n{done.stderr.decode(errors='replace')}")
    catalogue.with_suffix(".mo").write_bytes(done.stdout)


def _sources() -> Iterator[Path]:
    folders = [apps.get_app_config(name).path for name in PACKAGES]
    folders += engines["django"].engine.dirs  # type: ignore[attr-defined]
    kinds = ("*.py", "*.html", "*.txt")
    files = (file for folder in folders for kind in kinds for file in Path(folder).rglob(kind))
    return (file for file in sorted(files) if TRANSLATED.search(file.read_text(encoding="utf-8")))


def _own_words() -> set[str]:
    """What studies have written for participants to read."""
    words = {"program", *Program.objects.values_list("purpose", flat=True).distinct()}
    for study in Study.objects.filter(loop=Study.Loop.MONTHLY):
        protocol = study.protocol
        survey = survey_of(protocol)
        words |= {device_of(protocol).word, survey.question, survey.emergency_instructions}
        words |= set(survey.outcomes)
    return words


def _marked(text: str) -> str:
    """As source code, with line ends as Django looks them up. A % is no placeholder here."""
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return f"# xgettext: no-python-format\ngettext({text!r})\n"
