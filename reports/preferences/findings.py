"""What the answers show about each participant. A figure that cannot be estimated is None."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import partial
from typing import cast

import numpy as np

from devices.space import Array, NothingAllowedError
from optimizer.engine import methods, validation
from optimizer.engine.interface import TIE, Answers, FittedTuner, Model
from optimizer.engine.peak.outlook import Outlook
from reports.participant_data import ParticipantData
from reports.writing.wording import ALPHA
from reports.writing.writer import Progress

log = logging.getLogger(__name__)


class Status(StrEnum):
    PREFERENCE = "preference"
    CANNOT_TELL = "cannot_tell_apart"
    TOO_FEW = "too_few_answers"
    NO_ANSWERS = "no_answers"
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    participant: ParticipantData
    status: Status
    model: Model | None = None
    setting: Array | None = None  # the best estimate; a finding only with Status.PREFERENCE
    outlook: Outlook | None = None
    p_value: float | None = None
    accuracy: validation.CrossValidation | None = None
    signal_to_noise: float | None = None

    @property
    def code(self) -> str:
        return self.participant.code

    @property
    def best(self) -> dict[str, float | str] | None:
        return None if self.setting is None else self.participant.space.decode(self.setting)

    @property
    def has_optimum(self) -> bool:
        return self.status == Status.PREFERENCE and self.setting is not None

    @property
    def comparisons(self) -> int:
        return len(self.participant.answers)

    @property
    def ties(self) -> int:
        return int(np.sum(self.participant.answers.results == TIE))

    @property
    def decided(self) -> int:
        return int(validation.is_decided(self.participant.answers).sum())

    @property
    def settings(self) -> int:
        return len(self.participant.answers.settings) if self.comparisons else 0

    def scores(self, settings: Array) -> Array:
        """Zhao et al.'s preference score: 0 at the worst tested setting and 1 at the best."""
        model = cast(Model, self.model)
        tested = model.predict(self.participant.answers.settings)[0]
        return np.clip((model.predict(settings)[0] - tested.min()) / (np.ptp(tested) or 1), 0, 1)


@dataclass(frozen=True)
class Analysis:
    """One way of examining participants, and what it found."""

    method: str
    seed: int
    # A file does not say which values the device can take, so its best is one that was tried.
    tested_only: bool = False
    findings: Sequence[Finding] = ()

    def of(self, participants: Sequence[ParticipantData], progress: Progress) -> "Analysis":
        if len({participant.code for participant in participants}) < len(participants):
            raise ValueError("Two participants have the same code.")
        findings = []
        for done, participant in enumerate(participants):
            step = f"Analysing participant {done + 1} of {len(participants)}"
            progress(0.5 * done / len(participants), step)
            findings.append(self.examine(participant))
        return replace(self, findings=findings)

    def with_status(self, *statuses: Status) -> list[Finding]:
        return [finding for finding in self.findings if finding.status in statuses]

    @property
    def accuracies(self) -> list[float]:
        return [finding.accuracy.accuracy for finding in self.findings if finding.accuracy]

    def fitter(self, participant: ParticipantData, fold: bool = True) -> validation.Fit:
        """With no prior from other participants, whose results would then not be independent."""
        return partial(methods.fit, self.method, participant.space, seed=self.seed, fold=fold)

    def examine(self, participant: ParticipantData, quick: bool = False) -> Finding:
        """`quick` gives the model, the test and the best tested setting, and validates nothing."""
        if not len(participant.answers):
            return Finding(participant, Status.NO_ANSWERS)
        try:
            finding = self._fit(participant, quick or self.tested_only)
            return finding if quick or finding.p_value is None else self._validate(finding)
        except Exception:  # whatever went wrong, the other participants still get their results
            log.exception("The analysis of a participant failed.")
            return Finding(participant, Status.FAILED)

    def _fit(self, participant: ParticipantData, tested_only: bool) -> Finding:
        space, answers = participant.space, participant.answers
        if not (decided := validation.is_decided(answers).sum()):
            all_ties = np.sum(answers.results == TIE) >= validation.FEWEST_DECIDED
            return Finding(participant, Status.CANNOT_TELL if all_ties else Status.TOO_FEW)
        recommended: tuple[Model, Array | None, Outlook | None] | None
        recommended = None if tested_only else self._recommended(participant)
        if recommended is None:
            model = self.fitter(participant, fold=False)(answers)
            recommended = model, _best_tested(participant, model), None
        model = recommended[0]
        _require_finite(model.predict(answers.settings)[0] / model.noise)
        if decided < validation.FEWEST_DECIDED:
            return Finding(participant, Status.TOO_FEW, *recommended)
        p_value = validation.tells_apart(space, answers, self.seed)
        status = Status.PREFERENCE if p_value <= ALPHA else Status.CANNOT_TELL
        return replace(Finding(participant, status, *recommended), p_value=p_value)

    def _recommended(self, person: ParticipantData) -> tuple[Model, Array, Outlook | None] | None:
        """As at a visit. None where the limits leave nothing to recommend."""
        try:
            tuner = cast(
                FittedTuner, methods.tuner(self.method, "monthly", person.space, self.seed)
            )
            tuner.tell(person.answers)
            outlook = methods.outlook(tuner.model, person.space, self.seed)
            best = person.space.encode(outlook.recommended) if outlook else tuner.best()
        except NothingAllowedError:
            return None
        return tuner.model, best, outlook

    def _validate(self, finding: Finding) -> Finding:
        answers, model = finding.participant.answers, cast(Model, finding.model)
        accuracy = validation.cross_validate(self.fitter(finding.participant), answers, self.seed)
        _require_finite(accuracy.log_loss if accuracy else 0)
        # With no answer against the fit, less noise always fits better: only the prior bounds it.
        decided: Answers = answers[validation.is_decided(answers)]
        noisy = np.any((model.a_wins(decided.pairs) - 0.5) * decided.results < 0)
        ratio = validation.signal_to_noise(model, answers.settings) if noisy else None
        return replace(finding, accuracy=accuracy, signal_to_noise=ratio)


def _best_tested(participant: ParticipantData, model: Model) -> Array | None:
    """The best of the settings that were compared and that no limit has since ruled out."""
    space, settings = participant.space, participant.answers.settings
    mean = model.predict(settings)[0]
    allowed = np.ones(len(settings), bool)
    for limit in space.limits:
        allowed &= limit.allows(space, settings)
    return settings[allowed][mean[allowed].argmax()] if allowed.any() else None


def _require_finite(values: Array | float) -> None:
    if not np.isfinite(values).all():
        raise FloatingPointError("The model predicts values that are not numbers.")
