"""Minimise a negative log-likelihood, and confirm from its curvature that this is a minimum."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from reports.stats.errors import EstimationError

Objective = Callable[[np.ndarray], tuple[float, np.ndarray]]  # value and gradient

NOT_CONVERGED = "The model did not converge, so it gives no estimates."
NOT_IDENTIFIED = "These data do not determine all of the model's parameters."

# Parameters are of order one, so this curvature means a standard error of 100.
FLAT = 1e-4
TOLERANCE = 1e-6
NEWTON_STEPS = 30


@dataclass(frozen=True)
class Minimum:
    point: np.ndarray
    value: float
    root: np.ndarray  # root @ root.T inverts the Hessian, leaving out the flat directions
    flat: np.ndarray  # columns: directions in which the likelihood does not change


def minimise(objective: Objective, starts: Iterable[np.ndarray]) -> Minimum:
    """Descend by BFGS from each start, then finish the best by Newton's method."""
    objective = _total(objective)
    options = {"gtol": 1e-5, "maxiter": 300}
    runs = [minimize(objective, at, jac=True, method="BFGS", options=options) for at in starts]
    point = min(runs, key=lambda run: run.fun).x
    for _ in range(NEWTON_STEPS):
        value, gradient = objective(point)
        hessian = derivative(lambda at: objective(at)[1], point)
        if not np.isfinite(value) or not np.isfinite(hessian).all():
            break
        scale = np.maximum(np.abs(point), 1)
        curvature, axes = np.linalg.eigh((hessian + hessian.T) / 2 * np.outer(scale, scale))
        slopes = axes.T @ (gradient * scale)
        step = -slopes / np.maximum(np.abs(curvature), FLAT)
        directions, curved = axes * scale[:, None], curvature > FLAT
        gain = -slopes @ step
        if curvature[0] < -FLAT:
            step[0] = np.copysign(0.3, -slopes[0])  # leave a saddle, such as a zero variance
        elif np.abs(step[curved]).max(initial=gain) < TOLERANCE:
            root = directions[:, curved] / np.sqrt(curvature[curved])
            return Minimum(point, value, root, axes[:, ~curved])
        point = _descend(objective, point, value, directions @ step)
    raise EstimationError(NOT_CONVERGED)


def derivative(function: Callable[[np.ndarray], np.ndarray], point: np.ndarray) -> np.ndarray:
    """Central differences; the first axis runs over the parameters."""
    steps = np.diag(1e-5 * np.maximum(np.abs(point), 1))
    return np.array([(function(point + h) - function(point - h)) / (2 * h.sum()) for h in steps])


def _descend(objective: Objective, point: np.ndarray, value: float, step: np.ndarray) -> np.ndarray:
    rounding = 1e-10 * (1 + abs(value))
    for halvings in range(25):
        if objective(candidate := point + step / 2**halvings)[0] <= value + rounding:
            return candidate
    raise EstimationError(NOT_CONVERGED)


def _total(objective: Objective) -> Objective:
    """The objective, but infinite wherever a wild trial step makes it overflow."""

    def guarded(point: np.ndarray) -> tuple[float, np.ndarray]:
        try:
            value, gradient = objective(point)
            if np.isfinite(value) and np.isfinite(gradient).all():
                return value, gradient
        except np.linalg.LinAlgError:
            pass
        return np.inf, np.full(len(point), np.nan)

    return guarded
