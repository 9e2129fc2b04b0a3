from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from reports.stats import DataError, FormulaError, fit_mixed
from reports.stats.design import Design
from reports.stats.formula import read_formula

rng = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {
        "y": rng.normal(5, 1, 60),
        "x": rng.uniform(1, 2, 60),
        "z": rng.normal(size=60),
        "f": rng.choice(["c", "B", "a"], 60),
        "h": rng.choice(["no", "yes"], 60),
        "flag": rng.random(60) < 0.5,
        "dose": rng.choice([10, 2], 60),
        "día 1": rng.normal(size=60),
        "g": np.repeat(list("pqrstu"), 10),
    }
)


def design(terms, table=TABLE):
    return Design.build(read_formula(f"y ~ {terms} + (1|g)"), table)


@pytest.mark.parametrize(
    ("terms", "names"),
    [
        ("x:z + f + z", "(Intercept), fB, fc, z, x:z"),
        ("x * h", "(Intercept), x, hyes, x:hyes"),
        ("z + x:z", "(Intercept), z, z:x"),
        ("0 + x + f + h", "x, fa, fB, fc, hyes"),
        ("-1 + x", "x"),
        ("x * z - x:z - 1", "x, z"),
        ("h + h:x", "(Intercept), hyes, hno:x, hyes:x"),
        ("(x + z):h + x", "(Intercept), x, x:hyes, z:hno, z:hyes"),
        ("f * h", "(Intercept), fB, fc, hyes, fB:hyes, fc:hyes"),
        ("flag + factor(dose)", "(Intercept), flagTRUE, factor(dose)10"),
        ("I( x ^2 ) + log(x+1) + `día 1`", "(Intercept), I(x^2), log(x + 1), día 1"),
    ],
)
def test_columns_have_the_names_and_order_of_r(terms, names):
    assert ", ".join(design(terms).fixed.columns) == names


def test_arithmetic_binds_as_in_r():
    column = design("0 + I(-x^2 + 2^x^2 / 4 * z - z - x^-1)").fixed.iloc[:, 0]
    x, z = TABLE["x"], TABLE["z"]
    np.testing.assert_allclose(column, -(x**2) + 2 ** (x**2) / 4 * z - z - 1 / x)


def test_a_categorical_keeps_its_own_order_and_drops_unused_levels():
    table = TABLE.assign(f=pd.Categorical(TABLE["f"], ["unused", "c", "a", "B"]))
    assert list(design("f", table).fixed.columns) == ["(Intercept)", "fa", "fB"]


@pytest.mark.parametrize(
    "convert", [lambda x: x.map(Decimal), lambda x: x.astype(object), lambda x: x.astype("Float64")]
)
def test_numbers_of_any_type_are_not_taken_for_a_factor(convert):
    fixed = design("x", TABLE.assign(x=convert(TABLE["x"]))).fixed
    np.testing.assert_allclose(fixed["x"], TABLE["x"])


def test_a_double_bar_separates_the_random_effects():
    assert read_formula("y ~ x + (x||g)") == read_formula("y ~ x + (1|g) + (0 + x|g)")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("", "ends too early"),
        ("y + x", "response ~ terms"),
        ("y ~ x", "one grouping column"),
        ("y ~ (1|g) + (1|h)", "one grouping column"),
        ("y ~ (1|g/h)", "one grouping column"),
        ("y ~ (1|g) + (x|g)", "appears twice"),
        ("y ~ 0 + (1|g)", "at least one term"),
        ("y ~ x^2 + (1|g)", "inside I"),
        ("y ~ x z + (1|g)", "unexpected 'z'"),
        ("y ~ x + (1|g", "closing bracket"),
        ("y ~ poly(x, 2) + (1|g)", "not supported"),
        ("y ~ np.log(x) + (1|g)", "not supported"),
        ("y ~ I(print(x)) + (1|g)", "not supported"),
        ("y ~ I(x['a']) + (1|g)", "cannot contain"),
        ("y ~ " + "(" * 400, "too many"),
        ("y ~ " + "*".join("abcdefhijklm") + " + (1|g)", "too many"),
        ("cbind(x, z) ~ (1|g)", "binomial family"),
    ],
)
def test_a_bad_formula_is_explained(formula, message):
    with pytest.raises(FormulaError, match=message):
        fit_mixed(formula, TABLE)


@pytest.mark.parametrize(
    "options",
    [
        {"family": "poisson"},
        {"link": "logit"},
        {"link": "log", "method": "reml"},
        {"link": "log", "method": "quadrature"},
        {"method": "bayes"},
    ],
)
def test_unsupported_options_are_refused(options):
    with pytest.raises(FormulaError):
        fit_mixed("y ~ x + (x|g)", TABLE, **options)


@pytest.mark.parametrize(
    ("formula", "table", "family", "message"),
    [
        ("y ~ w + (1|g)", TABLE, "gaussian", "no column 'w'"),
        ("f ~ x + (1|g)", TABLE, "gaussian", "must hold numbers"),
        ("y ~ log(z) + (1|g)", TABLE, "gaussian", "undefined"),
        ("y ~ x + (1|g)", TABLE.assign(x=np.inf), "gaussian", "infinite"),
        ("y ~ x + (1|g)", TABLE.assign(x=[1, "2"] * 30), "gaussian", "must hold numbers"),
        ("y ~ x + (1|g)", TABLE.iloc[:0], "gaussian", "no complete rows"),
        ("y ~ x + (1|g)", TABLE.rename(columns={"z": "x"}), "gaussian", "more than one"),
        ("y ~ x + (1|g)", TABLE.to_dict(), "gaussian", "DataFrame"),
        ("dose ~ x + (1|g)", TABLE, "binomial", "0 or 1"),
        ("cbind(dose, 5 - dose) ~ (1|g)", TABLE, "binomial", "not negative"),
    ],
)
def test_bad_data_are_explained(formula, table, family, message):
    with pytest.raises(DataError, match=message):
        fit_mixed(formula, table, family)


PIECES = [*"xzfg01+-*/:^|(),~", "I(", "log(", "factor(", "(1|g)", " "]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=6).map("".join))
def test_any_text_gives_a_matrix_or_one_of_our_errors(terms):
    try:
        fixed = design(terms).fixed
    except (FormulaError, DataError):
        return
    assert np.isfinite(fixed).all(axis=None)
