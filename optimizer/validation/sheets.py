"""The two sheets that the clinician keys in: one for the session, and one to restore the device."""

from clinic import signatures
from clinic.pdf import Document
from devices.models import Program
from devices.printouts import Slots, slot_sheet, slots_of
from devices.profile import device_of
from optimizer.models.validation import ValidationSession
from optimizer.validation.sessions import allowed_programs


def session_slots(session: ValidationSession) -> Slots:
    """Autonomic programs stay. Every other slot is set or erased, so that none can mislead."""
    tested = {
        number: Program(
            number=number,
            setting=program.setting,
            start_amplitude=program.start_amplitude,
            max_amplitude=program.max_amplitude,
        )
        for number, program in allowed_programs(session).items()
    }
    return [
        (number, home if home and home.purpose else tested.get(number))
        for number, home in slots_of(session.home_set)
    ]


def programming_sheet(session: ValidationSession) -> bytes:
    sheet = _sheet(session, "Validation sheet", session_slots(session))
    sheet.paragraph(
        "Set or erase every slot, and check that each is tolerated; erase any that is not. "
        "These programs must not go home: afterwards, key in the restore sheet."
    )
    for signature in signatures.on(session):
        sheet.paragraph(str(signature), "note")
    return sheet.render()


def restore_sheet(session: ValidationSession) -> bytes:
    """As the home programs are now: one that was pulled in the meantime is erased."""
    sheet = _sheet(session, "Restore sheet", slots_of(session.home_set))
    sheet.paragraph(
        f"These are the programs of {session.home_set.visit}, under the numbers of the "
        "participant's calendar. Set or erase every slot, then confirm on the session's page. "
        "The calendar waits until you do."
    )
    return sheet.render()


def _sheet(session: ValidationSession, title: str, slots: Slots) -> Document:
    participant = session.participant
    return slot_sheet(
        f"{title}: {participant}",
        f"{title} · {participant} · {session}",
        participant,
        device_of(participant.study.protocol),
        slots,
    )
