import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import integrate, stats
from scipy.special import expit

from reports.stats import DataError, EstimationError, FormulaError, fit_mixed, simulate_residuals
from tests.reports.stats.reference import CASES, read

QOL = read("qol.csv")
CHOICES = read("exo_choices.csv")


def fit_case(case):
    method = (
        "reml" if "REML" in case["method"] else "quadrature" if "AGQ" in case["method"] else "ml"
    )
    return fit_mixed(case["formula"], read(case["csv"]), case["family"], case["link"], method)


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "fixed" in case])
def test_agrees_with_r(name):
    case = CASES[name]
    fit = fit_case(case)
    assert list(fit.params.index) == list(case["fixed"])
    assert ((fit.params - pd.Series(case["fixed"])).abs() < 1e-3 * fit.bse).all()
    assert fit.bse.to_dict() == pytest.approx(case["se"], rel=1e-3)
    assert fit.pvalues.to_dict() == pytest.approx(case["p"], rel=0.01, abs=1e-100)
    assert fit.random_sd.to_dict() == pytest.approx(case["re_sd"]["participant"], rel=1e-3)
    assert fit.residual_sd == pytest.approx(case["residual_sd"] or np.nan, rel=1e-3, nan_ok=True)
    assert (fit.llf, fit.aic) == pytest.approx((case["logLik"], case["AIC"]), abs=1e-3)
    assert fit.notes == ()
    if "df_satterthwaite" in case:
        assert fit.df.to_dict() == pytest.approx(case["df_satterthwaite"], rel=1e-3)
    if "re_corr" in case:
        assert fit.random_corr.iloc[0, 1] == pytest.approx(case["re_corr"], abs=1e-3)


def test_f_test_and_tukey_agree_with_r():
    case = CASES["exo_anova"]
    fit, anova = fit_case(case), case["anova"]
    test = fit.f_test("rmse_group")
    expected = [anova[key] for key in ("F", "df1", "df2", "p")]
    assert [test.statistic, test.df_num, test.df_den, test.p] == pytest.approx(expected, rel=1e-4)
    for ours, theirs in zip(fit.tukey("rmse_group"), case["tukey"], strict=True):
        assert f"{ours.first} - {ours.second}" == theirs["contrast"]
        for key in ("estimate", "se", "df", "t", "p", "lower", "upper"):
            assert getattr(ours, key) == pytest.approx(theirs[key], rel=1e-4)


def test_a_term_without_one_effect_is_not_tested():
    fit = fit_mixed("accuracy ~ trial * experience + (1|participant)", read("exo_trials.csv"))
    assert fit.f_test("trial:experience").p == pytest.approx(fit.pvalues.iloc[-1])
    with pytest.raises(FormulaError, match="interaction"):
        fit.f_test("trial")
    with pytest.raises(FormulaError, match="no term"):
        fit.f_test("age")
    with pytest.raises(FormulaError, match="not a factor"):
        fit.tukey("trial")


def test_two_visits_each_give_the_paired_t_test():
    table = QOL[QOL["visit"].isin([1, 9])]
    wide = table.pivot(index="participant", columns="visit", values="phq9")
    fit = fit_mixed("phq9 ~ factor(visit) + (1|participant)", table)
    paired = stats.ttest_rel(wide[9], wide[1])
    assert fit.pvalues["factor(visit)9"] == pytest.approx(paired.pvalue, rel=1e-5)


@pytest.mark.parametrize("link", ["logit", "log"])
def test_quadrature_equals_the_integral(link):
    binomial = link == "logit"
    table = CHOICES.assign(y=CHOICES["correct"]) if binomial else QOL.assign(y=QOL["phq9"])
    family = "binomial" if binomial else "gaussian"
    fit = fit_mixed("y ~ 1 + (1|participant)", table, family, link, "quadrature")
    u = np.linspace(-8, 8, 4001)
    eta = (fit.params.iloc[0] + fit.random_sd.iloc[0] * u)[:, None]
    total = 0.0
    for _, y in table.groupby("participant")["y"]:
        if binomial:
            density = stats.bernoulli.pmf(y, expit(eta))
        else:
            density = stats.norm.pdf(y, np.exp(eta), fit.residual_sd)
        total += np.log(integrate.simpson(density.prod(axis=1) * stats.norm.pdf(u), x=u))
    assert fit.llf == pytest.approx(total, abs=1e-3)


