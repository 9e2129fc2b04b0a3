"""What earlier participants teach about the next one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from devices.space import Array, Space
from optimizer.engine.interface import Answers
from optimizer.engine.peak.landscape import CENTRE_SD, SHARED_WIDTH_SPREAD, WIDTH_SPREAD, Family
from optimizer.engine.peak.model import posterior
from optimizer.engine.peak.prior import Cohort, Prior

PARTICLES, CARE = 300, 4
REPEAT_SD = 0.15  # of a preferred setting about the true favourite, until repeats say otherwise
# The next participant is like one of the cohort, typical of it, though perhaps not in one
# parameter, or else a stranger to it.
STRANGERS = 1.5  # the odds of that are this to the number in the cohort
ALIKE = 0.1  # of the others
UNUSUAL = 0.25  # the chance that any one trait owes nothing to the cohort; it counts as ten people
UNUSUAL_SD = 0.85  # of such a trait, which puts 19 in 20 favourites within the range
KINSHIP = 0.4  # variance between two people who are alike, as a share of that in the cohort
MEANS = np.linspace(-3, 3, 61)
SPREADS = np.geomspace(0.1, 1.2, 16)  # between people, as shares of the spread with no cohort
USUAL_SPREAD = 0.4


@dataclass(frozen=True)
class Earlier:
    """Someone who has finished: their tuning answers, and any settings that they settled on."""

    answers: Answers
    preferred: Sequence[Array] | Array = ()


def learn(space: Space, earlier: Sequence[Earlier]) -> dict[str, Any] | None:
    """A cohort prior as JSON-able data, or None where there is nobody to learn from."""
    earlier = [person for person in earlier if len(person.answers) or len(person.preferred)]
    if not earlier:
        return None
    family = Family(space)
    repeat_sd = _repeat_sd(family, earlier)
    evidence = [_evidence(family, person, repeat_sd, seed) for seed, person in enumerate(earlier)]
    values, variances = np.moveaxis(np.array(evidence), 1, 0)
    mean, typical, between, unusual = _population(values, variances)

    favourites = [slice(i, i + 1) for i in range(len(family.numeric))]
    first = family.rows["choice"].start
    favourites += [slice(first + group.start, first + group.stop) for group in family.groups]
    stranger = STRANGERS / (STRANGERS + len(earlier))
    alike = ALIKE * (1 - stranger)
    share = 1 - stranger - alike
    parts = [(stranger, np.zeros(family.traits), np.ones(family.traits))]
    # The cohort's surest claims get their exception first, as being wrong there costs most.
    for rows in sorted(favourites, key=lambda rows: typical[rows].mean()):
        rate = (10 * UNUSUAL + unusual[:, rows].mean(1).sum()) / (10 + len(earlier))
        rate *= 1 - 1 / len(favourites)  # with one parameter, the stranger is that exception
        centre, sd = mean.copy(), typical.copy()
        centre[rows], sd[rows] = 0, UNUSUAL_SD
        parts.append((share * rate, centre, sd))
        share *= 1 - rate
    parts.append((share, mean, typical))
    for value, variance, apart in zip(values, variances, unusual, strict=True):
        usual, spread = (1 - apart) * mean, (1 - apart) * between + apart
        trust = spread / (spread + variance)
        sd = np.sqrt(trust * variance + KINSHIP * typical**2)
        parts.append((alike / len(earlier), usual + trust * (value - usual), sd))
    weights, means, sds = (
        np.array(column).round(6).tolist() for column in zip(*parts, strict=True)
    )
    return Cohort(
        parameters=space.parameters,
        participants=len(earlier),
        weights=weights,
        means=means,
        sds=sds,
    ).model_dump(mode="json")


def _preferred(family: Family, person: Earlier) -> tuple[Array, Array]:
    points = family.points(np.reshape(person.preferred, (-1, len(family.space.parameters))))
    return points.numbers, points.choices


def _repeat_sd(family: Family, earlier: Sequence[Earlier]) -> float:
    """Pooled over people and parameters, with REPEAT_SD counting as four observations."""
    squares, count = 4 * REPEAT_SD**2, 4
    for person in earlier:
        numbers, _ = _preferred(family, person)
        if len(numbers):
            squares += float(((numbers - numbers.mean(0)) ** 2).sum())
            count += numbers[1:].size
    return float((squares / count) ** 0.5)


def _evidence(family: Family, person: Earlier, repeat_sd: float, seed: int) -> tuple[Array, Array]:
    """One person's traits as a normal measurement: the posterior with the prior divided out."""
    prior = Prior(family)
    numbers, choices = _preferred(family, person)
    if len(numbers):
        means, sds = np.zeros(family.traits), np.ones(family.traits)
        precision = 1 + len(numbers) * (CENTRE_SD / repeat_sd) ** 2
        means[family.rows["centre"]] = numbers.mean(0) / CENTRE_SD * (1 - 1 / precision)
        sds[family.rows["centre"]] = precision**-0.5
        # The highest of a few standard normal scores is about 1, give or take 0.7.
        means[family.rows["choice"]] = 1.3 * choices.mean(0) - 0.3
        sds[family.rows["choice"]] = 0.7
        own = Cohort(
            parameters=family.space.parameters,
            participants=1,
            weights=[1],
            means=[means.tolist()],
            sds=[sds.tolist()],
        )
        prior = Prior(family, own.model_dump())
    model = posterior(prior, person.answers, seed, PARTICLES, CARE)
    traits = model.latent[: family.traits].astype(float)
    # Answers show each width whole, and hardly how much of it all parameters share.
    widths, shared = family.rows["width"], family.rows["shared_width"]
    before = np.ones(family.traits)
    before[widths] += (SHARED_WIDTH_SPREAD / WIDTH_SPREAD) ** 2
    traits[widths] += SHARED_WIDTH_SPREAD / WIDTH_SPREAD * traits[shared]
    traits[shared] = 0
    # Quantiles, as a few particles put the main peak wherever this person never looked.
    low, middle, high = np.quantile(traits, [0.16, 0.5, 0.84], axis=1)
    variance = np.clip(((high - low) / 2) ** 2, 1e-4, 0.9 * before)
    taught = 1 - variance / before
    return middle / taught, variance / taught


def _population(values: Array, variances: Array) -> tuple[Array, Array, Array, Array]:
    """A hierarchical model of each trait, with outliers, summed over a grid of means and spreads.

    Returns the cohort's mean, the SD of a typical newcomer about it, the variance between people,
    and for each person the chance that the trait is an outlier.
    """
    means, spreads = (grid.ravel() for grid in np.meshgrid(MEANS, SPREADS))
    usual = (1 - UNUSUAL) * _bell(
        values - means[:, None, None], variances + spreads[:, None, None] ** 2
    )
    unusual = UNUSUAL * _bell(values, variances + UNUSUAL_SD**2) + 1e-300
    belief = -0.5 * (means**2 / 0.7 + (np.log(spreads / USUAL_SPREAD) / 0.6) ** 2)
    weights = softmax(np.log(usual + unusual).sum(1) + belief[:, None], axis=0)  # (grid, traits)
    mean, between = means @ weights, spreads**2 @ weights
    typical = np.sqrt(between + means**2 @ weights - mean**2)
    return mean, typical, between, (weights[:, None] * unusual / (usual + unusual)).sum(0)


def _bell(gaps: Array, variances: Array) -> Array:
    return np.exp(-0.5 * gaps**2 / variances) / np.sqrt(variances)
