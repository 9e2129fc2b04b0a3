"""A design restated for the optimiser, and the solution in the design's own units.

In group g the linear predictor is Xβ + ZΛu, with u standard normal (Bates et al. 2015).
θ holds the free entries of the lower-triangular Λ. It is left unbounded, since the likelihood
depends on ΛΛᵀ alone; a variance of zero is then an ordinary stationary point.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

from reports.stats.design import Design
from reports.stats.errors import EstimationError

# A random effect this small beside the noise counts as zero.
SINGULAR = 1e-3


@dataclass(frozen=True)
class Solution:
    beta: np.ndarray  # (p,)
    covariance: np.ndarray  # (p, p)
    random_covariance: np.ndarray  # (q, q)
    modes: np.ndarray  # (groups, q), each group's most likely random effects
    sigma: float  # NaN for the binomial family
    llf: float
    singular: bool
    # (k, p, p): the change in `covariance` per standard error of each of k uncorrelated
    # variance parameters. Satterthwaite's df need it; linear models only.
    covariance_shifts: np.ndarray | None = None


class Problem:
    """Rows sorted by group, and columns made orthonormal so that units do not matter."""

    def __init__(self, design: Design) -> None:
        order = np.argsort(design.group, kind="stable")
        self.group = design.group[order]
        self.y = design.response[order]
        self.trials = design.trials[order]
        self.x_basis = _orthonormal_basis(design.fixed)
        self.z_basis = block_diag(*map(_orthonormal_basis, design.random))
        self.x = design.fixed.to_numpy()[order] @ self.x_basis
        self.z = design.random_matrix[order] @ self.z_basis
        self.free = np.nonzero(block_diag(*(np.tri(block.shape[1]) for block in design.random)))
        self.identity_theta = np.eye(self.z.shape[1])[self.free]
        self._starts = np.flatnonzero(np.diff(self.group, prepend=-1))

    def by_group(self, rows: np.ndarray) -> np.ndarray:
        return np.add.reduceat(rows, self._starts)

    def factor(self, theta: np.ndarray) -> np.ndarray:
        """Λ from θ."""
        factor = np.zeros_like(self.z_basis)
        factor[self.free] = theta
        return factor

    def is_singular(self, theta: np.ndarray) -> bool:
        return bool(np.linalg.svd(self.factor(theta), compute_uv=False)[-1] < SINGULAR)

    def random_covariance(self, theta: np.ndarray, unit: float) -> np.ndarray:
        factor = self.factor(theta)
        factor[np.linalg.norm(factor, axis=1) < SINGULAR] = 0
        root = unit * self.z_basis @ factor
        return root @ root.T


def _orthonormal_basis(matrix: pd.DataFrame) -> np.ndarray:
    """B such that the columns of matrix @ B are orthogonal, each with a mean square of one."""
    values = matrix.to_numpy()
    if len(values) < values.shape[1]:
        raise EstimationError("There are fewer observations than coefficients to estimate.")
    triangle = np.linalg.qr(values, mode="r")
    redundant = np.abs(np.diag(triangle)) <= 1e-9 * np.linalg.norm(values, axis=0)
    if redundant.any():
        raise EstimationError(
            f"The effect of {matrix.columns[redundant.argmax()]} cannot be estimated: it does "
            "not vary, or the other terms already determine it."
        )
    return np.linalg.inv(triangle) * np.sqrt(len(values))
