"""The clinician's programming sheet."""

from clinic import signatures
from clinic.models import Installation, Participant
from clinic.pdf import Document
from devices.models import Program, ProgramSet, Setting
from devices.profile import Device, device_of

Slots = list[tuple[int, Program | None]]


def setting_columns(device: Device, configured: bool) -> list[str]:
    return [p.heading for p in device.space.parameters] + ["Electrodes"] * configured


def setting_cells(device: Device, setting: Setting, configured: bool) -> list[str]:
    values = (setting.values[name] for name in device.space.names)
    cells = [value if isinstance(value, str) else f"{value:.10g}" for value in values]
    leads = setting.configuration
    return cells + [f"{leads}: {leads.wiring}" if leads else "As mapped"] * configured


def slots_of(program_set: ProgramSet) -> Slots:
    """Every slot of the device with its program, or None where it must be erased."""
    programs = program_set.programs.select_related("setting__configuration")
    by_number = {program.number: program for program in programs if program.is_usable}
    # An amendment may have lowered the count, and the old slots still need erasing.
    protocols = program_set.participant.study.protocols.exclude(limits_confirmed_by=None)
    slots = max(device_of(protocol).slots for protocol in protocols)
    return [(number, by_number.get(number)) for number in range(1, slots + 1)]


def slot_sheet(
    title: str, footer: str, participant: Participant, device: Device, slots: Slots, stale: str = ""
) -> Document:
    """A sheet to key in, as far as its table. `stale` says why it no longer may be."""
    configured = any(program and program.setting.configuration for _, program in slots)
    checks = [f"{end} ({device.amplitude_unit})" for end in ("Start", "Maximum")]
    header = ["Slot", "Action", *setting_columns(device, configured)]
    header += [*(checks if device.amplitude_unit else []), "Tolerated"]
    rows = []
    for number, program in slots:
        row = [str(number), "ERASE"]
        if program:
            row[1] = f"Set: {program.purpose}" if program.purpose else "Set"
            row += setting_cells(device, program.setting, configured)
            if device.amplitude_unit:
                amplitudes = (program.start_amplitude, program.max_amplitude)
                row += ["" if value is None else f"{value:g}" for value in amplitudes]
            row.append("Yes" if program.tolerated else "☐")
        rows.append(row + [""] * (len(header) - len(row)))

    sheet = Document(
        title,
        f"{participant.study} · {device.name}",
        Installation.is_simulated(),
        footer=footer,
        landscape=len(header) > 8,
    )
    if stale:
        sheet.notice(f"{stale} Do not key this in.")
    if not participant.unblindings.exists():
        sheet.notice("For the clinician only. The participant must not see this sheet.")
    erased = [index for index, (_, program) in enumerate(slots) if not program]
    sheet.table(header, rows, shaded=erased, grid=True, size=9.5)
    if configured:
        layout = "-".join(map(str, device.contacts))
        sheet.paragraph(
            f"Contacts are numbered down each column of the {layout} lead, from the left; + is an "
            "anode and − a cathode. Check that against the programmer's own numbering."
        )
    return sheet


def programming_sheet(program_set: ProgramSet) -> bytes:
    name = f"{program_set.participant}, {program_set.visit}"
    sheet = slot_sheet(
        f"Programming sheet: {name}",
        f"{name} · plan {str(program_set.public_id)[:8]}",
        program_set.participant,
        device_of(program_set.protocol),
        slots_of(program_set),
        "Superseded: the device has been programmed again since." if program_set.ends_on else "",
    )
    if not program_set.starts_on:
        sheet.paragraph(
            "Set or erase every slot, and check that each is tolerated; erase any that is not. "
            "Then confirm on the visit's page. Until you do, the participant keeps the old numbers."
        )
    for signature in signatures.on(program_set):
        sheet.paragraph(str(signature), "note")
    return sheet.render()
