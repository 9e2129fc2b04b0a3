"""Normal random numbers from a table, since drawing them would cost as much as a likelihood."""

from functools import cache

import numpy as np

from devices.space import Array

TABLE = 2**17


def normals(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """(rows, columns) standard normals: each row is a run of the table from a random start."""
    rows, columns = shape
    return _runs(columns)[rng.integers(TABLE, size=rows)]


@cache
def _runs(length: int) -> Array:
    half = np.random.default_rng(0).standard_normal(TABLE // 2, np.float32)
    ring = np.resize(np.concatenate([half, -half]) / np.sqrt(np.mean(half**2)), TABLE + length)
    return np.lib.stride_tricks.sliding_window_view(ring, length)
