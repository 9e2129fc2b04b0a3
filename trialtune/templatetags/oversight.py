from typing import Any

from django import template
from django.db.models import Q

from clinic import permissions
from clinic.models import Lockable, Query, Record, User
from clinic.permissions import May

register = template.Library()
SHOWN = 8


@register.simple_tag
def waiting_queries(user: User) -> dict[str, Any]:
    """Open ones for those who answer, and answered ones for those who close."""
    to_answer = Q(state="open", participant__in=permissions.participants(user, May.RECORD))
    to_close = Q(state="answered", participant__in=permissions.participants(user, May.QUERY))
    rows = Query.objects.filter(to_answer | to_close).select_related("participant__study", "visit")
    count = rows.count()
    return {"count": count, "more": count > SHOWN, "oldest": rows.order_by("pk")[:SHOWN]}


@register.filter
def outermost_lock(record: Record) -> Lockable | None:
    locks = [each for each in record.lineage() if isinstance(each, Lockable) and each.locked_at]
    return locks[-1] if locks else None
