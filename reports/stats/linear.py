"""The linear mixed model, by REML or maximum likelihood.

A group's rows have covariance σ²V, with V = I + ZΛΛᵀZᵀ. Woodbury's identity reduces all the
work to q × q matrices, so one evaluation costs the same however many rows a group has.
"""

from dataclasses import dataclass

import numpy as np

from reports.stats.errors import EstimationError
from reports.stats.minimise import NOT_IDENTIFIED, derivative, minimise
from reports.stats.problem import Problem, Solution

NO_NOISE = "The model fits the data exactly, which leaves no variation to judge it against."


@dataclass(frozen=True)
class _Evaluation:
    value: float  # the negative log-likelihood
    gradient: np.ndarray  # in θ
    beta: np.ndarray
    covariance: np.ndarray
    sigma: float
    modes: np.ndarray


class _Likelihood:
    def __init__(self, problem: Problem, y: np.ndarray, reml: bool) -> None:
        self.problem, self.reml = problem, reml
        self.df = len(y) - reml * problem.x.shape[1]
        z, xy = problem.z, np.column_stack([problem.x, y])
        self.zz = problem.by_group(z[:, :, None] * z[:, None, :])
        self.zxy = problem.by_group(z[:, :, None] * xy[:, None, :])
        self.xyxy = xy.T @ xy

    def at(self, theta: np.ndarray) -> _Evaluation:
        """β and σ take their best values for this θ."""
        factor = self.problem.factor(theta)
        precision = np.eye(len(factor)) + factor.T @ self.zz @ factor
        shrink = factor @ np.linalg.inv(precision) @ factor.T
        shrunk = shrink @ self.zxy
        cross = self.xyxy - np.einsum("gqi,gqj->ij", self.zxy, shrunk)  # [X y]ᵀV⁻¹[X y]
        unscaled = np.linalg.inv(cross[:-1, :-1])
        beta = unscaled @ cross[:-1, -1]
        to_residual = np.append(-beta, 1)
        variance = cross[-1] @ to_residual / self.df

        z_cross = self.zxy - self.zz @ shrunk  # ZᵀV⁻¹[X y]
        z_residual, z_x = z_cross @ to_residual, z_cross[:, :, :-1]
        deviance = np.linalg.slogdet(precision)[1].sum()
        deviance += self.df * (1 + np.log(2 * np.pi * variance))
        slope = (self.zz - self.zz @ shrink @ self.zz).sum(axis=0)  # of the deviance in ΛΛᵀ
        slope -= z_residual.T @ z_residual / variance
        if self.reml:
            deviance -= np.linalg.slogdet(unscaled)[1]
            slope -= np.einsum("gqi,gri->qr", z_x @ unscaled, z_x)
        return _Evaluation(
            value=deviance / 2,
            gradient=(slope @ factor)[self.problem.free],
            beta=beta,
            covariance=variance * unscaled,
            sigma=np.sqrt(variance),
            modes=shrunk @ to_residual,
        )

    def profile(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        evaluation = self.at(theta)
        return evaluation.value, evaluation.gradient


def fit_linear(problem: Problem, reml: bool) -> Solution:
    # Fitting the standardised least-squares residuals avoids cancellation in the sums of squares.
    least_squares = problem.x.T @ problem.y / len(problem.y)
    residuals = problem.y - problem.x @ least_squares
    unit = float(np.sqrt(np.mean(residuals**2)))
    if unit <= 1e-12 * np.abs(problem.y).max():
        raise EstimationError(NO_NOISE)
    likelihood = _Likelihood(problem, residuals / unit, reml)
    if not likelihood.at(1e5 * problem.identity_theta).sigma > 1e-4:
        raise EstimationError(NO_NOISE)

    # Small unbalanced samples can have a second optimum near zero.
    minimum = minimise(likelihood.profile, [size * problem.identity_theta for size in (1.5, 0.2)])
    theta, best = minimum.point, likelihood.at(minimum.point)
    singular = problem.is_singular(theta)
    if minimum.flat.size and not singular:
        raise EstimationError(NOT_IDENTIFIED)

    # With σ profiled out, θ's uncertainty acts through the profile, and σ's is independent of
    # it: log σ² has variance 2 / df. This equals lmerTest's calculation in (θ, σ).
    through_theta = derivative(lambda at: likelihood.at(at).covariance, theta)
    shifts = [
        *np.tensordot(minimum.root.T, through_theta, axes=1),
        best.covariance * np.sqrt(2 / likelihood.df),
    ]
    basis = unit * problem.x_basis
    jacobian = likelihood.df * np.log(unit) - reml * np.linalg.slogdet(problem.x_basis)[1]
    return Solution(
        beta=problem.x_basis @ least_squares + basis @ best.beta,
        covariance=basis @ best.covariance @ basis.T,
        random_covariance=problem.random_covariance(theta, unit * best.sigma),
        modes=unit * best.modes @ problem.z_basis.T,
        sigma=unit * best.sigma,
        llf=-best.value - jacobian,
        singular=singular,
        covariance_shifts=basis @ np.array(shifts) @ basis.T,
    )
