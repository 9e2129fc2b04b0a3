"""Which settings a validation session tries, and in what order. No Django."""

import random
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.optimize import linear_sum_assignment

from devices.space import Array


def spanning(scores: Array, count: int) -> list[int]:
    """The rows nearest to even steps from the lowest score to the highest, both included."""
    targets = np.linspace(scores.min(), scores.max(), count)
    return linear_sum_assignment((targets[:, None] - scores) ** 2)[1].tolist()


def two_rounds(numbers: Sequence[int], rng: random.Random) -> list[int]:
    """Each number twice, in two different orders, with as few pairs met twice as can be found."""
    first = rng.sample(numbers, len(numbers))
    seconds = (rng.sample(numbers, len(numbers)) for _ in range(500))
    orders = (first + second for second in seconds if second != first and second[0] != first[-1])
    return max(orders, key=lambda order: len({frozenset(pair) for pair in pairwise(order)}))