@settings(max_examples=12, derandomize=True, deadline=None)
@given(
    link=st.sampled_from(["identity", "log"]),
    y_power=st.integers(-6, 6),
    x_power=st.integers(-4, 4),
    origin=st.integers(0, 2030),
    seed=st.integers(0, 100),
)
def test_a_slope_test_ignores_units_origin_and_row_order(link, y_power, x_power, origin, seed):
    formula = "physical ~ visit + (visit|participant)"
    restated = QOL.assign(
        physical=QOL["physical"] * 10.0**y_power, visit=(QOL["visit"] + origin) * 10.0**x_power
    ).sample(frac=1, random_state=seed)
    before, after = (fit_mixed(formula, t, link=link).coefficients() for t in (QOL, restated))
    assert after.loc["visit", "p"] == pytest.approx(before.loc["visit", "p"], rel=1e-4)


def test_df_count_participants_for_whatever_varies_between_them():
    fit = fit_mixed("correct ~ experience + rmse + (1|participant)", CHOICES, "binomial")
    assert fit.df["experiencenaive"] == 14 - 2
    assert fit.df["rmse"] > 400
    assert fit.coefficients()["p"]["experiencenaive"] > fit.pvalues["experiencenaive"]
    assert fit_mixed("correct ~ rmse + (rmse|participant)", CHOICES, "binomial").df["rmse"] == 13


def test_a_prediction_at_zero_is_the_intercept_and_its_interval():
    fit = fit_mixed("physical ~ visit + (1|participant)", QOL, link="log")
    band = fit.predict(pd.DataFrame({"visit": [0, 10]}, index=["then", "now"]))
    intercept = fit.coefficients().loc["(Intercept)", ["estimate", "lower", "upper"]]
    np.testing.assert_allclose(band.loc["then"], np.exp(intercept))
    assert band.loc["now", "mean"] == pytest.approx(np.exp(fit.params @ [1, 10]))


def test_a_prediction_codes_factors_as_the_fit_did():
    table = read("exo_rmse.csv")
    fit = fit_mixed("accuracy ~ rmse_group + (1|participant)", table)
    mean = fit.predict(pd.DataFrame({"rmse_group": ["r6to9"]}))["mean"].item()
    assert mean == pytest.approx(table.groupby("rmse_group")["accuracy"].mean()["r6to9"])
    with pytest.raises(DataError, match="not seen"):
        fit.predict(pd.DataFrame({"rmse_group": ["r9to12"]}))


def test_random_effects_are_shrunken_participant_means():
    fit = fit_mixed("phq9 ~ 1 + (1|participant)", QOL)
    departures = QOL.groupby("participant")["phq9"].mean() - QOL["phq9"].mean()
    between = fit.random_sd.iloc[0] ** 2
    shrinkage = between / (between + fit.residual_sd**2 / 14)
    np.testing.assert_allclose(fit.random_effects["(Intercept)"], shrinkage * departures)


def test_a_singular_fit_is_the_plain_regression_and_says_so():
    table = QOL.assign(y=QOL["physical"] - QOL.groupby("participant")["physical"].transform("mean"))
    fit = fit_mixed("y ~ visit + (1|participant)", table)
    assert fit.singular
    assert fit.random_sd.iloc[0] == 0
    assert fit.notes[0].startswith("Singular fit")
    plain = stats.linregress(table["visit"], table["y"])
    assert fit.pvalues["visit"] == pytest.approx(plain.pvalue, rel=1e-4)


def test_missing_rows_and_few_participants_are_noted():
    table = QOL[QOL["participant"] < "P04"].astype({"phq9": float})
    table.loc[[0, 1], "phq9"] = np.nan
    fit = fit_mixed("phq9 ~ visit + (1|participant)", table)
    assert fit.nobs == 40
    assert "only 3 participants" in fit.notes[0]
    assert "2 of 42" in fit.notes[1]


