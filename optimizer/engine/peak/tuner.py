"""The peak method's tuners."""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from devices.space import Array, Space
from optimizer.engine.interface import A_WON, B_WON, Answers, Batch, Proposal
from optimizer.engine.peak import model, questions
from optimizer.engine.peak.landscape import Family
from optimizer.engine.peak.likelihood import Likelihood
from optimizer.engine.peak.model import PARTICLES, PeakModel
from optimizer.engine.peak.outlook import Outlook, outlook_of
from optimizer.engine.peak.prior import Prior
from optimizer.engine.peak.sampler import Particles, advance
from optimizer.engine.peak.search import FINE, ROUGH, THOROUGH, Effort, Search, pool_of

REMEMBERED = 16  # clouds of particles, of about 3 MB each
# Moving the particles is slow, so it is done at every third answer. In between, a sample of them
# is drawn by weight. The time saved buys more particles, which choose better pairs.
MOVE_EVERY, CARRIED, SAMPLED = 3, 3584, 1664
WORKSPACE = 4 * 2**20  # bytes


class MonthlyTuner:
    """An `interface.Tuner` that fits all the answers afresh whenever there are new ones."""

    _asking = _advising = THOROUGH

    def __init__(self, space: Space, seed: int, cohort: Mapping[str, Any] | None = None) -> None:
        self.space, self.seed = space, seed
        self.prior = Prior(Family(space), cohort)
        self.answers = Answers.none(len(space.parameters))
        self._model: PeakModel | None = None
        self._searches: dict[Effort, Search] = {}

    def tell(self, answers: Answers) -> None:
        if len(answers):
            self.answers += answers
            self._model, self._searches = None, {}

    def ask(self, batch: Batch) -> Proposal:
        search = self._search(self._asking)
        return questions.propose(search, self.answers, batch, self.prior.cohort is not None)

    def best(self) -> Array:
        return self._search(self._advising).best.copy()

    def outlook(self) -> Outlook:
        return outlook_of(self._search(self._advising))

    @property
    def model(self) -> PeakModel:
        if self._model is None:
            self._model = self._fit()
        return self._model

    def _search(self, effort: Effort) -> Search:
        if effort not in self._searches:
            seed = [self.seed, len(self.answers)]
            self._searches[effort] = Search(self.model, self.space, self._pool, seed, effort)
        return self._searches[effort]

    @cached_property
    def _pool(self) -> Array:
        return pool_of(self.space, self.seed)

    def _fit(self) -> PeakModel:
        return model.posterior(self.prior, self.answers, self.seed, PARTICLES, model.CARE)


class LiveTuner(MonthlyTuner):
    """Carries its particles through a session, so that a step takes milliseconds.

    The particles follow from the seed, the prior and the answers, and the latest ones are kept for
    the whole process. So a request can build a tuner and tell it every answer at the cost of one.
    """

    _asking, _advising = ROUGH, FINE
    _recent: ClassVar[OrderedDict[bytes, tuple[Particles, PeakModel]]] = OrderedDict()
    _lock = threading.Lock()

    def anticipate(self, pair: Array) -> None:
        """Do the slow part of the next step now, for either choice. It changes no result."""
        for result in (A_WON, B_WON):
            self._carried(self.answers + Answers.of([pair], [result]))

    def _fit(self) -> PeakModel:
        carried, count = self._carried(self.answers), len(self.answers)
        if since := count % MOVE_EVERY:
            rng = np.random.default_rng([self.seed, count])
            return carried.after(self.answers[-since:], SAMPLED, rng)
        return carried

    def _carried(self, answers: Answers) -> PeakModel:
        """As the particles stood when they last moved."""
        keys = self._keys(answers)[::MOVE_EVERY]
        reached, particles, carried = self._latest(keys)
        for count in range(MOVE_EVERY * (reached + 1), len(answers) + 1, MOVE_EVERY):
            likelihood = Likelihood(self.prior.family, answers[:count])
            rng = np.random.default_rng([self.seed, count])
            particles = advance(particles, self.prior, likelihood, rng)
            carried = PeakModel.of(likelihood, particles, rng)
        with self._lock:
            self._recent[keys[-1]] = particles, carried
            self._recent.move_to_end(keys[-1])
            while len(self._recent) > REMEMBERED:
                self._recent.popitem(last=False)
        return carried

    def _keys(self, answers: Answers) -> list[bytes]:
        """A digest of all that the particles depend on, after 0, 1, 2... answers."""
        prior = self.prior
        digest = hashlib.blake2b(repr((self.seed, self.space.parameters)).encode())
        for part in (prior.weights, prior.means, prior.sds):
            digest.update(part.tobytes())
        keys = [digest.digest()]
        for row in np.column_stack([*answers.pairs.swapaxes(0, 1), answers.results, answers.days]):
            digest.update(row.tobytes())
            keys.append(digest.digest())
        return keys

    def _latest(self, keys: list[bytes]) -> tuple[int, Particles, PeakModel]:
        with self._lock:
            for count, key in reversed(list(enumerate(keys))):
                if key in self._recent:
                    return count, *self._recent[key]
        # Freeing one large array makes glibc keep that much (mallopt(3), M_MMAP_THRESHOLD). Else it
        # returns each step's arrays to the system, and fetching them again takes an eighth longer.
        np.empty(WORKSPACE, np.uint8)
        rng = np.random.default_rng([self.seed, 0])
        latent = self.prior.draw(CARRIED, rng)
        silent = Likelihood(self.prior.family, self.answers[:0])
        particles = Particles(latent, silent(latent))
        return 0, particles, PeakModel.of(silent, particles, rng)
