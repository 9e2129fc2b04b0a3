from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from trialtune import demo, supervise


class Command(BaseCommand):
    help = "Run trialtune on simulated studies, with fresh logins."

    def add_arguments(self, parser: ArgumentParser) -> None:
        supervise.add_options(parser)

    def handle(self, *args: Any, **options: Any) -> None:
        with supervise.installation(options, simulated=True) as server:
            demo.populate()
            lines = [
                "The trialtune demo is running. All of its data is simulated.",
                f"Address: {settings.PUBLIC_URL}/",
                *(
                    f"{username.capitalize()}: username {username} password {password}"
                    for username, password in demo.fresh_logins().items()
                ),
                f"Participant: {demo.open_survey_link()}",
                f"The data is in {settings.DATA_DIR}. Stop with Ctrl-C.",
            ]
            server.run(lambda: print(*lines, sep="\n", flush=True))
