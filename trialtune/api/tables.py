"""The de-identified export's tables, a page at a time."""

from datetime import date
from typing import Any

from django.http import Http404
from ninja import Field, Query, Router, Schema

from clinic import audit, permissions
from clinic.actions.tokens import note_reading
from clinic.errors import RefusedError
from clinic.permissions import May
from reports.exports.dataset import Dataset
from trialtune.api.access import Request, actor, allow
from trialtune.api.schemas import gives

router = Router(tags=["Tables"])


class ColumnOut(Schema):
    name: str
    label: str
    kind: str
    unit: str
    choices: list[str]


class TableOut(Schema):
    name: str
    label: str
    columns: list[ColumnOut]


class Part(Schema):
    limit: int = Field(10, ge=1, le=25, description="Participants on the page.")
    offset: int = Field(0, ge=0, le=10**9, description="Participants before it.")
    cutoff: int = Field(0, ge=0, description="That of the first page; 0 stands for now.")


class RowsOut(Schema):
    cutoff: int
    count: int = Field(description="Participants on all pages.")
    items: list[dict[str, int | float | str | date | None]]


def _dataset(request: Request, cutoff: int = 0) -> Dataset:
    study, now = allow(request, request.auth.study, May.REPORT), audit.cutoff()
    sites = permissions.sites(actor(request), May.REPORT).filter(study=study)
    data = Dataset(study, min(cutoff, now) or now, set(sites.values_list("pk", flat=True)))
    if cutoff > now or not data.protocols:
        raise RefusedError("That cut-off is before the study began, or in the future.")
    return data


@router.get("/tables", **gives(list[TableOut]))
def tables(request: Request) -> Any:
    """The data dictionary. For roles that may export."""
    return _dataset(request).sheets


@router.get("/tables/{name}", **gives(RowsOut))
def rows(request: Request, name: str, part: Query[Part]) -> dict[str, Any]:
    """A page holds all the rows of its participants. Each reading goes into the audit trail."""
    data = _dataset(request, part.cutoff)
    sheet = next((each for each in data.sheets if each.name == name), None)
    if sheet is None:
        raise Http404
    names = [column.name for column in sheet.columns]
    items = [
        dict(zip(names, data.row(sheet, record, person), strict=True))
        for person in data.people(slice(part.offset, part.offset + part.limit))
        for record in data.records(sheet, person)
    ]
    what = f"{len(items)} rows of {name}, as of entry {data.cutoff}"
    note_reading(actor=actor(request), token=request.auth, what=what)
    return {"cutoff": data.cutoff, "count": len(data.covered), "items": items}
