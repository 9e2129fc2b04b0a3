"""A questionnaire's items as a table: a study's own questionnaire, or a licensed wording."""

import csv
import io
import re
from typing import IO

from pydantic import ValidationError

from clinic.tables import Table, TableError, read_table
from surveys.questionnaires.instruments import MOST_ITEMS, Instrument, Item, Option, Scale

COLUMNS = ("item", "text", "answers")
_YES, _NO = {"yes", "y", "true", "1", "x"}, {"", "no", "n", "false", "0"}
_WHOLE = r"-?[0-9]{1,4}"


def read_items(file: IO[bytes]) -> tuple[list[Item], dict[str, list[int]]]:
    """The items in order, and the items of each scale."""
    table = read_table(file, COLUMNS)
    if not 1 <= len(table) <= MOST_ITEMS:
        raise TableError(f"A questionnaire has from 1 to {MOST_ITEMS} items, not {len(table)}.")
    items: list[Item] = []
    scales: dict[str, list[int]] = {}
    for index, number in enumerate(table.numbers("item")[0]):
        if number != index + 1:
            raise table.error("item", index, f"should be {index + 1}: number the items in order.")
        items.append(_item(table, index, items[-1] if items else None))
        for name in dict.fromkeys(part.strip() for part in _cell(table, "scale", index).split("|")):
            if name:
                scales.setdefault(name, []).append(index + 1)
    return items, scales


def own_instrument(
    file: IO[bytes], name: str, instructions: str, credit: str, percent_needed: int
) -> Instrument:
    items, scales = read_items(file)
    return Instrument(
        name=name,
        instructions=instructions,
        credit=credit,
        items=tuple(items),
        scales=tuple(
            Scale(name=scale, items=tuple(its), least_answered=-(-len(its) * percent_needed // 100))
            for scale, its in scales.items()
        ),
    )


def blank_table(instrument: Instrument) -> bytes:
    """To fill in with a wording: only the items' numbers and the answers' values."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(COLUMNS)
    for number, item in instrument.numbered.items():
        writer.writerow([number, "", " | ".join(f"{value} =" for value in item.values)])
    return text.getvalue().encode("utf-8-sig")


def _cell(table: Table, column: str, index: int) -> str:
    return table.cells[column][index] if column in table.cells else ""


def _item(table: Table, index: int, before: Item | None) -> Item:
    text, reverse = _cell(table, "text", index), _cell(table, "reverse", index).lower()
    alert = _cell(table, "alert_from", index).removesuffix(".0")  # as pandas writes it
    if not text:
        raise table.error("text", index, "is empty.")
    if reverse not in _YES | _NO:
        raise table.error("reverse", index, "should be yes or no.")
    if alert and not re.fullmatch(_WHOLE, alert):
        raise table.error("alert_from", index, "should be the value of an answer.")
    try:
        same = before is not None and not _cell(table, "answers", index)
        return Item(
            text=text,
            options=before.options if before and same else _options(table, index),
            reverse=reverse in _YES,
            alert_from=int(alert) if alert else None,
        )
    except ValidationError as error:
        first = error.errors()[0]
        field = f"{first['loc'][0]}: ".replace("options", "answers") if first["loc"] else ""
        cause = field + first["msg"].removeprefix("Value error, ")
        raise TableError(cause, table.rows[index]) from None


def _options(table: Table, index: int) -> tuple[Option, ...]:
    """Also REDCap's "0, Never | 1, Often"."""
    parts = _cell(table, "answers", index).split("|")
    found = [re.fullmatch(rf"({_WHOLE})\s*[=,]\s*(.+)", part.strip(), re.S) for part in parts]
    if len(found) < 2 or not all(found):
        raise table.error("answers", index, "should read like 0 = Never | 1 = Often.")
    return tuple(Option(value=int(match[1]), label=match[2]) for match in found if match)
