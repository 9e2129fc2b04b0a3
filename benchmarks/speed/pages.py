"""Every page that the tests know, pointed at the records of a simulated study."""

from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any

import time_machine
from django.conf import settings
from django.utils import timezone

from benchmarks.speed.played import NEWCOMER, VETERANS
from clinic.actions.accounts import grant_role
from clinic.models import AuditEntry, Participant, Record, Role, Study, User
from clinic.permissions import SYSTEM
from surveys.actions.links import current_link
from tests import access
from tests.builders import Clinic


@dataclass(frozen=True)
class Subjects:
    """Who asks, and about whom."""

    user: User
    participant: Participant
    wearer: Participant

    @classmethod
    def find(cls, veteran: bool) -> "Subjects":
        codes = [*VETERANS][-1] if veteran else NEWCOMER, "EXO-01"
        people = (Participant.objects.get(code=code) for code in codes)
        return cls(User.objects.get(username="clinician"), *people)

    @property
    def study(self) -> Study:
        return self.participant.study


def every_page(subjects: Subjects) -> dict[str, str]:
    """By name, the URLs that a browser opens. A kind of record that the subjects lack is taken
    from the tests' small studies, which this adds to the installation."""
    settings.PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]  # for speed
    with time_machine.travel(timezone.now() - timedelta(3)) as clock:
        small = Clinic.create().study
        grant_role(actor=SYSTEM, study=small, user=subjects.user, role=Role.INVESTIGATOR)
        world = access.make_world(Clinic(small, subjects.user), clock)
        pages = [page for page in access.known_pages(world) if page.allowed != access.TOKEN_ONLY]
    for study in Study.objects.exclude(memberships__user=subjects.user):
        grant_role(actor=SYSTEM, study=study, user=subjects.user, role=Role.INVESTIGATOR)

    def counterpart(argument: Any) -> Any:
        if argument == world.link.token and (link := current_link(subjects.participant)):
            return link.token
        if not (isinstance(argument, Record) and (study := argument.owner(Study))):
            return argument
        who = subjects.wearer if study.loop == Study.Loop.LIVE else subjects.participant
        return who.study if argument is study else _latest(argument, who)

    urls: dict[str, str] = {}
    for page in pages:
        parts = [each for each in page.arguments if isinstance(each, str) and len(each) < 20]
        name = " ".join([page.name, *parts])
        moved = replace(page, arguments=tuple(map(counterpart, page.arguments)))
        urls[name + " again" * (name in urls)] = moved.url
    trail = urls["study_trail"]
    return urls | {
        "study, searched": f"{urls['study']}?q=nobody",
        "study_trail, searched": f"{trail}?text=nobody",
        "study_trail, with a reason": f"{trail}?with_reason=on",
        "study_trail, of one kind": f"{trail}?table=clinic.participant",
        "study_trail, until a day": f"{trail}?until=2020-01-01",
    }


def _latest(like: Record, who: Participant) -> Record:
    """Their last record of this kind, in the same state if it has one."""
    entries = AuditEntry.objects.filter(participant_id=who.pk, table=like._meta.label_lower)
    theirs = type(like).objects.filter(pk__in=entries.values("row")).order_by("-pk")
    same = (each for each in theirs if vars(each).get("state") == vars(like).get("state"))
    return next(same, like)
