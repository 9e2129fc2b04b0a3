from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError

from clinic.actions.accounts import recover_account, user_named
from clinic.errors import RefusedError
from clinic.models import User


class Command(BaseCommand):
    help = "Let someone back in: clear their password, second factor and lockout, and print a link."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")
        parser.add_argument("--reason", required=True, help="goes into the audit trail")

    def handle(self, *args: Any, username: str, reason: str, **options: Any) -> None:
        try:
            if (user := user_named(username)) is None:
                known = User.objects.filter(is_active=True, is_administrator=True).order_by("pk")
                names = ", ".join(each.username for each in known) or "none"
                raise CommandError(f"Nobody has that username. Administrators: {names}.")
            link = recover_account(user=user, reason=reason)
        except RefusedError as error:
            raise CommandError(error) from error
        except DatabaseError as error:
            raise CommandError(
                f"Cannot read the installation in {settings.DATA_DIR}: {error}"
            ) from error
        self.stdout.write(f"{user.username} chooses a new password here: {link}")
