"""The audit trail as CSV and PDF, and a participant's casebook."""

import codecs
import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING

from django.db.models import QuerySet
from django.utils import timezone
from django.utils.text import capfirst

from clinic import signatures
from clinic.chain import Snapshot
from clinic.models import AuditEntry, Installation, Participant, Signature, User
from clinic.models.drafts import Draft
from clinic.verification import record_models
from trialtune.oversight import trail, wording
from trialtune.oversight.trail import Change, Line
from trialtune.oversight.wording import Words

if TYPE_CHECKING:
    from clinic.pdf import Document

COLUMNS = (
    *("entry", "time_utc", "who", "action", "participant", "record", "table", "record_id"),
    *("event", "field", "change", "old_value", "new_value", "reason", "digest"),
)
MOST_IN_A_PDF = 10_000  # entries: about a thousand pages
MOST_VALUES = 150  # of one field. More are telemetry or a model's numbers, which nobody reads.
COMPUTED = {"space", "prior", "outlook", "batch", "summary", "chances"}
IN_THE_CSV = "(in the CSV export of the audit trail)"
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?")


def _cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula."""
    text = str(value)
    formula = text.lstrip().startswith(tuple("=+-@＝＋－＠")) or text.startswith(("\t", "\r"))
    return f"'{text}" if formula and not _NUMBER.fullmatch(text) else text


def trail_csv(lines: Iterable[Line]) -> Iterator[bytes]:
    """A row for each value that an entry set, changed or cleared."""
    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_ALL)
    writer.writerow(COLUMNS)
    yield codecs.BOM_UTF8
    for line in lines:
        entry = line.entry
        event = "created" if line.created else "updated" if line.changes else "logged"
        who = entry.pk, entry.at.isoformat(), entry.actor_name, entry.action, line.participant
        head = list(map(_cell, (*who, line.record, entry.table, line.public_id, event)))
        tail = _cell(line.reason), _cell(entry.digest)
        values = [(c.field, c.kind, c.old, c.new) for c in line.changes] or [("",) * 4]
        writer.writerows((*head, *map(_cell, value), *tail) for value in values)
        if out.tell() > 65_536:
            yield out.getvalue().encode(errors="replace")
            out.seek(0)
            out.truncate()
    yield out.getvalue().encode(errors="replace")


def _document(title: str, about: str, by: User, cutoff: int, identities: bool) -> "Document":
    from clinic.pdf import Document  # the web process needs only the CSV

    made = f"{timezone.now():%Y-%m-%d %H:%M} UTC"
    footer = f"{title} · {about} · {made}"
    document = Document(title, about, Installation.is_simulated(), footer=footer, landscape=True)
    withheld = "Names, contacts and identifiers are withheld. Typed text is as it was entered."
    document.facts(
        {
            "Made": f"{made}, for {by.name} ({by.username})",
            "Data cut-off": f"Audit entry {cutoff}",
            "Identities": "Included" if identities else withheld,
        }
    )
    return document


def _said(change: Change, created: bool) -> str:
    old, new = (_short(text) for text in (change.old or "(empty)", change.new or "(cleared)"))
    return f"{change.field}: {new}" if created else f"{change.field}: {old} → {new}"


def _short(text: str) -> str:
    return text if len(text) <= 20_000 else f"{text[:200]}… {IN_THE_CSV}"


def _add_lines(document: "Document", lines: Iterable[Line]) -> None:
    def row(line: Line) -> list[object]:
        entry, said = line.entry, [_said(c, line.created) for c in line.changes[:MOST_VALUES]]
        if more := len(line.changes) - len(said):
            said.append(f"and {more} more {IN_THE_CSV}")
        code = line.participant if line.participant not in line.record else ""
        return [
            f"{entry.pk}\n{entry.at:%Y-%m-%d %H:%M:%S}",
            f"{entry.actor_name}\n{capfirst(entry.action)}",
            f"{code} {line.record}{' (new)' * line.created}".strip(),
            "\n".join(said),
            line.reason,
        ]

    header = ["Entry, time (UTC)", "Who, action", "Record", "Values", "Reason"]
    _add_table(document, header, map(row, lines), [13, 16, 17, 38, 16])


def _add_table(
    document: "Document", header: list[str], rows: Iterable[list], widths: list[int] | None = None
) -> None:
    """In pieces, because laying out one table takes time by the square of its length."""
    rows = iter(rows)
    while piece := list(islice(rows, 500)):
        document.table(header, piece, widths=widths, size=7.5)


def trail_pdf(
    entries: QuerySet[AuditEntry], about: str, search: str, by: User, cutoff: int, identities: bool
) -> bytes:
    document = _document("Audit trail", about, by, cutoff, identities)
    document.facts({"Search": search or "All entries", "Entries": f"{entries.count():,}"})
    _add_lines(document, trail.all_lines(entries, identities))
    return document.render()


def casebook(participant: Participant, by: User, cutoff: int, identities: bool) -> bytes:
    """Every record that belongs to the participant, whatever its kind, and each later change."""
    entries = AuditEntry.objects.filter(participant_id=participant.pk, pk__lte=cutoff)
    counted = Draft.counted_at(cutoff)
    records: dict[str, dict[int, Snapshot]] = defaultdict(dict)
    entered: dict[str, str] = {}
    later = []
    for entry in entries.order_by("pk").iterator():
        held = json.loads(entry.snapshot)
        if held.get("draft_id") in counted:
            records[entry.table][entry.row] = held
            if held["public_id"] in entered:
                later.append(entry.pk)
            entered.setdefault(held["public_id"], f"{entry.at:%Y-%m-%d %H:%M}, {entry.actor_name}")

    study = participant.study
    document = _document(f"Casebook of {participant}", str(study), by, cutoff, identities)
    numbers = {"Protocol number": study.protocol_number, "IRB number": study.irb_number}
    document.facts({label: number for label, number in numbers.items() if number})
    document.contents()
    _add_signatures(document, records)
    order = {model._meta.label_lower: place for place, model in enumerate(record_models())}
    order["clinic.storedfile"] = order["surveys.link"] = len(order)
    for table in sorted(records.keys() - {"clinic.signature"}, key=lambda t: order.get(t, 999)):
        _add_records(document, table, records[table], entered, identities)
    document.heading("Changes after first entry")
    batches = (later[start : start + trail.BATCH] for start in range(0, len(later), trail.BATCH))
    lines = (line for batch in batches for line in trail.lines(batch, identities))
    _add_lines(document, (line for line in lines if line.changes))
    return document.render()


def _add_signatures(document: "Document", records: dict[str, dict[int, Snapshot]]) -> None:
    made = records.get("clinic.signature", {})
    subjects = {held["subject"] for held in made.values()}
    signed: list[tuple[Signature, object, bool]] = []
    for table, rows in records.items():
        ids = [row for row, held in rows.items() if held["public_id"] in subjects]
        if ids and (model := wording.model_of(table)):
            for record in model.objects.filter(pk__in=ids):
                signed += [(s.signature, record, s.matches) for s in signatures.on(record)]
    document.heading("Signatures")
    if not signed:
        document.paragraph("Nothing has been signed.")
    rows_shown = (
        [record, s.name, f"{s.at:%Y-%m-%d %H:%M:%S}", s.meaning, "Yes" if same else "No: changed"]
        for s, record, same in sorted(signed, key=lambda each: each[0].pk)
        if s.pk in made
    )
    header = ["Record", "Signed by", "Time (UTC)", "Meaning", "Still as signed"]
    _add_table(document, header, rows_shown)


def _add_records(
    document: "Document",
    table: str,
    rows: dict[int, Snapshot],
    entered: dict[str, str],
    identities: bool,
) -> None:
    """Many small records make a table. Others get a list of their own."""
    words = Words(((table, held) for held in rows.values()), identities)
    values = {row: _readable(words, table, held) for row, held in sorted(rows.items())}
    paths = wording.in_order(table, {path for each in values.values() for path in each})
    titles = [wording.title(table, path) for path in paths]
    document.heading(wording.kind_of(table))
    brief = all(len(text) < 120 for each in values.values() for text in each.values())
    if len(rows) > 1 and len(paths) <= 11 and brief:
        cells = (
            [*(each.get(path, "") for path in paths), entered[rows[row]["public_id"]]]
            for row, each in values.items()
        )
        _add_table(document, [*titles, "Entered (UTC)"], cells)
        return
    for row, each in values.items():
        if len(rows) > 1:
            document.paragraph(words.record(table, row), "strong")
        facts = {title: each[p] for title, p in zip(titles, paths, strict=True) if p in each}
        document.facts(facts | {"Entered (UTC)": entered[rows[row]["public_id"]]})


def _readable(words: Words, table: str, held: Snapshot) -> dict[wording.Path, str]:
    result: dict[wording.Path, str] = {}
    for name, value in held.items():
        found = wording.leaves({name: value})
        nested = isinstance(value, dict | list)
        if found and nested and (name in COMPUTED or len(found) > MOST_VALUES):
            result[name,] = IN_THE_CSV
        else:
            result |= {path: _short(words.value(table, path, v)) for path, v in found.items()}
    return result
