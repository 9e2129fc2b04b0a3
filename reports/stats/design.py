"""Turn a formula and a table into model matrices, with R's coding and column names."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from reports.stats.errors import DataError
from reports.stats.formula import FUNCTIONS, OPERATORS, Formula, Term, term_name
from reports.stats.syntax import Node

_NUMBERS = ("integer", "floating", "mixed-integer-float", "decimal", "empty")
_LABELS = ("string", "categorical", "boolean")


@dataclass(frozen=True)
class Coding:
    """A list of terms with the factor levels seen in fitting, so that new rows code alike."""

    terms: tuple[Term, ...]
    levels: dict[Node, list[Any]]

    @classmethod
    def learn(cls, terms: tuple[Term, ...], data: pd.DataFrame) -> "Coding":
        levels = {
            variable: levels_of(data[variable.columns[0]])
            for term in terms
            for variable in term
            if variable.is_call("factor")
            or (variable.kind == "name" and infer_dtype(data[variable.text]) in _LABELS)
        }
        return cls(terms, levels)

    @property
    def columns(self) -> list[str]:
        names = (name for term in self.terms for variable in term for name in variable.columns)
        return list(dict.fromkeys(names))

    def matrix(self, data: pd.DataFrame) -> pd.DataFrame:
        parts = self.by_term(data).values()
        return pd.DataFrame({name: column for part in parts for name, column in part})

    def by_term(self, data: pd.DataFrame) -> dict[Term, list[tuple[str, np.ndarray]]]:
        require_columns(data, self.columns)
        coded = {}
        # Without an intercept, the first factor stands in for it and keeps all of its levels.
        has_constant = () in self.terms
        for position, term in enumerate(self.terms):
            columns = [("", np.ones(len(data)))]
            for variable in term:
                rest = set(term) - {variable}
                covered = any(rest <= set(earlier) for earlier in self.terms[:position])
                parts = self._code(variable, data, drop_baseline=covered and has_constant)
                has_constant |= variable in self.levels
                columns = [
                    (f"{name}:{label}" if name else label, column * values)
                    for label, values in parts
                    for name, column in columns
                ]
            coded[term] = [(name or term_name(()), column) for name, column in columns]
        names = [name for columns in coded.values() for name, _ in columns]
        if len(set(names)) < len(names):
            raise DataError("Two coefficients would have the same name. Rename a column.")
        return coded

    def _code(
        self, variable: Node, data: pd.DataFrame, drop_baseline: bool
    ) -> list[tuple[str, np.ndarray]]:
        if variable not in self.levels:
            return [(str(variable), evaluate(variable, data))]
        levels, values = self.levels[variable], data[variable.columns[0]]
        codes = pd.Index(levels, dtype=object).get_indexer(values.astype(object))
        if (codes < 0).any():
            raise DataError(f"{variable} has a level that the model has not seen.")
        indicators = [
            (f"{variable}{level_name(level)}", (codes == code).astype(float))
            for code, level in enumerate(levels)
        ]
        # A lone level is kept, so that the check of rank finds it and names it.
        return indicators[1:] if drop_baseline and len(levels) > 1 else indicators


@dataclass(frozen=True)
class Design:
    """The complete rows of a table as arrays: n rows, p fixed and q random columns."""

    formula: Formula
    data: pd.DataFrame
    coding: Coding
    response: np.ndarray  # (n,) values, or counts of successes
    trials: np.ndarray  # (n,) binomial denominators, otherwise ones
    fixed: pd.DataFrame  # (n, p)
    random: tuple[pd.DataFrame, ...]  # blocks, (n, q) in all
    group: np.ndarray  # (n,) positions in group_names
    group_names: pd.Index

    @classmethod
    def build(cls, formula: Formula, data: pd.DataFrame) -> "Design":
        require_columns(data, formula.columns)
        data = data[list(formula.columns)].dropna()
        if data.empty:
            raise DataError("There are no complete rows to fit.")
        response, *failures = (evaluate(part, data) for part in formula.response)
        coding = Coding.learn(formula.fixed, data)
        group, group_names = pd.factorize(data[formula.group].astype(object))
        return cls(
            formula=formula,
            data=data,
            coding=coding,
            response=response,
            trials=response + failures[0] if failures else np.ones(len(data)),
            fixed=coding.matrix(data),
            random=tuple(Coding.learn(block, data).matrix(data) for block in formula.random),
            group=group,
            group_names=group_names,
        )

    @property
    def random_names(self) -> list[str]:
        return [name for block in self.random for name in block.columns]

    @property
    def random_matrix(self) -> np.ndarray:
        return np.hstack(self.random)

    @cached_property
    def between_within_df(self) -> np.ndarray:
        """Degrees of freedom of each coefficient, by counting what replicates it.

        A column that, within every group, is a multiple of a random effect's column is
        replicated by groups: they have one df each, less one per such column. Otherwise it is
        replicated by observations. The intercept always counts as between groups.
        """
        fixed, members = self.fixed.to_numpy(), np.unique(self.group[self.trials > 0])
        within = max(self.trials.sum() - len(members) - fixed.shape[1] + 1, 1.0)
        df = np.full(fixed.shape[1], within)
        for z in [np.ones(len(fixed)), *self.random_matrix.T]:
            squares = np.maximum(np.bincount(self.group, z * z), np.finfo(float).tiny)
            slopes = np.array([np.bincount(self.group, z * x) / squares for x in fixed.T]).T
            left = np.linalg.norm(fixed - z[:, None] * slopes[self.group], axis=0)
            between = left <= 1e-9 * np.linalg.norm(fixed, axis=0)
            df[between] = len(members) - between.sum()
        return df


def require_columns(data: pd.DataFrame, names: Iterable[str]) -> None:
    if not isinstance(data, pd.DataFrame):
        raise DataError("The data must be a pandas DataFrame.")
    for name in names:
        if (count := list(data.columns).count(name)) != 1:
            raise DataError(f"The table has {'more than one' if count else 'no'} column {name!r}.")


def levels_of(values: pd.Series) -> list[Any]:
    """The levels present: in a categorical's own order, or else alphabetically as in R."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        return list(values.cat.remove_unused_categories().cat.categories)
    if infer_dtype(values) == "string":
        return sorted(values.unique(), key=lambda level: (level.casefold(), level.swapcase()))
    try:
        return sorted(values.unique().tolist())
    except TypeError:
        raise DataError(f"Column {values.name!r} mixes text and numbers.") from None


def level_name(level: Any) -> str:
    if isinstance(level, bool):
        return str(level).upper()
    return f"{level:.15g}" if isinstance(level, float) else str(level)


def as_numbers(values: pd.Series) -> np.ndarray:
    """The column as floats, with NaN where it is empty."""
    present = values.dropna()
    if not present.empty and infer_dtype(present) not in (*_NUMBERS, "boolean"):
        raise DataError(f"Column {values.name!r} must hold numbers.")
    return values.to_numpy(dtype=float, na_value=np.nan)


def evaluate(expression: Node, data: pd.DataFrame) -> np.ndarray:
    with np.errstate(all="ignore"):
        values = _calculate(expression, data)
    if not np.isfinite(values).all():
        raise DataError(f"{expression} is infinite or undefined in some rows.")
    return values


def _calculate(node: Node, data: pd.DataFrame) -> np.ndarray:
    if node.kind == "name":
        return as_numbers(data[node.text])
    if node.kind == "number":
        return np.full(len(data), float(node.text))
    args = [_calculate(arg, data) for arg in node.args]
    if node.kind == "call":
        return FUNCTIONS[node.text](*args)
    if node.kind == "brackets":
        return args[0]
    return OPERATORS[node.text](*args) if len(args) == 2 else -args[0]
