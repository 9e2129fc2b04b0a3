"""How rows become snapshots, and snapshots a chain of entries.

Every write passes through here, so the few statements are plain SQL: building them with the ORM
takes longer than running them.
"""

import functools
import hmac
import json
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, NamedTuple

from django.conf import settings
from django.db import connection, models

from clinic.models import AuditEntry, Record

Snapshot = dict[str, Any]

_encode = json.JSONEncoder(sort_keys=True, default=str, separators=(",", ":")).encode
_ENTRIES = AuditEntry._meta.db_table


class Link(NamedTuple):
    """A place in the chain. Its digest vouches for every entry up to it."""

    sequence: int
    digest: str

    def __str__(self) -> str:
        return f"{self.sequence}:{self.digest}"


class Content(NamedTuple):
    """What an entry's digest covers. Changing this would break every existing trail."""

    at: datetime
    actor_kind: str
    actor_id: int | None
    actor_name: str
    action: str
    reason: str
    table: str
    row: int
    snapshot: str
    study_id: int | None
    participant_id: int | None


START = Link(0, "")
COLUMNS = ("sequence", "digest", *Content._fields)
_INSERT = "INSERT INTO {} ({}) VALUES ({})".format(
    _ENTRIES, ", ".join(f'"{name}"' for name in COLUMNS), ", ".join(["%s"] * len(COLUMNS))
)


def following(previous: Link, content: Content) -> Link:
    covered = [*previous, content.at.astimezone(UTC).isoformat(), *content[1:]]
    return Link(previous.sequence + 1, _keyed(_encode(covered).encode()))


def end() -> Link:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT sequence, digest FROM {_ENTRIES} ORDER BY sequence DESC LIMIT 1")
        return Link(*cursor.fetchone() or START)


def holds(link: Link) -> bool:
    return link == START or AuditEntry.objects.filter(pk=link.sequence, digest=link.digest).exists()


class Writer:
    """Appends for the transaction that holds the head. Others wait, so it queries little."""

    def __init__(self, head: Link) -> None:
        self._head = head
        self._known: tuple[Link, list[str]] | None = None  # the end, within these savepoints

    def end(self) -> Link:
        if self._known:
            link, within = self._known
            if connection.savepoint_ids[: len(within)] == within:  # so none has been rolled back
                return link
        # The head is ahead only if entries were cut off; going on from it leaves the gap to see.
        return max(self._head, end(), key=lambda each: each.sequence)

    def append(self, contents: Iterable[Content]) -> None:
        link, rows = self.end(), []
        adapt = connection.ops.adapt_datetimefield_value
        for content in contents:
            link = following(link, content)
            rows.append((*link, adapt(content.at), *content[1:]))
        with connection.cursor() as cursor:
            if len(rows) == 1:
                cursor.execute(_INSERT, rows[0])
            else:
                cursor.executemany(_INSERT, rows)
        self._known = link, list(connection.savepoint_ids)


def last_snapshot(record: Record) -> Snapshot | None:
    with connection.cursor() as cursor:
        cursor.execute(
            f'SELECT snapshot FROM {_ENTRIES} WHERE "table" = %s AND "row" = %s '
            "ORDER BY sequence DESC LIMIT 1",
            [record._meta.label_lower, record.pk],
        )
        found = cursor.fetchone()
    return json.loads(found[0]) if found else None


def last_entries(table: str, rows: Sequence[int]) -> "models.QuerySet":
    """The entry that each of these rows had last."""
    entries = AuditEntry.objects.filter(table=table, row__in=rows)
    last = entries.values("row").annotate(last=models.Max("sequence")).values("last")
    return AuditEntry.objects.filter(pk__in=last)


@functools.cache
def audited(model: type[Record]) -> "dict[str, models.Field]":
    """The fields that a snapshot holds, by attribute name."""
    return {f.attname: f for f in model._meta.concrete_fields if f.name not in model.unaudited}


@functools.cache
def digested(model: type[Record]) -> frozenset[str]:
    binary = (name for name, f in audited(model).items() if isinstance(f, models.BinaryField))
    return frozenset((*model.digested, *binary))


def snapshot(model: type[Record], values: Mapping[str, Any]) -> Snapshot:
    """Values as the trail keeps them: the same whether just assigned, or read from any database."""
    fields, hidden, kept = audited(model), digested(model), {}
    for name, value in values.items():
        if name not in fields:
            continue
        if name in hidden and value:
            binary = isinstance(value, bytes | bytearray | memoryview)
            value = _keyed(bytes(value) if binary else _encode(value).encode())
        elif name in hidden:
            value = ""
        elif isinstance(value, datetime):
            value = value.astimezone(UTC)
        kept[name] = value
    return kept


def text(held: Snapshot) -> str:
    return _encode(held)


def differences(model: type[Record], values: Mapping[str, Any], recorded: str) -> list[str]:
    """The fields in which a row's values depart from its snapshot.

    A snapshot can be older than the schema: a field that was added since must hold its default,
    and one that was dropped is passed over.
    """
    present = text(snapshot(model, values))
    if present == recorded:
        return []
    now, then, fields = _exact(present), _exact(recorded), audited(model)
    added = {name: fields[name].get_default() for name in now.keys() - then.keys()}
    then |= _exact(text(snapshot(model, added)))
    return [name for name, value in now.items() if value != then[name]]


def _exact(recorded: str) -> Snapshot:
    """PostgreSQL hands 1e23 in a JSON column back as an integer, which no float equals."""
    return json.loads(recorded, parse_float=Decimal, parse_constant=str)


def _keyed(content: bytes) -> str:
    return hmac.digest(settings.AUDIT_KEY.encode(), content, "sha256").hex()
