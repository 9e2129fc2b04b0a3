"""Who may do what: the one permission table."""

from enum import StrEnum, auto
from typing import Final

from django.core.exceptions import PermissionDenied
from django.db.models import Q, QuerySet

from clinic.models import Membership, Participant, Record, Role, Site, Study, User


class System:
    """The actor for what no person does: sweeps, set-up and the demo."""


SYSTEM: Final = System()
Actor = User | Participant | System


class May(StrEnum):
    OPEN_STUDY = auto()  # its protocol and team, but nobody's data
    SEE_DATA = auto()
    SEE_IDENTITY = auto()
    SEE_SETTINGS = auto()  # those without it are blinded
    SEE_AUDIT = auto()
    MANAGE_TEAM = auto()
    AMEND = auto()
    CONFIRM_LIMITS = auto()
    RECORD = auto()  # participants, consent, visits, events, answers given by phone
    ANSWER = auto()  # the participant's own survey, or staff on their behalf
    TREAT = auto()  # plan, approve, program, pull, unblind, sign off, acknowledge alerts
    OPERATE = auto()  # run live sessions
    REPORT = auto()
    EXPORT_IDENTITY = auto()
    QUERY = auto()
    LOCK = auto()


ABILITIES: Final = {
    May.SEE_DATA: "see study data",
    May.SEE_IDENTITY: "see who participants are",
    May.SEE_SETTINGS: "see device settings",
    May.RECORD: "enrol and record",
    May.ANSWER: "enter answers given by phone",
    May.TREAT: "plan, approve, program, unblind and sign off",
    May.OPERATE: "run live sessions",
    May.CONFIRM_LIMITS: "confirm device limits",
    May.REPORT: "report and export",
    May.EXPORT_IDENTITY: "export identities",
    May.SEE_AUDIT: "read the audit trail",
    May.QUERY: "raise and close queries",
    May.LOCK: "lock and unlock",
    May.AMEND: "amend the protocol",
    May.MANAGE_TEAM: "manage the team",
}

_READ = {May.OPEN_STUDY, May.SEE_DATA}
_COORDINATE = _READ | {May.SEE_IDENTITY, May.RECORD, May.ANSWER}
_TREAT = _COORDINATE | {May.SEE_SETTINGS, May.TREAT, May.CONFIRM_LIMITS, May.REPORT}

TABLE: Final[dict[str, set[May]]] = {
    Role.ADMINISTRATOR: {May.OPEN_STUDY, May.MANAGE_TEAM, May.AMEND},
    Role.INVESTIGATOR: set(May),
    Role.CLINICIAN: _TREAT,
    Role.COORDINATOR: _COORDINATE,
    Role.UNBLINDED_COORDINATOR: _COORDINATE | {May.SEE_SETTINGS},
    Role.OPERATOR: _COORDINATE | {May.SEE_SETTINGS, May.OPERATE},
    Role.STATISTICIAN: _READ | {May.SEE_SETTINGS, May.REPORT},
    Role.MONITOR: _READ | {May.SEE_IDENTITY, May.SEE_SETTINGS, May.SEE_AUDIT, May.QUERY},
}
# These change every site's work, so a role held at one site does not give them.
STUDY_WIDE: Final = {May.MANAGE_TEAM, May.AMEND, May.CONFIRM_LIMITS}
_INSTALLATION_ADMINISTRATOR: Final = {May.OPEN_STUDY, May.MANAGE_TEAM}


def granted(actor: Actor, record: Record) -> set[May]:
    """What the actor may do with a record, by their roles in its study and at its site.

    For a record of the whole study, a role at any site counts: narrow its lists with
    `participants` or `sites`, or ask `at_every_site`.
    """
    participant, study = record.owner(Participant), record.owner(Study)
    if isinstance(actor, System):
        return set(May)
    if isinstance(actor, Participant):
        return {May.ANSWER} if actor == participant else set()
    if not actor.is_active:
        return set()
    site_id = participant.site_id if participant else record.pk if type(record) is Site else None
    allowed = set(_INSTALLATION_ADMINISTRATOR) if actor.is_administrator and not site_id else set()
    for membership in actor.memberships.filter(study=study, active=True):
        if membership.site_id is None:
            allowed |= TABLE[membership.role]
        elif site_id in (None, membership.site_id):
            allowed |= TABLE[membership.role] - STUDY_WIDE
    return allowed


def require(actor: Actor, permission: May, record: Record) -> None:
    if permission not in granted(actor, record):
        raise PermissionDenied("Your role in this study does not allow that.")


def _memberships(user: User, permission: May) -> QuerySet[Membership]:
    roles = [role for role, permissions in TABLE.items() if permission in permissions]
    return user.memberships.filter(active=True, role__in=roles)


def at_every_site(user: User, permission: May, study: Study) -> bool:
    return _memberships(user, permission).filter(study=study, site=None).exists()


def studies(user: User) -> QuerySet[Study]:
    if user.is_administrator:
        return Study.objects.all()
    return Study.objects.filter(pk__in=_memberships(user, May.OPEN_STUDY).values("study"))


def sites(user: User, permission: May) -> QuerySet[Site]:
    held = _memberships(user, permission)
    everywhere = held.filter(site=None).values("study")
    return Site.objects.filter(Q(study__in=everywhere) | Q(pk__in=held.values("site")))


def participants(user: User, permission: May = May.SEE_DATA) -> QuerySet[Participant]:
    return Participant.objects.filter(site__in=sites(user, permission))
