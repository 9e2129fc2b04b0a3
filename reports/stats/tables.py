"""Check the tidy tables that analyses take."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from reports.stats.design import as_numbers, require_columns
from reports.stats.errors import DataError


def tidy(table: pd.DataFrame, labels: Sequence[str], numbers: Sequence[str]) -> pd.DataFrame:
    """A copy of these columns alone. Numbers may be missing; labels may not."""
    names = [*labels, *numbers]
    if isinstance(table, pd.DataFrame) and table.shape == (0, 0):
        table = pd.DataFrame(columns=names)  # as pandas makes it from a query with no rows
    require_columns(table, names)
    result = table[names].reset_index(drop=True).astype(dict.fromkeys(labels, object))
    for name in labels:
        if result[name].isna().any():
            raise DataError(f"Column {name!r} has an empty cell.")
    for name in numbers:
        result[name] = as_numbers(result[name])
        if np.isinf(result[name]).any():
            raise DataError(f"Column {name!r} has an infinite value.")
    return result


def require_binary(values: pd.Series) -> None:
    if not values.dropna().isin([0, 1]).all():
        raise DataError(f"Column {values.name!r} must hold 0 or 1.")


def require_proportions(values: pd.Series) -> None:
    if not values.dropna().between(0, 1).all():
        raise DataError(f"Column {values.name!r} must lie between 0 and 1.")


def require_one_row_each(table: pd.DataFrame, keys: Sequence[str]) -> None:
    """Repeated rows would pass for extra participants or trials, and shrink the p value."""
    if table.duplicated(list(keys)).any():
        raise DataError(f"The table must have one row per {' and '.join(keys)}.")


def number_or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
