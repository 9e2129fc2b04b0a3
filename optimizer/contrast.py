"""Preference against the average tested setting, which is what a map shows. No Django or torch."""

from typing import Any, Protocol, runtime_checkable

import numpy as np

from devices.space import Array
from optimizer.engine.interface import Model
from optimizer.engine.peak.model import PeakModel


@runtime_checkable
class _GaussianProcess(Protocol):
    """What is used of `probit.ProbitGP`, whose module would load torch."""

    settings: Array
    posterior: Any
    variance: float

    def prior(self, these: Array, those: Array) -> Array: ...


def against_average(model: Model, settings: Array, tested: Array) -> tuple[Array, Array]:
    """Mean and SD of each setting's preference less the average of `tested`, in noise SDs.

    Comparisons say nothing about the overall level of preference. That doubt is most of a model's
    own SD, and would make a well-tested setting look as uncertain as an untried one. A difference
    is free of it, but needs covariances: a model that gives none keeps its own SD.
    """
    mean, sd = model.predict(settings)
    if isinstance(model, _GaussianProcess):
        cross = model.prior(settings, model.settings) - model.prior(tested, model.settings).mean(0)
        shared = 2 * model.prior(settings, tested).mean(1) - model.prior(tested, tested).mean()
        explained = (cross @ model.posterior.shrinkage * cross).sum(1)
        sd = np.sqrt(np.maximum(model.variance - shared - explained, 0))
    elif isinstance(model, PeakModel):
        sd = (model.draws(settings) - model.draws(tested).mean(0)).std(1)
    return (mean - model.predict(tested)[0].mean()) / model.noise, sd / model.noise
