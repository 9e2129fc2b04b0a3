"""What live studies add to the home, participant and protocol pages."""

from typing import Any

from django import template
from django.db.models import QuerySet

from clinic import permissions
from clinic.models import Participant, Protocol, User
from clinic.permissions import May
from devices.limits import LIMIT, describe
from devices.profile import device_of
from devices.space import Parameter, Values
from optimizer.live.design import LiveDesign, live_of
from optimizer.models.live import LiveSession

register = template.Library()


@register.simple_tag
def open_sessions(user: User) -> QuerySet[LiveSession]:
    wearers = permissions.participants(user, May.OPERATE).filter(state=Participant.State.ACTIVE)
    sessions = LiveSession.objects.filter(ended_at=None, participant__in=wearers)
    return sessions.select_related("participant__study").order_by("-pk")[:8]


@register.simple_tag
def live_record(participant: Participant) -> dict[str, Any]:
    approval = participant.wearer_approvals.select_related("by").order_by("pk").last()
    space, approved = (
        device_of(participant.study.protocol).space,
        approval.limits if approval else [],
    )
    sessions = list(participant.live_sessions.all())
    return {
        "approval": approval,
        "limits": [describe(space, LIMIT.validate_python(limit)) for limit in approved],
        "sessions": sessions,
        "open": next((session for session in sessions if not session.ended_at), None),
    }


@register.simple_tag
def live_design(protocol: Protocol) -> LiveDesign:
    return live_of(protocol)


@register.filter
def value_in(parameter: Parameter, values: Values) -> str:
    return _shown(parameter, values[parameter.name])


@register.filter
def likely_in(parameter: Parameter, outlook: dict[str, Any]) -> str:
    if parameter.choices:
        return " or ".join(outlook["choices"][parameter.name])
    low, high = (float(f"{end:.3g}") for end in outlook["ranges"][parameter.name])
    return f"{low:g} to {parameter.show(high)}"


def _shown(parameter: Parameter, value: float | str) -> str:
    """A stepped value is shown exactly. Others have more digits than anyone could set."""
    if isinstance(value, str) or parameter.step:
        return parameter.show(value)
    return parameter.show(float(f"{value:.4g}"))
