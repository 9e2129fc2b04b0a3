"""A participant's questionnaires and their scores, as of a data cut-off or as they are now."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from clinic import audit
from clinic.models import Participant, Protocol, Visit
from surveys.models.questionnaires import Response
from surveys.questionnaires.design import questionnaires_of
from surveys.questionnaires.instruments import Instrument, Score


@dataclass(frozen=True)
class Scored:
    visit: Visit
    response: Response
    instrument: Instrument  # without any licensed wording

    @property
    def scores(self) -> list[Score]:
        """A form that was never finished is scored as far as its rules for missing items allow."""
        return self.instrument.scores(self.response.answers)

    @property
    def alerting(self) -> list[int]:
        return self.instrument.alerting(self.response.answers)

    @property
    def skipped_safety_items(self) -> list[int]:
        """Also those that a form stopped short of."""
        unanswered = dict.fromkeys(self.instrument.numbered)
        return self.instrument.skipped_safety_items({**unanswered, **self.response.answers})


def questionnaires_as_of(participant: Participant, cutoff: int) -> list[Scored]:
    """In the order of their visits."""
    responses = audit.as_of(Response, cutoff, participant).values()
    return _scored(responses, audit.as_of(Visit, cutoff, participant))


def questionnaires_now(participant: Participant) -> list[Scored]:
    return _scored(participant.responses.all(), {v.pk: v for v in participant.visits.all()})


def _scored(responses: Iterable[Response], visits: Mapping[int, Visit]) -> list[Scored]:
    responses = list(responses)
    # Protocols never change, so today's rows are the cut-off's.
    protocols = Protocol.objects.in_bulk({response.protocol_id for response in responses})
    known = {pk: questionnaires_of(protocol).known for pk, protocol in protocols.items()}
    scored = [
        Scored(visits[r.visit_id], r, known[r.protocol_id][r.questionnaire]) for r in responses
    ]
    return sorted(scored, key=lambda s: (s.visit.day, s.visit.number or 0, s.response.pk))
