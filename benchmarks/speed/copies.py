"""Copies of simulated participants, with every record and audit entry that they have.

Playing 500 participants through the actions would take hours. The copies' rows and entries are
interleaved, as those of people who answer on the same days are, and their trail verifies.
"""

import json
import random
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from django.apps import apps
from django.core.management.color import no_style
from django.db import connection, connections, models
from django.utils import timezone

from clinic import audit, chain
from clinic.chain import Content, Snapshot
from clinic.models import AuditEntry, Participant, Record
from devices.models import ProgramSet, Setting
from surveys.models import Comparison
from surveys.models.movement import TaskResult

PUBLIC_ID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
SCATTER = 2654435761  # odd, so that its multiples differ; large, so that ids spread over an index
# So that no two participants have the same data.
ANSWERS_REVERSED, SCORE_NOISE = 0.05, 0.1


class Copier:
    def __init__(self, people: list[Participant], times: int) -> None:
        self.times, self.rng = times, random.Random(0)
        owned = AuditEntry.objects.filter(participant_id__in=[each.pk for each in people])
        self.entries = list(owned.order_by("pk"))
        self.last = {(entry.table, entry.row): entry.pk for entry in self.entries}
        self.public_ids = {json.loads(entry.snapshot)["public_id"] for entry in self.entries}
        self.ids: dict[str, dict[int, int]] = defaultdict(dict)  # of each row's first copy
        self.rows: dict[str, dict[int, Record]] = {}
        for table, row in sorted(self.last):
            self.ids[table][row] = len(self.ids[table]) * times
        for table, ids in self.ids.items():
            stored = apps.get_model(table)._base_manager
            top, self.rows[table] = stored.latest("pk").pk, stored.in_bulk(ids)
            self.ids[table] = {row: top + 1 + offset for row, offset in ids.items()}
        self.sequences, self.start = [entry.pk for entry in self.entries], chain.end().sequence

    def write(self) -> None:
        with audit.locked():
            for entry in self.entries:
                self._copy(entry)
            tables = [apps.get_model(table) for table in self.ids]
            with connection.cursor() as cursor:
                for statement in connection.ops.sequence_reset_sql(no_style(), tables):
                    cursor.execute(statement)

    def _copy(self, entry: AuditEntry) -> None:
        model, held, now = apps.get_model(entry.table), json.loads(entry.snapshot), timezone.now()
        differing = dict(self._differing(model, held))
        changes = [{name: of(n) for name, of in differing.items()} for n in range(self.times)]
        original = Content(now, *(getattr(entry, name) for name in Content._fields[1:]))
        owner = self.ids[Participant._meta.label_lower][entry.participant_id or 0]
        chain.Writer(chain.START).append(
            original._replace(
                row=own["id"], snapshot=chain.text(held | own), participant_id=owner + n
            )
            for n, own in enumerate(changes)
        )
        if self.last[entry.table, entry.row] == entry.pk:
            _insert(self.rows[entry.table][entry.row], changes)

    def _differing(
        self, model: type[Record], held: Snapshot
    ) -> Iterator[tuple[str, Callable[[int], Any]]]:
        """Each field that a copy does not share, with its value in copy number n."""
        for name, field in chain.audited(model).items():
            value, target = held[name], model if field.primary_key else field.related_model
            if isinstance(target, type):
                if first := self.ids.get(target._meta.label_lower, {}).get(value):
                    yield name, first.__add__
            elif field.unique or isinstance(field, models.UUIDField):
                yield name, lambda n, text=value: self._renamed(text, n)  # type: ignore[misc]
        if "cutoff" in held:
            copied = bisect_right(self.sequences, held["cutoff"])
            yield "cutoff", lambda n: self.start + copied * self.times
        if model is Participant:
            yield "code", lambda n: f"{held['code']}-{n + 1:03}"
        elif model is ProgramSet:
            programs = self.ids["devices.program"]
            yield "order", lambda n: [pk and programs[pk] + n for pk in held["order"]]
        elif model is Setting:
            study, own, values = json.loads(held["key"])
            own = self.ids["devices.configuration"][own]
            yield "key", lambda n: json.dumps([study, own + n, values], sort_keys=True)
        elif model is Comparison and held["source"] == "survey":
            other = {"a": "b", "b": "a"}.get(held["answer"], held["answer"])
            chance = self.rng.random
            yield "answer", lambda n: other if chance() < ANSWERS_REVERSED else held["answer"]
        elif model is TaskResult and held["score"] is not None:
            yield "score", lambda n: round(self.rng.gauss(held["score"], SCORE_NOISE), 2)

    def _renamed(self, text: str, n: int) -> str:
        def copy_of(found: re.Match[str]) -> str:
            if found[0] not in self.public_ids:
                return found[0]
            return f"{(int(found[0][:8], 16) + (n + 1) * SCATTER) % 2**32:08x}{found[0][8:]}"

        renamed = PUBLIC_ID.sub(copy_of, text)
        return renamed if renamed != text else f"{text}:{n}"


def _insert(record: Record, changes: list[Snapshot]) -> None:
    """By plain SQL, and with the shared values prepared once: the ORM takes ten times as long."""
    database = connections["default"]
    fields = {field.attname: field for field in record._meta.concrete_fields}
    shared = {n: f.get_db_prep_save(getattr(record, n), database) for n, f in fields.items()}
    slow = [n for n in changes[0] if isinstance(fields[n], models.UUIDField | models.JSONField)]
    rows = [
        shared | own | {name: fields[name].get_db_prep_save(own[name], database) for name in slow}
        for own in changes
    ]
    columns = ", ".join(f'"{field.column}"' for field in fields.values())
    marks = ", ".join(["%s"] * len(fields))
    with database.cursor() as cursor:
        cursor.executemany(
            f"INSERT INTO {record._meta.db_table} ({columns}) VALUES ({marks})",
            [list(row.values()) for row in rows],
        )
