from contextlib import suppress

from celery import shared_task

from clinic.errors import RefusedError
from devices.models import ProgramSet
from surveys import reminders
from surveys.actions.daily import make_up_unreported_days


@shared_task
def make_up_missed_days() -> None:
    running = ProgramSet.objects.filter(
        state=ProgramSet.State.PROGRAMMED,
        ends_on=None,
        participant__state="active",
        participant__locked_at=None,
        participant__study__locked_at=None,
    )
    for program_set in running:
        with suppress(RefusedError):  # locked since the list was read
            make_up_unreported_days(program_set=program_set)


@shared_task
def queue_reminders() -> None:
    reminders.queue_due()
