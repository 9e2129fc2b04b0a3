"""Which questionnaires a visit has, in which words, and which of them are open."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

from django.db.models import Q, QuerySet

from clinic.models import Participant, Protocol, Visit
from clinic.models.prepared import prepared
from surveys.models.questionnaires import Response, Wording
from surveys.questionnaires.design import questionnaires_of
from surveys.questionnaires.instruments import Instrument, Item, Score
from surveys.questionnaires.standard import STANDARD

ASKED_AT = (Visit.Kind.BASELINE, Visit.Kind.FOLLOW_UP)


@dataclass(frozen=True)
class Form:
    """A response, which is unsaved until its first answer, with its items."""

    response: Response

    @classmethod
    def blank(cls, visit: Visit, name: str, protocol: Protocol) -> "Form":
        participant = visit.participant
        loaded = participant.study.wordings.filter(questionnaire=name).order_by("-pk")
        usable = loaded.filter(Q(site=participant.site_id) | Q(site=None))
        wording = min(usable, key=lambda each: each.site_id is None, default=None)
        response = Response(participant=participant, visit=visit, questionnaire=name)
        response.protocol, response.wording = protocol, wording
        return cls(response)

    @property
    def name(self) -> str:
        return self.response.questionnaire

    @cached_property
    def instrument(self) -> Instrument:
        plain = questionnaires_of(self.response.protocol).known[self.name]
        return worded(plain, self.response.wording)

    @property
    def language(self) -> str:
        """Of its words, where that is known."""
        if self.response.wording:
            return self.response.wording.language
        return "en" if self.name in STANDARD else ""

    @property
    def next_item(self) -> int | None:
        answers = self.response.answers
        return next((number for number in self.instrument.numbered if number not in answers), None)

    @property
    def scores(self) -> list[Score]:
        return self.instrument.scores(self.response.answers) if self.response.finished else []

    @property
    def alerting(self) -> list[int]:
        return self.instrument.alerting(self.response.answers)

    @property
    def skipped_safety_items(self) -> list[int]:
        return self.instrument.skipped_safety_items(self.response.answers)

    def labelled_answers(self) -> list[tuple[int, Item, str]]:
        answers = self.response.answers
        return [
            (n, item, item.label(answers.get(n))) for n, item in self.instrument.numbered.items()
        ]


def worded(instrument: Instrument, wording: Wording | None) -> Instrument:
    """Only the words change: values, scoring and alerts stay the instrument's."""
    if wording is None or len(wording.items) != len(instrument.items):
        return instrument
    items = []
    for item, words in zip(instrument.items, wording.items, strict=True):
        loaded = Item.model_validate(words)
        if sorted(loaded.values) != sorted(item.values):
            return instrument
        items.append(item.model_copy(update={"text": loaded.text, "options": loaded.options}))
    instructions = wording.instructions or instrument.instructions
    return instrument.model_copy(update={"items": tuple(items), "instructions": instructions})


def forms_at(visit: Visit, protocol: Protocol | None = None) -> list[Form]:
    """Those that the protocol in force asks for, and any others that were begun."""
    protocol = protocol or visit.participant.study.protocol
    responses = visit.responses.select_related("protocol", "wording").order_by("pk")
    begun = {response.questionnaire: Form(response) for response in responses}
    takes_place = visit.state in (Visit.State.SCHEDULED, Visit.State.HELD)
    asked = questionnaires_of(protocol).asked if takes_place and visit.kind in ASKED_AT else ()
    forms = [begun.pop(n) if n in begun else Form.blank(visit, n, protocol) for n in asked]
    return [*forms, *begun.values()]


def open_visit(participant: Participant, protocol: Protocol | None = None) -> Visit | None:
    """The one visit whose questionnaires the participant can answer today: the nearest."""
    design, today = questionnaires_of(protocol or participant.study.protocol), participant.today()
    visits = _numbered_visits(participant)
    held = [visit for visit in visits if visit.held_on]
    later = visits[visits.index(held[-1]) + 1 :] if held else visits
    near = [v for v in held[-1:] if (today - v.day).days <= design.days_after]
    for kind in ASKED_AT:
        coming = next((v for v in later if v.kind == kind and v.is_scheduled), None)
        if coming and coming.day - timedelta(design.days_before) <= today:
            near.append(coming)
    askable = [v for v in near if v.kind in ASKED_AT and not (v.signed_off or v.locked_at)]
    return min(askable, key=lambda visit: abs(visit.day - today), default=None)


@prepared
def _numbered_visits(participant: Participant) -> QuerySet[Visit]:
    return Visit.objects.filter(participant=participant).exclude(number=None).order_by("number")


def due_forms(participant: Participant, protocol: Protocol | None = None) -> list[Form]:
    """What the participant has still to finish. Without its wording, only staff enter a form."""
    visit = open_visit(participant, protocol)
    forms = forms_at(visit, protocol) if visit else []
    return [form for form in forms if form.instrument.is_worded and not form.response.finished]