@pytest.mark.parametrize(
    ("formula", "table", "link", "reason"),
    [
        ("phq9 ~ visit + (1|participant)", QOL[:14], "identity", "Too few participants"),
        ("phq9 ~ participant + (1|participant)", QOL, "identity", "Too few participants"),
        ("phq9 ~ (1|participant)", QOL[QOL["visit"] == 1], "identity", "Too few observations"),
        ("phq9 ~ visit + I(2 * visit) + (1|participant)", QOL, "identity", "I(2 * visit) cannot"),
        ("phq9 ~ visit + (1|participant)", QOL.assign(phq9=3), "identity", "exactly"),
        ("phq9 ~ visit + (1|participant)", QOL.assign(phq9=3), "log", "exactly"),
        ("y ~ visit + (1|participant)", QOL.assign(y=QOL.index // 14), "identity", "exactly"),
        ("y ~ (1|participant)", QOL.assign(y=QOL.index // 14 + 1), "log", "did not converge"),
        ("I(-physical) ~ visit + (1|participant)", QOL, "log", "positive on average"),
        ("I(physical * x - 1) ~ x + (1|participant)", QOL.assign(x=QOL.index % 2), "log", "model"),
        (
            "rmse ~ (experience|participant)",
            CHOICES.assign(rmse=CHOICES["rmse"] + CHOICES.index // 30),
            "identity",
            "do not determine",
        ),
        ("correct ~ (1|participant)", CHOICES.assign(correct=1), "logit", "Separation"),
        (
            "y ~ rmse + (1|participant)",
            CHOICES.assign(y=CHOICES["rmse"] > 4),
            "logit",
            "Separation",
        ),
        (
            "y ~ rmse_group + (1|participant)",
            CHOICES.assign(y=CHOICES["correct"].mask(CHOICES["rmse_group"] == "r6to9", 1)),
            "logit",
            "Separation",
        ),
        ("y ~ (1|participant)", CHOICES.assign(y=CHOICES.index < 90), "logit", "Separation"),
    ],
)
def test_what_cannot_be_estimated_has_a_reason_and_no_numbers(formula, table, link, reason):
    fit = fit_mixed(formula, table, "binomial" if link == "logit" else "gaussian", link)
    assert not fit.converged
    assert reason in fit.notes[0]
    assert fit.coefficients().isna().all(axis=None)
    assert np.isnan([*fit.pvalues, *fit.random_sd, fit.llf, fit.aic, fit.residual_sd]).all()
    with pytest.raises(EstimationError):
        fit.predict(table)


def test_an_integral_that_has_not_settled_gives_no_estimates():
    table = CHOICES.assign(correct=CHOICES.index >= 15)
    fit = fit_mixed("correct ~ (1|participant)", table, "binomial", method="quadrature")
    assert not fit.converged
    assert "differ too widely" in fit.notes[0]


def test_residuals_pass_the_right_model_and_catch_wrong_ones():
    table, formula = read("task.csv"), CASES["task_full"]["formula"]
    fit = fit_mixed(formula, table, link="log")
    right = simulate_residuals(fit)
    assert min(right.uniformity_p, right.spread_p) > 0.05
    assert right.dispersion == pytest.approx(1, abs=0.05)
    np.testing.assert_array_equal(simulate_residuals(fit).residuals, right.residuals)

    skewed = fit.fittedvalues * np.random.default_rng(0).exponential(size=len(table))
    wrong = simulate_residuals(fit_mixed(formula, table.assign(score=skewed), link="log"))
    assert max(wrong.uniformity_p, wrong.spread_p) < 1e-4
    assert wrong.outliers > right.outliers


def test_residuals_of_yes_or_no_answers_are_uniform():
    fit = fit_mixed("correct ~ rmse + (1|participant)", CHOICES, "binomial")
    assert simulate_residuals(fit).uniformity_p > 0.05
