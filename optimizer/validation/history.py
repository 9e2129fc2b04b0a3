"""Validation sessions with their frozen predictions and answers, as of a data cut-off."""

from dataclasses import dataclass
from itertools import pairwise

from clinic import audit
from clinic.models import Participant
from devices.models import Setting
from optimizer.models.validation import (
    Prediction,
    ValidationProgram,
    ValidationSession,
    ValidationTurn,
)
from surveys.models import Comparison

TOP = 4  # Zhao et al. also score the comparisons that involve one of the model's best four
TOSS_UP = 1e-9


@dataclass(frozen=True)
class Tested:
    number: int
    setting: Setting
    score: float  # 0 for the model's worst used setting, 1 for its best
    rank: int  # 1 for the best of the session


@dataclass(frozen=True)
class Trial:
    """`a` was tried straight after `b`."""

    turn: ValidationTurn
    a: Tested
    b: Tested
    chance: float  # the frozen probability that a is preferred
    answer: str  # a Comparison.Answer

    @property
    def correct(self) -> bool | None:
        """None where the participant, or the model, preferred neither."""
        if self.answer not in ("a", "b") or abs(self.chance - 0.5) < TOSS_UP:
            return None
        return (self.chance > 0.5) == (self.answer == "a")

    @property
    def involves_top(self) -> bool:
        return min(self.a.rank, self.b.rank) <= TOP


@dataclass(frozen=True)
class Validation:
    session: ValidationSession
    prediction: Prediction
    programs: list[Tested]  # the best first
    trials: list[Trial]

    def tally(self, top: bool = False) -> tuple[int, int]:
        """How many were predicted correctly, and of how many."""
        marks = [t.correct for t in self.trials if t.involves_top or not top]
        return marks.count(True), marks.count(True) + marks.count(False)


def validations_as_of(participant: Participant, cutoff: int) -> list[Validation]:
    """Those that have an answer, oldest first."""
    turns = list(audit.as_of(ValidationTurn, cutoff, participant).values())
    if not turns:
        return []
    sessions = audit.as_of(ValidationSession, cutoff, participant)
    comparisons = audit.as_of(Comparison, cutoff, participant)
    answers = {pk: comparison.answer for pk, comparison in comparisons.items()}
    found = (
        _validation(session, [turn for turn in turns if turn.session_id == pk], answers)
        for pk, session in sessions.items()
    )
    return [validation for validation in found if validation.trials]


def validation_now(session: ValidationSession) -> Validation:
    turns = list(session.turns.select_related("comparison"))
    answers = {turn.comparison.pk: turn.comparison.answer for turn in turns if turn.comparison}
    return _validation(session, turns, answers)


def _validation(
    session: ValidationSession, turns: list[ValidationTurn], answers: dict[int, str]
) -> Validation:
    # Predictions, and each number's setting, never change, so today's rows are the cut-off's.
    prediction = Prediction.objects.get(session=session.pk)
    programs = ValidationProgram.objects.filter(session=session.pk)
    settings = {p.number: p.setting for p in programs.select_related("setting__configuration")}
    ranked = sorted(zip(prediction.scores, prediction.numbers, strict=True), reverse=True)
    tested = {n: Tested(n, settings[n], score, rank) for rank, (score, n) in enumerate(ranked, 1)}
    trials = []
    for before, turn in pairwise(turns):
        if turn.comparison_id:
            a, b = (session.order[each.position] for each in (turn, before))
            chance = prediction.chances[prediction.numbers.index(a)][prediction.numbers.index(b)]
            trials.append(Trial(turn, tested[a], tested[b], chance, answers[turn.comparison_id]))
    return Validation(session, prediction, list(tested.values()), trials)
