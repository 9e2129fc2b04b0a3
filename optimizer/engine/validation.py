"""How well a model predicts answers that it has not seen, and whether there is anything to find."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist

from devices.space import Array, Space
from optimizer.engine.features import features
from optimizer.engine.interface import A_WON, TIE, Answers, Model

Fit = Callable[[Answers], Model]

FEWEST_DECIDED = 10  # below this, one answer moves the accuracy by more than ten points
TOSS_UP = 1e-9  # a probability this close to a half predicts neither side
LEAST_PROBABILITY = 1e-12  # keeps the log loss finite

DAY_SHARES = (0.0, 0.5, 1.0)  # of the noise variance, shared by comparisons of the same use
LENGTHS = (0.1, 0.25, 0.5)  # of the preferences looked for, as shares of each range


@dataclass(frozen=True)
class CrossValidation:
    accuracy: float  # share of decided answers that were predicted, averaged over repeats
    sd: float  # of the accuracy between repeats: the luck of the split, not a standard error
    log_loss: float  # in nats for each answer; guessing scores 0.693
    decided: int  # how many answers were scored
    probabilities: Array  # (repeats, m): held-out probability that a wins; NaN where not scored


def cross_validate(
    fit: Fit, answers: Answers, seed: int, repeats: int = 10, folds: int = 5
) -> CrossValidation | None:
    """Zhao et al.'s random folds, refitting everything in each. None with too few answers."""
    if repeats < 1 or folds < 2:
        raise ValueError("Cross-validation needs at least one repeat and two folds.")
    scored = np.flatnonzero(is_decided(answers))
    if len(scored) < max(FEWEST_DECIDED, folds):
        return None
    rng = np.random.default_rng(seed)
    probabilities = np.full((repeats, len(answers)), np.nan)
    for repeat in probabilities:
        for held_out in np.array_split(rng.permutation(scored), folds):
            training = np.delete(np.arange(len(answers)), held_out)
            repeat[held_out] = fit(answers[training]).a_wins(answers.pairs[held_out])
    return _score(probabilities, answers, scored)


def month_ahead(fit: Fit, answers: Answers, periods: ArrayLike) -> CrossValidation | None:
    """Predict each period from the earlier ones, so that no later answer or shared day leaks in.

    `periods` has a sortable label for each answer, such as its visit's number. There is one pass,
    so `sd` is zero. An answer that shares a day with an earlier period is not scored. None with too
    few answers after the first period.
    """
    labels = np.asarray(periods)
    if labels.shape != answers.results.shape:
        raise ValueError("Each answer needs a period.")
    ranks = np.unique(labels, return_inverse=True)[1]
    unseen = ranks > 0
    for rank in np.unique(ranks):
        own = ranks == rank
        unseen[own] &= ~np.isin(answers.days[own], answers.days[ranks < rank]).any(1)
    scored = np.flatnonzero(is_decided(answers) & unseen)
    if len(scored) < FEWEST_DECIDED:
        return None
    probabilities = np.full((1, len(answers)), np.nan)
    for rank in np.unique(ranks[scored]):
        held_out = scored[ranks[scored] == rank]
        probabilities[0, held_out] = fit(answers[ranks < rank]).a_wins(answers.pairs[held_out])
    return _score(probabilities, answers, scored)


def is_decided(answers: Answers) -> Array:
    """Which answers prefer one of two different settings."""
    differ = answers.pairs[:, 0] != answers.pairs[:, 1] if len(answers) else np.empty((0, 1))
    return (answers.results != TIE) & differ.any(-1)


def _score(probabilities: Array, answers: Answers, scored: Array) -> CrossValidation:
    for_a = probabilities[:, scored]
    for_winner = np.where(answers.results[scored] == A_WON, for_a, 1 - for_a)
    accuracies = np.where(np.abs(for_winner - 0.5) < TOSS_UP, 0.5, for_winner > 0.5).mean(1)
    return CrossValidation(
        accuracy=float(accuracies.mean()),
        sd=float(accuracies.std(ddof=1)) if len(accuracies) > 1 else 0.0,
        log_loss=float(-np.log(np.maximum(for_winner, LEAST_PROBABILITY)).mean()),
        decided=len(scored),
        probabilities=probabilities,
    )


def signal_to_noise(model: Model, settings: Array) -> float:
    """The range of the fitted preference over `settings`, divided by the noise (Zhao et al.)."""
    return float(np.ptp(model.predict(settings)[0]) / model.noise) if len(settings) else 0.0


def tells_apart(space: Space, answers: Answers, seed: int = 0, draws: int = 1999) -> float:
    """The p value of "this participant likes all these settings equally". It fits no model.

    The statistic measures how far wins pile up on the same and on nearby settings. It is set
    against answers to the same pairs from someone who feels only noise. A good day favours its
    setting in every comparison that includes it, by an unknown amount, so the largest p value over
    DAY_SHARES is returned.
    """
    decided = is_decided(answers)
    if not decided.any():
        return 1.0
    uses = _uses(answers)[decided]
    answers = answers[decided]
    pile_up = _pile_up(space, answers.pairs)
    observed = pile_up(answers.results[:, None])[0]
    rng = np.random.default_rng(seed)
    moods = rng.standard_normal((uses.max() + 1, draws))
    shared = (moods[uses[:, 0]] - moods[uses[:, 1]]) / np.sqrt(2)
    own = rng.standard_normal(shared.shape)
    as_extreme = max(
        np.sum(pile_up(np.sign(share**0.5 * shared + (1 - share) ** 0.5 * own)) >= observed - 1e-9)
        for share in DAY_SHARES
    )
    return float((as_extreme + 1) / (draws + 1))


def _pile_up(space: Space, pairs: Array) -> Callable[[Array], Array]:
    """For (m, k) results, sᵀ(K⁻¹ + W)⁻¹s, where s is each setting's wins less its losses.

    To second order, that grows with the Bayes factor of a probit Gaussian process against noise.
    """
    settings, rows = np.unique(pairs.reshape(-1, pairs.shape[-1]), axis=0, return_inverse=True)
    m = len(pairs)
    net_wins = csr_array((np.tile([1.0, -1.0], m), (rows.ravel(), np.arange(m).repeat(2))))
    points = features(space, settings)
    distances = cdist(points, points, "sqeuclidean") / len(space.parameters)
    kernel = np.mean([np.exp(-distances / length**2) for length in LENGTHS], axis=0)
    information = (net_wins @ net_wins.T).toarray() / np.pi  # of the probit, at a toss-up
    weights = np.linalg.solve(np.eye(len(settings)) + kernel @ information, kernel)

    def statistic(results: Array) -> Array:
        wins = net_wins @ results
        return (wins * (weights @ wins)).sum(0)

    return statistic


def _uses(answers: Answers) -> Array:
    """(m, 2): the same number wherever comparisons rest on one and the same use of a setting.

    Without two distinct days to go by, a setting that carries over from the comparison before is
    taken to be one use, as in a chain of "today against yesterday".
    """
    uses = np.arange(2 * len(answers)).reshape(-1, 2)
    first_seen: dict[tuple[float, ...], int] = {}
    for row, (pair, days) in enumerate(zip(answers.pairs, answers.days, strict=True)):
        for side, setting in enumerate(pair):
            if np.isfinite(days).all() and days[0] != days[1]:
                uses[row, side] = first_seen.setdefault((days[side], *setting), uses[row, side])
            elif row:
                same = (answers.pairs[row - 1] == setting).all(-1)
                began_there = uses[row - 1] // 2 == row - 1
                uses[row, side] = uses[row - 1, same & began_there].min(initial=uses[row, side])
    return uses
