from argparse import ArgumentParser
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Any

import waitress
from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.core.wsgi import get_wsgi_application
from django.db import connection

from optimizer.models.live import LiveSession
from trialtune import lab_network

LARGEST_REQUEST = 4096  # bytes


class Command(BaseCommand):
    help = "Let tablets on the lab's network join live sessions. It serves no other page."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("address", type=ip_address, help="this computer's, on that network")
        parser.add_argument("--port", type=int, default=8001, help="default 8001; 0 picks one")

    def handle(self, address: IPv4Address | IPv6Address, port: int, **options: Any) -> None:
        if address.is_unspecified or not address.is_private:
            raise CommandError("Give this computer's own address on a private network.")
        if not 0 <= port <= 65535:
            raise CommandError("A port is a number from 0 to 65535.")
        if LiveSession._meta.db_table not in connection.introspection.table_names():
            raise CommandError(f"{settings.DATA_DIR} has no studies. Run `trialtune serve` first.")
        host = f"[{address}]" if address.version == 6 else str(address)
        settings.ROOT_URLCONF = "trialtune.pages.live.lab_urls"
        settings.ALLOWED_HOSTS = [host]
        settings.SECURE_SSL_REDIRECT = False
        try:
            server: Any = waitress.create_server(
                get_wsgi_application(),
                listen=f"{host}:{port}",
                threads=8,
                max_request_body_size=LARGEST_REQUEST,
            )
            url = f"http://{host}:{server.effective_port}"
            with lab_network.announcing(url):
                print(f"Address: {url}/", flush=True)
                print("Consoles now show a code for the tablet. Stop with Ctrl-C.", flush=True)
                server.run()
        except BlockingIOError as error:
            raise CommandError("The lab's network is switched on already.") from error
        except OSError as error:
            raise CommandError(f"Cannot listen on {host}:{port}: {error.strerror}.") from error
