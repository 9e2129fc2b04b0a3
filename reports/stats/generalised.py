"""Binomial and log-link Gaussian mixed models, by Laplace's method or adaptive quadrature.

Laplace's method is quadrature with one node, so one likelihood serves both. It uses the observed
curvature at each group's mode, as glmmTMB does, and its gradient is exact.
"""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.optimize import least_squares
from scipy.special import expit, gammaln

from reports.stats.errors import EstimationError
from reports.stats.linear import NO_NOISE
from reports.stats.minimise import NOT_CONVERGED, NOT_IDENTIFIED, minimise
from reports.stats.problem import Problem, Solution

QUADRATURE_NODES = 25
MODE_STEPS = 60
# In standard errors: how far twice the nodes may move the estimates.
QUADRATURE_TOLERANCE = 0.05

# Given η as (rows, nodes): the log density, and its derivatives in η. The second and third have
# their signs changed: `weight` is minus the second, and `weight_slope` its derivative.
Density = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]]


def _binomial(successes: np.ndarray, trials: np.ndarray) -> Density:
    y, n = successes[:, None], trials[:, None]

    def density(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        p = expit(eta)
        weight = n * p * (1 - p)
        return y * eta - n * np.logaddexp(0, eta), y - n * p, weight, weight * (1 - 2 * p)

    return density


def _gaussian_log(values: np.ndarray, sigma: float) -> Density:
    """Without the constant, −log σ − ½ log 2π."""
    y = values[:, None] / sigma

    def density(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        mean = np.exp(eta) / sigma
        return (
            -((y - mean) ** 2) / 2,
            (y - mean) * mean,
            mean * (2 * mean - y),
            mean * (4 * mean - y),
        )

    return density


class _Likelihood:
    """The negative marginal log-likelihood of (β, θ), followed by log σ if Gaussian."""

    def __init__(self, problem: Problem, binomial: bool, nodes: int, unit: float) -> None:
        self.problem, self.binomial, self.unit = problem, binomial, unit
        self.nodes, weights = hermegauss(nodes)
        self.log_weights = np.log(weights / weights.sum()) + self.nodes**2 / 2
        self.modes = np.zeros((problem.group[-1] + 1, problem.z.shape[1]))
        p = problem.x.shape[1]
        self.beta, self.theta = slice(p), slice(p, p + len(problem.identity_theta))

    def __call__(self, point: np.ndarray) -> tuple[float, np.ndarray]:
        problem, group, by_group = self.problem, self.problem.group, self.problem.by_group
        if self.binomial:
            density, constant = _binomial(problem.y, problem.trials), 0.0
        else:
            density = _gaussian_log(problem.y, np.exp(point[-1]))
            constant = -len(group) * (point[-1] + np.log(2 * np.pi) / 2)
        fixed = problem.x @ point[self.beta]
        a = problem.z @ problem.factor(self.unit * point[self.theta])
        mode, curvature, score, weight, weight_slope = self._find_modes(density, fixed, a)

        # Several nodes are used only for a scalar effect, whose curvature is a number.
        offsets = (self.nodes / np.sqrt(curvature[:, 0, :1]))[:, :, None]
        u = mode[:, None, :] + offsets  # (groups, nodes, q)
        row_u = u[group]
        log_density, node_score, _, _ = density(fixed[:, None] + np.einsum("nq,nkq->nk", a, row_u))
        log_terms = by_group(log_density) - (u**2).sum(axis=2) / 2 + self.log_weights
        log_integral = np.logaddexp.reduce(log_terms, axis=1)
        log_det = 2 * np.log(np.diagonal(np.linalg.cholesky(curvature), axis1=1, axis2=2)).sum()
        value = constant + log_integral.sum() - log_det / 2

        # The gradient has a direct part, and parts through the mode and the curvature, which
        # place the nodes. `pull` is the adjoint of the equation that defines the mode.
        posterior = np.exp(log_terms - log_integral[:, None])
        node_slope = posterior[:, :, None] * (by_group(node_score[:, :, None] * a[:, None]) - u)
        by_log_det = (-(1 + (node_slope * offsets).sum(axis=(1, 2))) / 2)[group]
        inverse = np.linalg.inv(curvature)
        spread = np.einsum("nqr,nr->nq", inverse[group], a)
        leverage = (spread * a).sum(axis=1)
        by_eta = by_log_det * weight_slope * leverage
        by_mode = by_group(by_eta[:, None] * a) + node_slope.sum(axis=1)
        pull = np.einsum("gqr,gr->gq", inverse, by_mode)
        indirect = by_eta - weight * (a * pull[group]).sum(axis=1)
        direct = posterior[group] * node_score
        by_a = (
            np.einsum("nk,nkq->nq", direct, row_u)
            + indirect[:, None] * mode[group]
            + score[:, None] * pull[group]
            + (2 * by_log_det * weight)[:, None] * spread
        )
        gradient = [
            problem.x.T @ (direct.sum(axis=1) + indirect),
            self.unit * (problem.z.T @ by_a)[problem.free],
        ]
        if not self.binomial:
            # The density and all its derivatives are proportional to σ⁻².
            by_scale = (posterior[group] * log_density).sum() + (pull * mode).sum()
            by_scale += by_log_det @ (weight * leverage)
            gradient.append(np.array([-2 * by_scale - len(group)]))
        return -value, -np.concatenate(gradient)

    def _find_modes(
        self, density: Density, fixed: np.ndarray, a: np.ndarray
    ) -> tuple[np.ndarray, ...]:
        """Newton's method in all groups at once: modes, curvatures, and the rows' derivatives."""
        group, by_group = self.problem.group, self.problem.by_group
        outer, identity = a[:, :, None] * a[:, None, :], np.eye(a.shape[1])

        def at(u: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
            eta = fixed + (a * u[group]).sum(axis=1)
            log_density, *derivatives = (part[:, 0] for part in density(eta[:, None]))
            return by_group(log_density) - (u**2).sum(axis=1) / 2, derivatives

        # The last modes are a good start, unless a wild trial step left them far away.
        warm = at(self.modes)[0] > at(np.zeros_like(self.modes))[0]
        u, settled = self.modes * warm[:, None], False
        height, derivatives = at(u)
        for _ in range(MODE_STEPS):
            score, weight, weight_slope = derivatives
            curvature = identity + by_group(weight[:, None, None] * outer)
            if settled:
                self.modes = u
                return u, curvature, score, weight, weight_slope
            if not np.isfinite(curvature).all():
                break
            # Far below its mode the log-link density is convex, and Newton would go downhill.
            if (convex := np.linalg.eigvalsh(curvature)[:, 0] < 0.01).any():
                curvature[convex] = identity + by_group(abs(weight)[:, None, None] * outer)[convex]
            slope = by_group(score[:, None] * a) - u
            step = np.linalg.solve(curvature, slope[:, :, None])[:, :, 0]
            settled = bool(np.abs(step).max() < 1e-7)  # the error after this step is its square
            for _ in range(30):
                new_height, derivatives = at(u + step)
                worse = ~(new_height >= height - 1e-9 * (1 + np.abs(height)))
                if not worse.any():
                    break
                step[worse] /= 2
            u, height = u + step, new_height
        raise np.linalg.LinAlgError("no mode")


def fit_log_curve(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """β and the root mean square residual of y ≈ exp(xβ). y may hold zeros and negatives."""
    if not (level := y.mean()) > 0:
        raise EstimationError("A log link needs a response that is positive on average.")
    flat = np.linalg.lstsq(x, np.full(len(y), np.log(level)), rcond=None)[0]
    with np.errstate(over="ignore"):
        result = least_squares(
            lambda beta: (np.exp(x @ beta) - y) / level,
            flat,
            jac=lambda beta: np.exp(x @ beta)[:, None] * x / level,
            method="lm",
            ftol=1e-14,
        )
    if not result.success:
        raise EstimationError(NOT_CONVERGED)
    if (noise := np.sqrt(np.mean(result.fun**2))) < 1e-8:
        raise EstimationError(NO_NOISE)
    return result.x, level * noise


def fit_generalised(problem: Problem, binomial: bool, quadrature: bool) -> Solution:
    if binomial:
        y, n = problem.y, problem.trials
        beta = problem.x.T @ np.log((y + 0.5) / (n - y + 0.5)) / len(y)
        unit, log_sigma = 1.0, []
        constant = (gammaln(n + 1) - gammaln(y + 1) - gammaln(n - y + 1)).sum()
    else:
        beta, sigma = fit_log_curve(problem.x, problem.y)
        # θ is measured against the noise on the log scale.
        unit, log_sigma = sigma / np.sqrt(np.mean(problem.y**2)), [np.log(sigma)]
        constant = 0.0
    likelihood = _Likelihood(problem, binomial, QUADRATURE_NODES if quadrature else 1, unit)
    minimum = minimise(likelihood, [np.r_[beta, 0.6 * problem.identity_theta, log_sigma]])
    theta = minimum.point[likelihood.theta]
    singular = problem.is_singular(theta)
    # At a singular fit some entries of θ are redundant, but the coefficients never may be.
    if minimum.flat.size and (not singular or np.abs(minimum.flat[likelihood.beta]).max() > 1e-3):
        raise EstimationError(NOT_IDENTIFIED)
    if quadrature:
        _, gradient = _Likelihood(problem, binomial, 2 * QUADRATURE_NODES, unit)(minimum.point)
        if np.linalg.norm(gradient @ minimum.root) > QUADRATURE_TOLERANCE:
            raise EstimationError(
                "Participants differ too widely for the model's likelihood to be computed "
                "accurately. This happens when most are at the end of the scale."
            )
    likelihood(minimum.point)  # leaves the modes at the estimate
    root = problem.x_basis @ minimum.root[likelihood.beta]
    return Solution(
        beta=problem.x_basis @ minimum.point[likelihood.beta],
        covariance=root @ root.T,
        random_covariance=problem.random_covariance(theta, unit),
        modes=likelihood.modes @ (problem.z_basis @ problem.factor(unit * theta)).T,
        sigma=np.nan if binomial else np.exp(minimum.point[-1]),
        llf=constant - minimum.value,
        singular=singular,
    )
