"""Stock BoTorch, as the yardstick for the probit GP and for S-UCB. Answers must have no ties."""

import copy

import numpy as np
import torch
from botorch.fit import fit_gpytorch_mll
from botorch.models.pairwise_gp import PairwiseGP, PairwiseLaplaceMarginalLogLikelihood
from scipy.special import ndtr

from devices.space import Array, Space
from optimizer.engine.features import features
from optimizer.engine.interface import A_WON, B_WON, Answers
from optimizer.engine.probit import ProbitGP


class StockGP:
    """`PairwiseGP` as an `interface.Model`: fitted, or with the hyperparameters of `like`."""

    noise = 1.0

    def __init__(self, space: Space, answers: Answers, like: ProbitGP | None = None) -> None:
        self.space = space
        flat = answers.pairs.reshape(2 * len(answers), -1)
        settings, rows = np.unique(flat, axis=0, return_inverse=True)
        rows = rows.reshape(-1, 2)
        winner_first = np.where(answers.results[:, None] == A_WON, rows, rows[:, ::-1])
        kernel = copy.deepcopy(like.kernel) if like else None
        self.gp = PairwiseGP(self._points(settings), torch.tensor(winner_first), None, kernel)
        if not like:
            fit_gpytorch_mll(PairwiseLaplaceMarginalLogLikelihood(self.gp.likelihood, self.gp))

    def _points(self, settings: Array) -> torch.Tensor:
        return torch.tensor(features(self.space, settings))

    def _joint(self, settings: Array) -> tuple[Array, Array]:
        with torch.no_grad():
            normal = self.gp.posterior(self._points(settings)).distribution
            return normal.mean.numpy(), normal.covariance_matrix.numpy()

    def predict(self, settings: Array) -> tuple[Array, Array]:
        mean, covariance = self._joint(settings)
        return mean, np.sqrt(covariance.diagonal())

    def a_wins(self, pairs: Array) -> Array:
        # One joint posterior is far quicker in stock BoTorch than a batch of pairs.
        settings, rows = np.unique(pairs.reshape(2 * len(pairs), -1), axis=0, return_inverse=True)
        (mean, covariance), (a, b) = self._joint(settings), rows.reshape(-1, 2).T
        variance = covariance[a, a] + covariance[b, b] - 2 * covariance[a, b]
        return ndtr((mean[a] - mean[b]) / np.sqrt(2 + variance))


def literal_batch(model: ProbitGP, answers: Answers, candidates: Array, count: int) -> list[int]:
    """Figure 3 of Zhao et al., line by line: a new `PairwiseGP` for every candidate."""
    tested = answers.settings
    picked: list[int] = []
    for _ in range(count):
        current, known = StockGP(model.space, answers, model), answers.settings
        mean, sd = current.predict(known)
        incumbent, expected = np.argmax(mean + sd), current.predict(candidates)[0]
        imagined, sums = {}, {}
        for row in set(range(len(candidates))) - set(picked):
            result = A_WON if expected[row] > mean[incumbent] else B_WON
            imagined[row] = answers + Answers.of([[candidates[row], known[incumbent]]], [result])
            refitted = StockGP(model.space, imagined[row], model)
            sums[row] = np.sum(refitted.predict(np.vstack([tested, candidates[row]])))
        picked.append(max(sums, key=sums.__getitem__))
        answers = imagined[picked[-1]]
    return picked
