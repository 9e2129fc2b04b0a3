"""The protocol's `survey` section: what participants are asked."""

from clinic.design import Section
from clinic.models import Protocol

OVERALL = "Overall"  # the outcome that tunes the device


class Survey(Section):
    allow_ties: bool = False
    question: str = ""  # the study's own wording, shown above the two programs
    outcomes: tuple[str, ...] = ()  # optional further comparisons, such as spasticity
    emergency_instructions: str = ""
    emergency_phone: str = ""


def survey_of(protocol: Protocol) -> Survey:
    return Survey.model_validate(protocol.design.get("survey", {}))
