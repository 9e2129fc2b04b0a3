"""Who may open each URL. Every module here has `pages(world)`, which yields its Page rows."""

import importlib
import pkgutil
from dataclasses import dataclass, field
from types import SimpleNamespace

from django.urls import reverse

from clinic.models import Role
from clinic.permissions import SYSTEM
from surveys.actions.links import renew_link
from tests.builders import NAME, answer

# Written out, not derived from the permission table: the walk checks that table.
EVERY_ROLE = frozenset(Role)
READERS = EVERY_ROLE - {Role.ADMINISTRATOR}
CLINICIANS = frozenset({Role.INVESTIGATOR, Role.CLINICIAN})
RECORDERS = CLINICIANS | {Role.COORDINATOR, Role.UNBLINDED_COORDINATOR, Role.OPERATOR}
UNBLINDED = READERS - {Role.COORDINATOR}
MANAGERS = frozenset({Role.INVESTIGATOR, Role.ADMINISTRATOR})
ANALYSTS = CLINICIANS | {Role.STATISTICIAN}
INVESTIGATORS = frozenset({Role.INVESTIGATOR})
NO_ROLE = frozenset()  # such as a page for the installation's administrators

ANY_STAFF = "any staff"  # signed in, with or without a role
ANYONE = "anyone"  # no sign-in: the URL is public, or its token is the credential
TOKEN_ONLY = "token only"  # no browser session opens it


@dataclass(frozen=True)
class Page:
    name: str  # of the URL pattern, with its namespace
    allowed: frozenset | str
    arguments: tuple = ()  # records stand for their public ids
    site_bound: bool = True  # if an argument belongs to a participant, other sites are refused
    query: dict = field(default_factory=dict)

    @property
    def url(self):
        parts = [getattr(argument, "public_id", argument) for argument in self.arguments]
        return reverse(self.name, args=parts, query=self.query)


def make_world(clinic, clock):
    participant = clinic.enrol(name=NAME, email="someone@example.org")
    visit = clinic.program(participant).visit
    for _ in range(3):
        answer(participant)
        clock.shift(24 * 3600)
    return SimpleNamespace(
        clinic=clinic,
        study=clinic.study,
        investigator=clinic.investigator,
        participant=participant,
        visit=visit,
        link=renew_link(actor=SYSTEM, participant=participant),
    )


def known_pages(world):
    areas = [m.name for m in pkgutil.iter_modules(__path__) if "test" not in m.name]
    modules = [importlib.import_module(f"{__name__}.{area}") for area in areas]
    return [page for module in modules for page in module.pages(world)]
