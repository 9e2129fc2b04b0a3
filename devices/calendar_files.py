"""The participant's calendar as PDF and ICS, in the active language. They hold no setting."""

import io

import segno
from django.conf import settings
from django.utils import translation
from django.utils.dates import WEEKDAYS_ABBR
from django.utils.formats import date_format
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from clinic import ics
from clinic.fonts import has_letters_for
from clinic.models import Installation
from clinic.pdf import Document
from devices.calendar import Calendar
from devices.models import Program


def amplitudes(program: Program, unit: str) -> str:
    values = {"start": f"{program.start_amplitude:g}", "most": f"{program.max_amplitude:g}"}
    return _("Start at %(start)s %(unit)s. Do not go above %(most)s %(unit)s.") % (
        values | {"unit": unit}
    )


def _named(program: Program | None, word: str) -> str:
    return f"{capfirst(word)} {program.number}" if program else _("No %(word)s") % {"word": word}


def calendar_pdf(calendar: Calendar, link: str) -> bytes:
    """`link` may be empty. A language that a PDF cannot show gives way to English."""
    printable = has_letters_for(_("Your calendar")) and not translation.get_language_bidi()
    with translation.override(translation.get_language() if printable else settings.LANGUAGE_CODE):
        return _calendar_pdf(calendar, link)


def _calendar_pdf(calendar: Calendar, link: str) -> bytes:
    word, fallback = _(calendar.device.word), calendar.fallback
    today = date_format(calendar.participant.today(), "j E Y")
    sheet = Document(
        _("Your calendar"),
        _("Participant %(code)s") % {"code": calendar.participant},
        Installation.is_simulated(),
        footer=_("Printed %(day)s") % {"day": today},
        language=translation.get_language() or settings.LANGUAGE_CODE,
    )
    if not calendar.program_set.starts_on:
        sheet.notice(_("Preview. These numbers and dates count once the device is programmed."))
    for pulled in calendar.pulled:
        sheet.notice(_("Do not use %(word)s %(number)s.") % {"word": word, "number": pulled.number})
    cells = [
        [f"{date_format(d.date, 'j M')}\n{_named(d.program, word)}" if d else "" for d in week]
        for week in calendar.weeks()
    ]
    weekdays = [str(name) for name in WEEKDAYS_ABBR.values()]
    sheet.table(weekdays, cells, widths=[1] * 7, grid=True, size=9.5)
    notes = [_("If your visit is late or this calendar changes, your link has today's number.")]
    if fallback:
        advice = _("If it is uncomfortable, switch off or use %(word)s %(number)s.")
        notes.append(advice % {"word": word, "number": fallback.number})
    notes += [f"{_(p.purpose)}: {word} {p.number}." for p in calendar.autonomic]
    unit = calendar.device.amplitude_unit
    notes += [f"{capfirst(word)} {n}: {amplitudes(p, unit)}" for n, p in calendar.by_amplitudes]
    sheet.bullets(notes)
    if link:
        code = io.BytesIO()
        segno.make(link).save(code, kind="png", scale=8)
        sheet.heading(_("Your daily survey"), 2)
        sheet.paragraph(_("Scan this with your phone. It is yours alone: do not share it."))
        sheet.figure(code.getvalue(), width=0.25)
        sheet.paragraph(link, "note")
    return sheet.render()


def calendar_ics(calendar: Calendar) -> bytes:
    word, participant = _(calendar.device.word), calendar.participant
    return ics.calendar(
        ics.whole_day(f"{day.date}-{participant.public_id}", day.date, _named(day.program, word))
        for day in calendar.days()
    )
