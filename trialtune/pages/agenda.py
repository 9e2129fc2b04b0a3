"""The staff's calendar of visits, by month and as ICS. It shows codes, never names."""

from calendar import Calendar
from datetime import date, timedelta
from itertools import groupby

import icalendar
from django.db.models import QuerySet
from django.db.models.functions import Coalesce
from django.http import Http404, HttpResponse, HttpResponseBase
from django.shortcuts import render
from django.urls import path
from django.utils import timezone

from clinic import ics, permissions, web
from clinic.models import User, Visit
from clinic.web import StaffRequest

FEED_BACK, FEED_AHEAD = timedelta(31), timedelta(92)


def _visits(user: User, first: date, last: date) -> QuerySet[Visit]:
    visits = Visit.objects.filter(participant__in=permissions.participants(user))
    visits = visits.annotate(on=Coalesce("held_on", "planned_on")).filter(on__range=(first, last))
    return visits.select_related("participant").order_by("on", "participant__code", "number")


def month(request: StaffRequest) -> HttpResponse:
    today = timezone.localdate()
    try:
        first = date.fromisoformat(f"{request.GET.get('month', f'{today:%Y-%m}')}-01")
        before, after = first - timedelta(1), first + timedelta(31)
        weeks = Calendar().monthdatescalendar(first.year, first.month)
    except (ValueError, OverflowError) as error:
        raise Http404 from error
    visits = _visits(request.user, first, after.replace(day=1) - timedelta(1))
    held = visits.exclude(state=Visit.State.CANCELLED)
    by_day = {day: list(same) for day, same in groupby(held, lambda visit: visit.day)}
    context = {
        "first": first,
        "before": before,
        "after": after,
        "today": today,
        "any_visit": bool(by_day),
        "weeks": [[(day, by_day.get(day)) for day in week] for week in weeks],
    }
    return render(request, "home/agenda.html", context)


def _event(visit: Visit) -> icalendar.Event:
    event = ics.whole_day(str(visit.public_id), visit.day, f"{visit.participant} · {visit}")
    called_off = visit.state in (Visit.State.CANCELLED, Visit.State.MISSED)
    certain = visit.booked or visit.held_on
    event["status"] = "CANCELLED" if called_off else "CONFIRMED" if certain else "TENTATIVE"
    event["url"] = icalendar.vUri(web.public_url(web.url("visit", visit)))
    return event


def feed(request: StaffRequest) -> HttpResponseBase:
    today = timezone.localdate()
    visits = _visits(request.user, today - FEED_BACK, today + FEED_AHEAD)
    return web.download(ics.calendar(map(_event, visits)), "visits.ics")


urlpatterns = [
    path("calendar/", month, name="agenda"),
    path("calendar/visits.ics", feed, name="agenda_ics"),
]
