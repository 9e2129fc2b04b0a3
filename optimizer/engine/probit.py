"""The preference model of Zhao et al. 2021: a Gaussian process with probit comparisons.

It is BoTorch's `PairwiseGP`, with the same GPyTorch kernel, priors and evidence, but with a faster
Laplace step (see `laplace`). It imports torch, so only workers import it.
"""

import math
from dataclasses import dataclass

import numpy as np
import torch
from gpytorch.constraints import Positive
from gpytorch.kernels import RBFKernel, ScaleKernel
from gpytorch.priors import GammaPrior
from scipy.optimize import minimize
from scipy.special import ndtr
from threadpoolctl import ThreadpoolController

from devices.space import Array, Space
from optimizer.engine.features import features
from optimizer.engine.interface import A_WON, B_WON, Answers
from optimizer.engine.laplace import GAP_NOISE, Duels, Laplace

# Both as in PairwiseGP. Lengths are shares of a parameter's range; the noise variance is 1.
LENGTH_PRIOR = GammaPrior(*torch.tensor([2.4, 2.7], dtype=torch.float64))
VARIANCE_BOUNDS = (0.01, 100.0)
LENGTH_BOUNDS = (0.01, 20.0)

# The matrices are small: more threads only fight each other and the other workers.
torch.set_num_threads(1)
one_thread = ThreadpoolController().wrap(limits=1, user_api="blas")


@dataclass(frozen=True)
class ProbitGP:
    """A fitted model. Preference is measured in SDs of the noise."""

    space: Space
    kernel: ScaleKernel
    settings: Array  # (n, d): those compared, as `posterior` numbers them
    posterior: Laplace
    noise: float = 1.0

    @property
    def variance(self) -> float:
        """The prior variance of the preference for any setting."""
        return self.kernel.outputscale.item()

    def prior(self, these: Array, those: Array) -> Array:
        """The prior covariance between (..., n, d) and (..., k, d) settings: (..., n, k)."""
        return _covariance(self.kernel, features(self.space, these), features(self.space, those))

    def predict(self, settings: Array) -> tuple[Array, Array]:
        cross = self.prior(settings, self.settings)
        return self._moments(cross, self.variance)

    def a_wins(self, pairs: Array) -> Array:
        a, b = pairs[:, 0], pairs[:, 1]
        cross = self.prior(a, self.settings) - self.prior(b, self.settings)
        between = self.prior(a[:, None], b[:, None])[:, 0, 0]
        gap, sd = self._moments(cross, 2 * (self.variance - between))
        return ndtr(gap / np.hypot(sd, GAP_NOISE))

    def _moments(self, cross: Array, prior_variance: Array | float) -> tuple[Array, Array]:
        explained = (cross @ self.posterior.shrinkage * cross).sum(-1)
        return cross @ self.posterior.pull, np.sqrt(np.maximum(prior_variance - explained, 0))


def fit(space: Space, answers: Answers, seed: int = 0) -> ProbitGP:
    """Fit hyperparameters and posterior. Nothing is random: `seed` is for a common signature."""
    settings, duels = _duels(answers.pairs.reshape(-1, 2, len(space.parameters)), answers.results)
    points = features(space, settings)
    kernel = _kernel(points.shape[1])
    return ProbitGP(space, kernel, settings, _maximise_evidence(kernel, points, duels))


def _duels(pairs: Array, results: Array) -> tuple[Array, Duels]:
    """A tie is half a win each way. A setting against itself says nothing about preference."""
    if not np.isfinite(pairs).all():
        raise ValueError("A compared setting has a value that is not a number.")
    differ = (pairs[:, 0] != pairs[:, 1]).any(-1)
    pairs, results = pairs[differ], results[differ]
    settings, rows = np.unique(pairs.reshape(-1, pairs.shape[-1]), axis=0, return_inverse=True)
    rows = rows.reshape(-1, 2)
    a, b = results != B_WON, results != A_WON
    weights = np.where(a & b, 0.5, 1.0)
    winners, losers = np.concatenate([rows[a], rows[b, ::-1]]).T
    return settings, Duels(winners, losers, np.append(weights[a], weights[b]), len(settings))


def _kernel(dimensions: int) -> ScaleKernel:
    """Its raw parameters are logarithms, in which the search needs few steps."""
    by_log = Positive(transform=torch.exp, inv_transform=torch.log)
    shape = RBFKernel(ard_num_dims=dimensions, lengthscale_constraint=by_log)
    kernel = ScaleKernel(shape, outputscale_constraint=by_log).double()
    shape.raw_lengthscale.data.fill_(LENGTH_PRIOR.mode.log())
    return kernel


def _covariance(kernel: ScaleKernel, these: Array, those: Array) -> Array:
    if not these.size or not those.size:
        return np.zeros((*these.shape[:-1], those.shape[-2]))
    with torch.no_grad():
        return kernel.forward(torch.from_numpy(these), torch.from_numpy(those)).numpy()


@one_thread
def _maximise_evidence(kernel: ScaleKernel, points: Array, duels: Duels) -> Laplace:
    """Move the kernel's parameters to their most probable values; return the posterior there."""
    raw = [kernel.raw_outputscale, kernel.base_kernel.raw_lengthscale]
    x, mode = torch.from_numpy(points), None

    def assign(logs: Array) -> None:
        torch.nn.utils.vector_to_parameters(torch.tensor(logs), raw)

    def loss(logs: Array) -> tuple[float, Array]:
        nonlocal mode
        assign(logs)
        covariance = kernel.forward(x, x)
        posterior = Laplace(covariance.detach().numpy(), duels, start=mode)
        mode = posterior.mode
        log_prior = LENGTH_PRIOR.log_prob(kernel.base_kernel.lengthscale).sum()
        outer = [torch.from_numpy(posterior.evidence_gradient()), None]
        slopes = torch.autograd.grad([covariance, log_prior], raw, outer)
        return -posterior.log_evidence - log_prior.item(), -np.append(*(s.numpy() for s in slopes))

    if duels.size:
        start = np.append(*(parameter.detach().numpy() for parameter in raw))
        bounds = np.log([VARIANCE_BOUNDS, *[LENGTH_BOUNDS] * points.shape[1]])
        # Stop once a 10% change of any parameter would gain under 0.005 in log probability.
        options = {"gtol": 0.005 / math.log(1.1), "maxiter": 100}
        with torch.enable_grad():
            found = minimize(
                loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options
            )
        assign(found.x)
    return Laplace(_covariance(kernel, points, points), duels, start=mode)
