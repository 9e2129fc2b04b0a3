"""Mail to participants. It names no study, person, device or program: a subject line can say
enough about someone's health."""

from typing import Any

from django.conf import settings
from django.template.loader import render_to_string
from django.utils import translation

from clinic.mail import Letter
from clinic.models import Participant
from surveys.models.reminders import ReminderChoice


def in_their_language(participant: Participant) -> translation.override:
    return translation.override(ReminderChoice.of(participant).language or settings.LANGUAGE_CODE)


def letter(participant: Participant, name: str, **context: Any) -> Letter:
    """In their language. The first line of the template is the subject."""
    with in_their_language(participant):
        text = render_to_string(f"survey/mail/{name}.txt", context)
    subject, body = text.strip().split("\n", 1)
    return Letter(participant.identity.email, subject, body.strip() + "\n")
