"""Snapshots of any kind of record in words."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache
from typing import Any

from django.apps import apps
from django.db import models
from django.utils.text import capfirst

from clinic import chain
from clinic.chain import Snapshot
from clinic.models import Participant, Record, User, Visit
from devices.models import Program, Setting

Path = tuple[str | int, ...]  # a field, then the keys and places inside its value
Model = type[Record]

# These say which record it is, and nothing about it.
BOOKKEEPING = {"id", "public_id", "version", "draft_id", "study_id", "participant_id"}
BOOKKEEPING |= {"key", "submission_key", "factor_step"}
IDENTIFYING = {
    "clinic.identity": {"name", "email", "phone", "identifiers"},
    "clinic.consent": {"signed_name"},
}
LISTS_OF_IDS = {("devices.programset", "order"): Program}
WITHHELD = "(identity withheld)"
_EMPTY: tuple[Any, ...] = (None, "", [], {})


@cache
def model_of(table: str) -> Model | None:
    """None for a kind of record that a later version has dropped."""
    try:
        return apps.get_model(table)
    except (LookupError, ValueError):
        return None


def kind_of(table: str) -> str:
    model = model_of(table)
    return str(capfirst(model._meta.verbose_name)) if model else table


def leaves(held: Snapshot) -> dict[Path, Any]:
    """Each value that is not empty, with nested ones taken apart."""
    return dict(
        leaf for name in held if name not in BOOKKEEPING for leaf in _leaves((name,), held[name])
    )


def _leaves(path: Path, value: Any) -> Iterator[tuple[Path, Any]]:
    if path[0] == "thread" and isinstance(value, dict):  # a query's message
        said = f"{value['who']} {value['did']}, {_moment(value['when'])}: {value['text']}"
        yield path, said.removesuffix(": ")
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves((*path, key), inner)
    elif isinstance(value, list) and any(isinstance(inner, dict | list) for inner in value):
        for place, inner in enumerate(value, 1):
            yield from _leaves((*path, place), inner)
    elif value not in _EMPTY:
        yield path, value


@cache
def _fields(table: str) -> "dict[str, models.Field]":
    model = model_of(table)
    return chain.audited(model) if model else {}


def in_order(table: str, paths: Iterable[Path]) -> list[Path]:
    """As the model has its fields, and with item 2 before item 10."""
    places: dict[object, int] = {name: place for place, name in enumerate(_fields(table))}

    def rank(path: Path) -> tuple[int, list[str]]:
        inner = [text.zfill(9) if (text := str(key)).isdigit() else text for key in path[1:]]
        return places.get(path[0], len(places)), inner

    return sorted(paths, key=rank)


@cache
def _title(table: str, name: str) -> str:
    field = _fields(table).get(name)
    return str(capfirst(field.verbose_name if field else name.replace("_", " ")))


def title(table: str, path: Path) -> str:
    inner = (str(key).replace("_", " ") for key in path[1:])
    return " › ".join((_title(table, str(path[0])), *inner))


def _target(table: str, name: str) -> Any:
    field = _fields(table).get(name)
    return LISTS_OF_IDS.get((table, name)) or (field and field.related_model)


class Words:
    """For a batch of snapshots: it fetches the names of all that they refer to, a kind a query."""

    def __init__(self, snapshots: Iterable[tuple[str, Snapshot]], identities: bool) -> None:
        self.identities = identities
        wanted: dict[Any, set[int]] = defaultdict(set)
        for table, held in snapshots:
            wanted[model_of(table)].add(held.get("id", 0))
            for name, value in held.items():
                if value and name not in BOOKKEEPING and (target := _target(table, name)):
                    wanted[target].update(filter(None, value if type(value) is list else [value]))
        self._names = {model: _names(model, ids) for model, ids in wanted.items() if model}

    def record(self, table: str, row: int) -> str:
        return self._names.get(model_of(table), {}).get(row) or f"{kind_of(table)} {row}"

    def value(self, table: str, path: Path, value: Any) -> str:
        name, model = str(path[0]), model_of(table)
        field = _fields(table).get(name)
        if value is None:
            return ""
        if not self.identities and name in IDENTIFYING.get(table, ()):
            return WITHHELD
        if model and name in chain.digested(model):
            return f"(fingerprint {value[:8]})"
        if target := _target(table, name):
            ids = value if isinstance(value, list) else [value]
            return ", ".join(self.record(target._meta.label_lower, i) if i else "–" for i in ids)
        if isinstance(field, models.DateTimeField):
            return _moment(value)
        if name == "phase" and isinstance(value, int):  # stored from 0, but people count from 1
            return str(value + 1)
        if field and field.choices:
            return _choices(field).get(value) or _plain(value)
        return _plain(value)


@cache
def _choices(field: "models.Field") -> dict[Any, str]:
    return {value: str(label) for value, label in field.flatchoices}


def _moment(text: str) -> str:
    return f"{datetime.fromisoformat(text):%Y-%m-%d %H:%M:%S} UTC"


def _plain(value: Any) -> str:
    if isinstance(value, bool):
        return "Yes" if value else "No"
    if isinstance(value, list):
        return ", ".join("–" if inner is None else _plain(inner) for inner in value)
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _names(model: Model, ids: set[int]) -> dict[int, str]:
    if model is Setting:
        settings = Setting._base_manager.filter(pk__in=ids)
        return {
            pk: ", ".join(f"{k.replace('_', ' ')} {_plain(v)}" for k, v in sorted(values.items()))
            + (f", configuration {leads}" if leads else "")
            for pk, values, leads in settings.values_list("pk", "values", "configuration__name")
        }
    if model.__str__ is models.Model.__str__:
        return {}
    rows, fields = model._base_manager.filter(pk__in=ids), model._meta.concrete_fields
    named = [f.name for f in fields if f.related_model in (Participant, Visit, User)]
    bulky = [f.name for f in fields if isinstance(f, models.JSONField | models.BinaryField)]
    rows = rows.select_related(*named) if named else rows
    return {row.pk: str(row) for row in rows.defer(*bulky)}
