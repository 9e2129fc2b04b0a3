"""The monthly tuner of Zhao et al. 2021: a probit GP, an S-UCB batch, a hub-and-spoke calendar."""

from collections.abc import Sequence

import numpy as np

from devices.ordering import hub_and_spoke
from devices.space import DECIMALS, Array, NothingAllowedError, Space
from optimizer.engine.coverage import cover
from optimizer.engine.features import features
from optimizer.engine.interface import Answers, Batch, Proposal
from optimizer.engine.lookahead import pick_batch
from optimizer.engine.probit import ProbitGP, fit

POOL = 2000  # candidates; a smaller space is searched in full
NEARBY, NEARBY_SD = 500, 0.1  # more candidates around the leader; the SD is a share of each range

PINNED = "Pinned by the clinician."
START = "Spreads the first programs over the allowed range."
REPEATED = "Used before, but not yet compared."
PROVEN = "Proven: among the best of those used so far."
PROMISING = "New: predicted to beat everything used so far."
UNCERTAIN = "New: still uncertain, and could turn out the best."
INFORMATIVE = "New: probably not the best, but comparing it tests the leading settings."


class SUCB:
    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.seed = space, seed
        self.answers = Answers.none(len(space.parameters))
        self._model: ProbitGP | None = None

    @property
    def model(self) -> ProbitGP:
        """Fitted to every answer told, once."""
        if self._model is None:
            self._model = fit(self.space, self.answers)
        return self._model

    def tell(self, answers: Answers) -> None:
        if len(answers):
            self.answers, self._model = self.answers + answers, None

    def best(self) -> Array:
        options = np.vstack([self._allowed(self.answers.settings), self._candidates()])
        if not len(self.model.settings):
            points = features(self.space, options)
            return options[cover(points, 1, points[:0])[0]]
        return options[self.model.predict(options)[0].argmax()]

    def ask(self, batch: Batch) -> Proposal:
        size = min(batch.programs, batch.turns)
        pinned = self._distinct(batch.pinned)
        if size < max(2, len(pinned)):
            raise ValueError("A batch needs room for two programs, and for all that are pinned.")
        if not self.space.allows(pinned).all():
            raise NothingAllowedError("A pinned setting is outside the limits.")
        tried = self._distinct([*self.answers.settings, *batch.tried])
        proven = self._allowed(_without(tried, pinned))
        proven = proven[np.argsort(-self.model.predict(proven)[0], kind="stable")]
        untried = _without(self._candidates(), np.vstack([tried, pinned]))

        room, informed = size - len(pinned), bool(len(self.model.settings))
        # One place stays with a known setting, for the new ones to be measured against.
        wanted = min(batch.new, size - 1 if informed else size) - len(_without(pinned, tried))
        count = min(max(wanted, room - len(proven), 0), room)
        if informed:
            new = untried[pick_batch(self.model, untried, count)]
        else:
            covered = features(self.space, np.vstack([tried, pinned]))
            new = untried[cover(features(self.space, untried), count, covered)]
        proven = proven[: room - len(new)]

        settings = np.vstack([pinned, proven, new])
        if len(settings) < 2:
            raise NothingAllowedError("The limits leave fewer than two settings to compare.")
        reasons = [PINNED] * len(pinned)
        reasons += [PROVEN if known else REPEATED for known in _among(proven, self.model.settings)]
        reasons += self._reasons(new) if informed else [START] * len(new)
        scores = self.model.predict(settings)[0].tolist()
        # Before any answer no program leads, so all are hubs and share the days equally.
        hubs = batch.hubs if informed else len(settings)
        order = hub_and_spoke(scores, batch.turns, hubs, self._rng(1))
        return Proposal(settings, order, reasons, scores)

    def _reasons(self, new: Array) -> list[str]:
        leader = self.model.posterior.mode.max()
        return [
            PROMISING if mean > leader else UNCERTAIN if mean + sd > leader else INFORMATIVE
            for mean, sd in zip(*self.model.predict(new), strict=True)
        ]

    def _candidates(self) -> Array:
        rng = self._rng(0)
        pool = self.space.candidates(POOL, rng)
        if len(pool) < POOL or not len(self.model.settings):
            return pool
        # A random sample is coarse in many dimensions, so look more closely where it matters.
        leader = self.space.to_unit(self.model.settings[self.model.posterior.mode.argmax()])
        nearby = self.space.from_unit(rng.normal(leader, NEARBY_SD, (NEARBY, len(leader))))
        return self._distinct([*pool, *self._allowed(nearby)])

    def _rng(self, purpose: int) -> np.random.Generator:
        """A stream that depends only on seed and answers, so that asking twice changes nothing."""
        return np.random.default_rng([self.seed, len(self.answers), purpose])

    def _allowed(self, settings: Array) -> Array:
        return settings[self.space.allows(settings)]

    def _distinct(self, settings: Sequence[Array]) -> Array:
        rows = np.asarray(settings, float).reshape(-1, len(self.space.parameters))
        return np.unique(rows.round(DECIMALS), axis=0)


def _among(settings: Array, others: Array) -> Array:
    known = set(map(tuple, others.round(DECIMALS).tolist()))
    return np.array([tuple(row) in known for row in settings.round(DECIMALS).tolist()], bool)


def _without(settings: Array, others: Array) -> Array:
    return settings[~_among(settings, others)]
