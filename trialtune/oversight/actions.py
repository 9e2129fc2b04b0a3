"""Exports of the audit trail, each of which is itself an entry."""

from collections.abc import Iterator
from datetime import date
from typing import Any

from clinic import audit
from clinic.errors import RefusedError
from clinic.models import Job, Participant, Study, User
from trialtune import tasks
from trialtune.oversight import documents, trail, wording

Search = dict[str, Any]  # the keywords of trail.narrowed


@audit.action
def export_audit_trail(*, actor: User, about: trail.About, search: Search) -> Iterator[bytes]:
    """The CSV is read after the action has ended, up to the entry that logs it."""
    entries = trail.narrowed(trail.readable(actor, about), **search)
    audit.note(actor, about or actor, f"As CSV. {_said(search)}".strip())
    identities = trail.exports_identities(actor, about)
    return documents.trail_csv(trail.all_lines(entries.filter(pk__lte=audit.cutoff()), identities))


def print_audit_trail(*, actor: User, about: Study | Participant, search: Search) -> Job:
    """Counting can be slow, so it precedes the action."""
    entries = trail.narrowed(trail.readable(actor, about), **search)
    if entries.values("pk")[documents.MOST_IN_A_PDF :].exists():
        raise RefusedError(
            f"A PDF holds up to {documents.MOST_IN_A_PDF:,} entries. Narrow the search by dates, "
            "participant or kind of record, or export CSV, which has no limit."
        )
    return _print_audit_trail(actor=actor, about=about, search=search)


@audit.action
def _print_audit_trail(*, actor: User, about: Study | Participant, search: Search) -> Job:
    return _start(actor, about, f"Audit trail of {about}", search, casebook=False)


@audit.action
def print_casebook(*, actor: User, participant: Participant) -> Job:
    return _start(actor, participant, f"Casebook of {participant}", {}, casebook=True)


def _start(
    actor: User, about: Study | Participant, title: str, search: Search, casebook: bool
) -> Job:
    trail.readable(actor, about)
    said = _said(search)
    audit.note(actor, about, f"As PDF. {said}".strip())
    plain = {name: str(v) if isinstance(v, date) else v for name, v in search.items() if v}
    return tasks.print_records.start(
        actor, about, title, casebook=casebook, cutoff=audit.cutoff(), search=plain, said=said
    )


def _said(search: Search) -> str:
    """The words searched for can be a name, so they are not repeated."""
    phrases = {
        "text": "that match a search text",
        "table": f"of the kind “{wording.kind_of(search.get('table', ''))}”",
        "row": "of one record",
        "since": f"from {search.get('since')}",
        "until": f"until {search.get('until')}",
        "with_reason": "with a reason",
    }
    used = [phrase for name, phrase in phrases.items() if search.get(name)]
    return f"Only entries {', '.join(used)}." if used else ""
