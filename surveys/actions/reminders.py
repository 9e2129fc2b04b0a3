from datetime import time
from zoneinfo import available_timezones

from clinic import audit
from clinic.actions.participants import set_time_zone
from clinic.errors import RefusedError
from clinic.models import Participant
from clinic.permissions import Actor, May, require
from surveys.models.reminders import ReminderChoice


@audit.action
def choose_reminders(
    *,
    actor: Actor,
    participant: Participant,
    daily: bool,
    visits: bool,
    at: time,
    language: str = "",
    time_zone: str = "",
    version: int | None = None,
) -> None:
    """Staff give the `version` that they saw, so that they never undo an opt-out unawares."""
    require(actor, May.ANSWER, participant)
    choice = ReminderChoice.of(participant)
    audit.expect(choice, version)
    audit.save(actor, choice, daily=daily, visits=visits, at=at, language=language)
    if time_zone and time_zone != participant.time_zone:
        if time_zone not in available_timezones():
            raise RefusedError(f"{time_zone} is not a time zone.")
        set_time_zone(actor, participant, time_zone)
