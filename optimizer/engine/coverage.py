"""A first batch that covers the allowed settings."""

import numpy as np
from scipy.spatial.distance import cdist

from devices.space import Array

ROUNDS = 25


def cover(points: Array, count: int, covered: Array) -> list[int]:
    """Up to `count` distinct rows of `points` that, with `covered`, lie near all the others.

    These are k-means centres. Merely keeping them far apart would pick the corners, and so start
    a participant on the device's most extreme settings.
    """
    count = min(count, len(points))
    if count < 1:
        return []
    centres = covered if len(covered) else points.mean(0, keepdims=True)
    while len(centres) < len(covered) + count:
        centres = np.vstack([centres, points[cdist(points, centres).min(1).argmax()]])
    for _ in range(ROUNDS):
        nearest = cdist(points, centres).argmin(1)
        for i in np.unique(nearest[nearest >= len(covered)]):
            centres[i] = points[nearest == i].mean(0)
    rows: list[int] = []
    for distances in cdist(centres[len(covered) :], points):
        distances[rows] = np.inf
        rows.append(int(distances.argmin()))
    return rows
