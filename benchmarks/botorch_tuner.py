"""The baseline: BoTorch's own recipe for preferences, stock `PairwiseGP` with EUBO."""

import warnings
from functools import cached_property

import numpy as np
import torch
from botorch.acquisition.preference import AnalyticExpectedUtilityOfBestOption
from botorch.exceptions import ModelFittingError
from botorch.fit import fit_gpytorch_mll
from botorch.models.pairwise_gp import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from botorch.optim import optimize_acqf

from devices.ordering import hub_and_spoke
from devices.space import Array, Space
from optimizer.engine.interface import B_WON, Answers, Batch, Proposal

CANDIDATES, DRAWS = 600, 256
torch.set_num_threads(1)


class BoTorchTuner:
    """An `interface.Tuner` for numeric parameters and forced choices.

    A pair comes from `optimize_acqf`; one outside the limits is moved to the nearest allowed
    setting. A month's programs come from greedy qEUBO over candidates, ordered by hub-and-spoke.
    """

    def __init__(self, space: Space, seed: int) -> None:
        self.space, self.rng = space, np.random.default_rng(seed)
        self.answers = Answers.none(len(space.parameters))
        self.pool = space.candidates(4000, self.rng)
        torch.manual_seed(seed)

    def tell(self, answers: Answers) -> None:
        self.answers += answers
        self.__dict__.pop("model", None)

    def ask(self, batch: Batch) -> Proposal:
        if not len(self.answers):
            settings = self._some(batch.programs)
        else:
            settings = self._pair() if batch.turns == 2 else self._programs(batch)
        if batch.turns == 2:
            return Proposal(settings, [0, 1])
        ranks = -np.arange(len(settings))
        return Proposal(settings, hub_and_spoke(ranks, batch.turns, batch.hubs, self.rng))

    def best(self) -> Array:
        options = np.vstack([self.answers.settings, self._some(CANDIDATES)])
        return options[int(self.model.posterior(self._unit(options)).mean.argmax())]

    @cached_property
    def model(self) -> PairwiseGP:
        pairs = self.answers.pairs
        settings, rows = np.unique(pairs.reshape(-1, pairs.shape[-1]), axis=0, return_inverse=True)
        rows = rows.reshape(-1, 2)
        rows = np.where((self.answers.results == B_WON)[:, None], rows[:, ::-1], rows)
        with warnings.catch_warnings(action="ignore"):
            model = PairwiseGP(self._unit(settings), torch.from_numpy(rows))
            try:
                fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(model.likelihood, model))
            except ModelFittingError:
                model.eval()  # carry on with the starting hyperparameters
        return model

    def _pair(self) -> Array:
        d = len(self.space.parameters)
        bounds = torch.tensor([[0.0] * d, [1.0] * d], dtype=torch.float64)
        eubo = AnalyticExpectedUtilityOfBestOption(pref_model=self.model)
        with warnings.catch_warnings(action="ignore"):
            found, _ = optimize_acqf(eubo, bounds, q=2, num_restarts=3, raw_samples=256)
        pair = self.space.from_unit(found.numpy())
        for row in np.flatnonzero(~self.space.allows(pair)):
            pair[row] = self.pool[(self._unit(self.pool) - found[row]).norm(dim=1).argmin()]
        return pair if (pair[0] != pair[1]).any() else np.vstack([pair[0], self._some(1)])

    def _programs(self, batch: Batch) -> Array:
        tried = np.vstack([self.answers.settings, *batch.tried])
        options = np.unique(np.vstack([tried, self._some(CANDIDATES)]), axis=0)
        new = ~(options[:, None] == tried).all(-1).any(-1)
        with warnings.catch_warnings(action="ignore"):
            posterior = self.model.posterior(self._unit(options))
            draws = posterior.rsample(torch.Size([DRAWS]))[..., 0].detach().numpy()
        chosen: list[int] = []
        for _ in range(batch.programs):
            value = np.maximum(draws, draws[:, chosen].max(1, initial=-np.inf)[:, None]).mean(0)
            value[chosen] = -np.inf
            value[new & (new[chosen].sum() >= batch.new)] = -np.inf
            chosen.append(int(value.argmax()))
        return options[chosen][np.argsort(-draws[:, chosen].mean(0))]

    def _some(self, count: int) -> Array:
        return self.rng.permutation(self.pool)[:count]

    def _unit(self, settings: Array) -> torch.Tensor:
        return torch.from_numpy(self.space.to_unit(settings))
