"""The batch sampling loop of Zhao et al. 2021 (their Figure 3).

For each place in the batch, the paper imagines every candidate compared with the incumbent, refits
the posterior, and takes the candidate with the highest sum of upper confidence bounds (S-UCB).
Here a rank-one update estimates that sum for all candidates, and only the best are refitted.
"""

import numpy as np

from devices.space import Array
from optimizer.engine.laplace import Laplace, probit_terms
from optimizer.engine.probit import ProbitGP, one_thread

SHORTLIST = 48
GAP_STEPS = 12  # of Newton's method, on one number


@one_thread
def pick_batch(model: ProbitGP, candidates: Array, count: int) -> list[int]:
    """`count` rows of `candidates`, in the order picked. The model needs at least one answer."""
    tested = len(model.settings)
    kernel, posterior = model.prior(model.settings, model.settings), model.posterior
    cross = model.prior(candidates, model.settings)
    picked: list[int] = []
    for _ in range(min(count, len(candidates))):
        incumbent = int(_upper_bounds(posterior).argmax())
        estimates = _estimate_sums(posterior, kernel, cross, incumbent, tested)
        shortlist = [row for row in np.argsort(-estimates).tolist() if row not in picked]
        sums = {}
        for row in shortlist[:SHORTLIST]:
            bounds = _upper_bounds(_imagine(posterior, _grown(kernel, cross[row]), incumbent))
            sums[row] = bounds[:tested].sum() + bounds[-1]
        best = max(sums, key=sums.__getitem__)
        picked.append(best)
        kernel = _grown(kernel, cross[best])
        posterior = _imagine(posterior, kernel, incumbent)
        cross = np.hstack([cross, model.prior(candidates, candidates[[best]])])
    return picked


def _upper_bounds(posterior: Laplace) -> Array:
    """The paper weighs mean and SD by one each."""
    return posterior.mode + np.sqrt(posterior.variances)


def _grown(kernel: Array, column: Array) -> Array:
    """The kernel with one more setting, which has the same prior variance as any other."""
    return np.vstack([np.column_stack([kernel, column]), np.append(column, kernel[0, 0])])


def _imagine(posterior: Laplace, kernel: Array, incumbent: int) -> Laplace:
    """The posterior once the kernel's last setting has met the incumbent, with the likelier end."""
    newcomer, expected = len(kernel) - 1, kernel[-1, :-1] @ posterior.pull
    duel = (newcomer, incumbent) if expected > posterior.mode[incumbent] else (incumbent, newcomer)
    return Laplace(kernel, posterior.duels.plus(*duel), start=np.append(posterior.mode, expected))


def _estimate_sums(
    posterior: Laplace, kernel: Array, cross: Array, incumbent: int, tested: int
) -> Array:
    """Each candidate's S-UCB, if the earlier answers kept their Gaussian approximation."""
    shrunk = cross @ posterior.shrinkage
    means = cross @ posterior.pull
    variances = kernel[0, 0] - (shrunk * cross).sum(1)
    with_known = cross - shrunk @ kernel
    incumbent_with_known = kernel[incumbent] - kernel[incumbent] @ posterior.shrinkage @ kernel

    # The gap is candidate less incumbent. Its covariance with known settings and the candidate:
    lead = means - posterior.mode[incumbent]
    gap_with_known = with_known - incumbent_with_known
    gap_with_own = variances - with_known[:, incumbent]
    gap_variance = np.maximum(gap_with_own - gap_with_known[:, incumbent], 0)

    margin = np.abs(lead)  # moves to its mode given the imagined answer
    for _ in range(GAP_STEPS):
        _, slope, bend, _ = probit_terms(margin)
        margin = margin + (np.abs(lead) + gap_variance * slope - margin) / (1 + gap_variance * bend)
    push, narrowing = np.where(lead > 0, slope, -slope), bend / (1 + bend * gap_variance)

    def bounds(mean: Array, variance: Array, with_gap: Array) -> Array:
        return mean + with_gap * push + np.sqrt(np.maximum(variance - with_gap**2 * narrowing, 0))

    known = bounds(posterior.mode[:, None], posterior.variances[:, None], gap_with_known.T)
    return known[:tested].sum(0) + bounds(means, variances, gap_with_own)
