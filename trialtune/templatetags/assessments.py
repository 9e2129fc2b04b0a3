"""What the participant, visit and survey pages show of assessments."""

from django import template

from clinic.models import Participant, Protocol, Visit
from optimizer.models.validation import ValidationSession
from optimizer.validation import sessions
from surveys.movement.design import movement_of
from surveys.questionnaires import forms
from surveys.questionnaires.design import questionnaires_of
from surveys.questionnaires.history import Scored, questionnaires_now

register = template.Library()


@register.simple_tag
def assessed(participant: Participant) -> dict[str, bool]:
    """Which tabs they have. Data stays in reach after the study stops collecting it."""
    protocol = participant.study.protocol
    return {
        "questionnaires": bool(questionnaires_of(protocol).asked) or participant.responses.exists(),
        "movement": bool(movement_of(protocol).task) or participant.task_results.exists(),
    }


@register.simple_tag
def latest_questionnaires(participant: Participant) -> list[Scored]:
    return list({each.instrument.name: each for each in questionnaires_now(participant)}.values())


@register.simple_tag
def forms_at(visit: Visit) -> list[forms.Form]:
    return forms.forms_at(visit)


@register.simple_tag
def due_forms(participant: Participant, protocol: Protocol) -> list[forms.Form]:
    return forms.due_forms(participant, protocol)


@register.simple_tag
def movement_task(protocol: Protocol) -> str:
    return movement_of(protocol).task


@register.simple_tag
def open_validation(participant: Participant) -> ValidationSession | None:
    return sessions.open_session(participant)
