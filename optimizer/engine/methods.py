"""The one place where a study's tuning method is turned into a tuner or a model.

The papers' methods are imported where they are used, as some need torch and the web process
must not load it.
"""

from collections.abc import Sequence
from typing import Any, Literal

from devices.space import Space
from optimizer.engine.interface import Answers, Model, Tuner
from optimizer.engine.peak import cohort
from optimizer.engine.peak import model as peak
from optimizer.engine.peak.cohort import Earlier
from optimizer.engine.peak.outlook import Outlook, outlook_of
from optimizer.engine.peak.search import Search, pool_of
from optimizer.engine.peak.tuner import LiveTuner, MonthlyTuner

Loop = Literal["monthly", "live"]

DEFAULT = "peak"
MONTHLY = {"peak": "Peak search", "s_ucb": "S-UCB (Zhao et al. 2021)"}
LIVE = {
    "peak": "Peak search",
    "rank_cma_es": "RankCMA-ES (Lee et al. 2023)",
    "cma_es": "(1+1)-CMA-ES",
}
BY_LOOP = {"monthly": MONTHLY, "live": LIVE}


def tuner(method: str, loop: str, space: Space, seed: int, prior: Any = None) -> Tuner:
    """`prior` is a `cohort_prior` for "peak" and a ranker for "rank_cma_es"; others take none."""
    if method not in BY_LOOP.get(loop, {}):
        raise ValueError(f"The {loop} loop has no tuning method named {method}.")
    if method == "peak":
        return (LiveTuner if loop == "live" else MonthlyTuner)(space, seed, prior)
    if method == "s_ucb":
        from optimizer.engine.sucb import SUCB

        return SUCB(space, seed)
    from optimizer.engine.cmaes import RankCMAES

    return RankCMAES(space, seed, prior if method == "rank_cma_es" else None)


def fit(
    method: str, space: Space, answers: Answers, seed: int, prior: Any = None, fold: bool = False
) -> Model:
    """The model that the method tunes with. The papers' methods get the probit GP.

    `fold` is for one of the hundreds of fits in a validation, whose sampling errors average out.
    """
    if method not in MONTHLY | LIVE:
        raise ValueError(f"There is no tuning method named {method}.")
    if method == "peak":
        particles = peak.FOLD_PARTICLES if fold else peak.QUICK_PARTICLES
        return peak.fit(space, answers, seed, prior, particles)
    from optimizer.engine import probit

    return probit.fit(space, answers, seed)


def cohort_prior(space: Space, earlier: Sequence[Earlier | Answers]) -> dict[str, Any] | None:
    """What "peak" learns from other participants, as JSON-able data; None if there are none."""
    people = [Earlier(person) if isinstance(person, Answers) else person for person in earlier]
    return cohort.learn(space, people)


def outlook(model: Model, space: Space, seed: int) -> Outlook | None:
    """ "Are we done?" within the limits of `space`; None for a model that cannot say."""
    if not isinstance(model, peak.PeakModel):
        return None
    return outlook_of(Search(model, space, pool_of(space, seed), [seed]))
