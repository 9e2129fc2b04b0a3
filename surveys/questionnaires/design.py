"""The protocol's `questionnaires` section: which are asked at baseline and at each visit."""

from typing import Self

from pydantic import Field, model_validator

from clinic.design import Section
from clinic.models import Protocol
from surveys.questionnaires.instruments import Instrument
from surveys.questionnaires.standard import STANDARD


class Questionnaires(Section):
    asked: tuple[str, ...] = ()  # names, of standard questionnaires or of the study's own
    own: tuple[Instrument, ...] = Field(default=(), max_length=20)
    # Around a visit, participants can answer by themselves.
    days_before: int = Field(default=3, ge=0, le=14)
    days_after: int = Field(default=7, ge=0, le=14)
    crisis_contacts: str = Field(default="", max_length=2000)  # shown after an alerting answer

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [name.casefold() for name in (*STANDARD, *(each.name for each in self.own))]
        if len(set(names)) < len(names):
            raise ValueError("Another questionnaire has this name.")
        if unknown := set(self.asked) - self.known.keys():
            raise ValueError(f"There is no questionnaire named {min(unknown)}.")
        return self

    @property
    def known(self) -> dict[str, Instrument]:
        return STANDARD | {instrument.name: instrument for instrument in self.own}


def questionnaires_of(protocol: Protocol) -> Questionnaires:
    return Questionnaires.model_validate(protocol.design.get("questionnaires", {}))
