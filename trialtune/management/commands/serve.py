from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from clinic.models import User
from trialtune import supervise
from trialtune.pages.setup import setup_link


class Command(BaseCommand):
    help = "Run a real installation: web server, workers and beat."

    def add_arguments(self, parser: ArgumentParser) -> None:
        supervise.add_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        with supervise.installation(options, simulated=False) as server:
            server.run(self.announce)

    def announce(self) -> None:
        lines = [f"Address: {settings.PUBLIC_URL}/"]
        if not User.objects.exists():
            lines.append(f"Create the first administrator: {setup_link()}")
        lines.append(f"The data is in {settings.DATA_DIR}. Stop with Ctrl-C.")
        print(*lines, sep="\n", flush=True)
