"""The audit trail of a study, a participant or the installation, and its exports."""

from typing import Any
from uuid import UUID

from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponseBase, StreamingHttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import path

from clinic import audit, web
from clinic.errors import RefusedError
from clinic.forms import DateField
from clinic.models import AuditEntry, Participant, StoredFile, Study
from clinic.permissions import May
from clinic.verification import record_models
from clinic.web import StaffRequest
from trialtune import tasks
from trialtune.oversight import actions, trail, wording

PAGE = 50
STRETCH = 100_000  # entries


def _number() -> forms.IntegerField:
    return forms.IntegerField(
        min_value=1, max_value=2**62, required=False, widget=forms.HiddenInput
    )


class SearchForm(forms.Form):
    text = forms.CharField(label="Person, code, action, reason or value", max_length=200)
    table = forms.ChoiceField(label="Kind of record")
    since = DateField(label="From")
    until = DateField(label="To")
    with_reason = forms.BooleanField(label="Only with a reason")
    row = _number()
    before = _number()
    entry = _number()

    def __init__(self, about: trail.About, data: Any) -> None:
        super().__init__(data)
        tables = [model._meta.label_lower for model in record_models() if model.belongs_to]
        tables = [*tables, "clinic.study"] if about else list(trail.OF_THE_INSTALLATION)
        kinds = sorted(((table, wording.kind_of(table)) for table in tables), key=lambda k: k[1])
        self.fields["table"].choices = [("", "Any"), *kinds]  # type: ignore[attr-defined]
        for field in self.fields.values():
            field.required = False


def _trail_page(request: StaffRequest, about: trail.About, **context: Any) -> HttpResponseBase:
    entries, form = trail.readable(request.user, about), SearchForm(about, request.GET)
    if form.is_valid():
        search = dict(form.cleaned_data)
        before, one = search.pop("before"), search.pop("entry")
        if request.method == "POST":
            return _export(request, about, search)
        entries = entries.filter(pk=one) if one else trail.narrowed(entries, **search)
        # No index serves a search for text, so a page reads only one stretch of a long trail.
        scans = search["text"] and not one and not isinstance(about, Participant)
        oldest = max((before or audit.cutoff() + 1) - STRETCH, 1) if scans else 1
        context |= _newest(entries.filter(pk__lt=before) if before else entries, oldest)
    if about:
        own = tasks.print_records.jobs().filter(requested_by=request.user, study=about.owner(Study))
        context["job"] = own.filter(participant=about.owner(Participant)).first()
    return render(request, "oversight/trail.html", {"form": form, **context})


def _newest(entries: QuerySet[AuditEntry], oldest: int) -> dict[str, Any]:
    """Pages go by entry number: no count is needed, and new entries shift nothing."""
    newest_first = entries.filter(pk__gte=oldest).order_by("-pk").values_list("pk", flat=True)
    found = list(newest_first[: PAGE + 1])
    unsearched = oldest > 1 and not found[PAGE:]
    older = found[PAGE - 1] if found[PAGE:] else oldest if unsearched else None
    lines = trail.lines(found[:PAGE], identities=True)
    return {"lines": lines, "older": older, "unsearched": unsearched}


def _export(request: StaffRequest, about: trail.About, search: actions.Search) -> HttpResponseBase:
    wanted = request.POST.get("export")
    try:
        if wanted == "casebook" and isinstance(about, Participant):
            actions.print_casebook(actor=request.user, participant=about)
        elif wanted == "pdf" and about:
            actions.print_audit_trail(actor=request.user, about=about, search=search)
        elif wanted == "csv":
            return StreamingHttpResponse(
                actions.export_audit_trail(actor=request.user, about=about, search=search),
                content_type="text/csv; charset=utf-8",
                headers={"Content-Disposition": 'attachment; filename="audit-trail.csv"'},
            )
    except RefusedError as error:
        messages.error(request, str(error))
    return redirect(request.get_full_path())


@web.page(Study, May.SEE_AUDIT)
def study_trail(request: StaffRequest, study: Study) -> HttpResponseBase:
    return _trail_page(request, study, study=study, frame="studies/base.html")


@web.page(Participant, May.SEE_AUDIT)
def participant_trail(request: StaffRequest, participant: Participant) -> HttpResponseBase:
    return _trail_page(
        request, participant, participant=participant, frame="participants/base.html"
    )


def account_trail(request: StaffRequest) -> HttpResponseBase:
    return _trail_page(request, None, title="Accounts", frame="accounts/base.html")


def printout(request: StaffRequest, id: UUID) -> HttpResponseBase:
    """Only for whom it was made: what it holds depends on their sites and rights."""
    job = get_object_or_404(tasks.print_records.jobs(), public_id=id, requested_by=request.user)
    trail.readable(request.user, job.participant or job.study)
    file = get_object_or_404(StoredFile, public_id=id)
    return web.download(file.content, file.name)


urlpatterns = [
    path("studies/<uuid:id>/audit/", study_trail, name="study_trail"),
    path("participants/<uuid:id>/audit/", participant_trail, name="participant_trail"),
    path("accounts/audit/", account_trail, name="account_trail"),
    path("printouts/<uuid:id>.pdf", printout, name="printout"),
]
