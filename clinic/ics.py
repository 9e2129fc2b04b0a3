"""Calendar files. An event keeps its id, so importing a newer file replaces the older entry."""

from collections.abc import Iterable
from datetime import date, timedelta

import icalendar
from django.utils import timezone

from clinic.models import Installation


def whole_day(uid: str, day: date, summary: str) -> icalendar.Event:
    now = timezone.now()
    event = icalendar.Event(uid=f"{uid}@trialtune", summary=summary)
    event["sequence"] = icalendar.vInt(now.timestamp() // 60)
    event["dtstamp"] = icalendar.vDatetime(now)
    event.add("dtstart", day)
    event.add("dtend", day + timedelta(1))
    return event


def calendar(events: Iterable[icalendar.Event]) -> bytes:
    feed = icalendar.Calendar(prodid="-//trialtune//calendar//EN", version="2.0")
    label = "Simulated data: " * Installation.is_simulated()
    for event in events:
        event["summary"] = f"{label}{event['summary']}"
        feed.add_component(event)
    return feed.to_ical(sorted=False)
