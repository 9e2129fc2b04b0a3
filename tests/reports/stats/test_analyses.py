import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats as scipy_stats
from scipy.special import expit
from statsmodels.genmod import families
from statsmodels.genmod.generalized_linear_model import GLM
from statsmodels.stats.multitest import multipletests

from benchmarks import simulated_studies as simulate
from reports import stats
from reports.stats import DataError, Finding, MixedFit, NotEstimable
from tests.reports.stats.reference import CASES, read

CHOICES = read("exo_choices.csv").assign(experienced=lambda t: t["experience"] != "naive")
TASKS = read("task.csv").rename(columns={"pref": "preference"})
SCORES = read("qol.csv").melt(["participant", "visit"], var_name="scale", value_name="score")


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_accuracy_is_tested_by_participant_with_the_pooled_test_beside_it(rng):
    answers = simulate.answers(rng, 0.7).sample(frac=0.8, random_state=0)
    result = stats.against_chance(answers)
    own = answers.groupby("participant")["correct"].mean()
    expected = scipy_stats.ttest_1samp(own, 0.5, alternative="greater")
    assert (result.headline.p, result.headline.df) == pytest.approx((expected.pvalue, 4))
    assert (result.mean, result.sd) == pytest.approx((own.mean(), own.std()))
    at_least = scipy_stats.binom.pmf(range(result.correct, len(answers) + 1), len(answers), 0.5)
    assert result.paper.p == pytest.approx(at_least.sum())
    assert (result.headline.method.unit, result.paper.method.unit) == ("participant", "comparison")
    repeated = stats.mean_against_chance(own.reset_index(name="accuracy"))
    assert repeated.p == pytest.approx(expected.pvalue)


def test_accuracy_below_chance_is_not_significant(rng):
    result = stats.against_chance(simulate.answers(rng, 0.2))
    assert min(result.headline.p, result.paper.p, result.alternative.p) > 0.9


def test_ties_are_counted_and_left_out(rng):
    answers = simulate.answers(rng, 0.7)
    ties = pd.DataFrame({"participant": ["P01", "P01", "P99"], "correct": np.nan})
    plain, tied = stats.against_chance(answers), stats.against_chance(pd.concat([answers, ties]))
    assert (tied.ties, tied.participants[0].ties, tied.participants[-1].accuracy) == (3, 2, None)
    assert (tied.headline, tied.paper) == (plain.headline, plain.paper)


def test_the_top_four_are_a_subset_of_the_prospective_table(rng):
    answers = simulate.answers(rng, 0.7)
    table = stats.prospective_table(answers)
    assert table.all_comparisons.total == len(answers)
    assert table.top_four == stats.against_chance(answers[answers["top_four"]])


def test_validation_accuracy_has_the_mixed_models_interval_on_t():
    case, result = CASES["exo_accuracy_agq25"], stats.validation_accuracy(CHOICES)
    margin = scipy_stats.t.ppf(0.975, 13) * case["se"]["(Intercept)"]
    expected = expit(case["fixed"]["(Intercept)"] + np.array([0, -margin, margin]))
    headline = result.headline
    assert [headline.estimate, headline.lower, headline.upper] == pytest.approx(expected, abs=1e-5)


def test_perfect_accuracy_keeps_the_tests_that_still_hold():
    result = stats.validation_accuracy(CHOICES.assign(correct=1))
    assert "Separation" in result.headline.reason
    assert "same result" in result.alternative.reason
    assert result.paper.lower > 0.99


@pytest.mark.parametrize("mistakes", [{0: 15}, {0: 12, 1: 9}])
def test_at_the_ceiling_the_t_test_heads_validation_accuracy(mistakes):
    # Wald's test collapses here: it would call 13 perfect wearers out of 14 no better than chance.
    correct = [choice >= mistakes.get(wearer, 0) for wearer in range(14) for choice in range(30)]
    result = stats.validation_accuracy(CHOICES.assign(correct=correct))
    assert "t test" in result.headline.method.name
    assert result.headline.p < 1e-6


def test_accuracy_against_a_covariate_is_pearsons_test(rng):
    people = simulate.participants(rng, 0.0002)
    result = stats.accuracy_against(people, "compliance")
    expected = scipy_stats.pearsonr(people["compliance"], people["accuracy"])
    assert (result.correlation, result.slope.p) == pytest.approx(tuple(expected))
    assert "same snr" in stats.accuracy_against(people.assign(snr=2), "snr").reason


def test_calibration_finds_overconfidence_whichever_setting_is_called_a(rng):
    predictions = simulate.predictions(rng, slope=0.3)
    result = stats.check_calibration(predictions)
    assert result.slope.lower < 0.3 < result.slope.upper < 1
    assert result.bins[-1].observed < result.bins[-1].predicted
    assert sum(bin_.n for bin_ in result.bins) == len(predictions)
    p, outcome = predictions["probability"], predictions["outcome"]
    assert result.brier == pytest.approx(((p - outcome) ** 2).mean())
    assert result.log_loss == pytest.approx(-scipy_stats.bernoulli.logpmf(outcome, p).mean())
    swapped = stats.check_calibration(predictions.assign(probability=1 - p, outcome=1 - outcome))
    assert swapped.slope.p == pytest.approx(result.slope.p)


def test_task_score_chooses_the_model_that_r_ranks_first():
    result = stats.task_score(TASKS)
    aic = {model.name: model.fit.aic for model in result.candidates}
    in_r = {"both": "full", "preference": "pref", "month": "month", "interaction": "interaction"}
    for name, case in in_r.items():
        assert aic[name] == pytest.approx(CASES[f"task_{case}"]["AIC"], abs=1e-3)
    assert result.chosen.name == "both"
    assert result.chosen.paper["preference"].p == pytest.approx(
        CASES["task_full"]["p"]["pref"], rel=0.01, abs=0
    )
    for band in result.chosen.surface, result.preference_curve, result.month_curve:
        assert ((band["lower"] < band["mean"]) & (band["mean"] < band["upper"])).all()


def test_a_participants_own_task_fit_is_the_log_link_glm():
    rows = TASKS[TASKS["participant"] == "P02"]
    own = stats.task_score(rows).participants["P02"]
    month, preference = (
        rows[x] - (rows[x].min() + rows[x].max()) / 2 for x in ("month", "preference")
    )
    x = np.column_stack([np.ones(len(rows)), month, month**2, preference, preference**2])
    glm = GLM(rows["score"].to_numpy(), x, families.Gaussian(families.links.Log())).fit()
    assert list(own.effects.values()) == pytest.approx(glm.params[1:], abs=1e-5)
    halves = scipy_stats.t.ppf(0.975, glm.df_resid) * glm.bse[1:]
    assert list(own.margins.values()) == pytest.approx(halves, rel=1e-3)
    middle = own.month_curve.iloc[len(own.month_curve) // 2]
    margin = scipy_stats.t.ppf(0.975, glm.df_resid) * glm.bse[0]
    assert np.log(middle["upper"]) == pytest.approx(glm.params[0] + margin, abs=1e-5)


def test_task_headline_recovers_known_effects_and_counts_who_was_left_out(rng):
    newcomer = pd.DataFrame({"participant": ["new"], "month": 1, "preference": 0.5, "score": 1})
    result = stats.task_score(pd.concat([simulate.tasks(rng, 0.4, 8, people=8), newcomer]))
    for effect, truth in ("preference slope", 0.4), ("month curvature", -0.02):
        finding = result.headline[effect]
        assert finding.lower < truth < finding.upper
        assert finding.p <= finding.p_holm < 0.01
        assert (finding.n, len(finding.notes)) == (8, 1)
    assert "Too few tasks" in result.participants["new"].reason


def test_the_first_month_alone_supports_the_preference_model():
    result = stats.task_score(TASKS[TASKS["month"] == 1])
    assert result.chosen.name == "preference"
    assert isinstance(result.month_curve, NotEstimable)
    assert isinstance(result.headline["preference slope"], Finding)


def test_quality_of_life_is_headed_by_random_slopes():
    physical, _ = stats.quality_of_life_trends(SCORES)
    assert physical.headline.p == pytest.approx(
        CASES["qol_physical_slope_reml"]["p"]["visit"], 1e-4
    )
    assert physical.paper.p == pytest.approx(CASES["qol_physical_reml"]["p"]["visit"], 1e-4, 0)


def test_holm_covers_the_scales_that_could_be_tested(rng):
    scales = [simulate.scores(rng, slope, 0.1, f"s{i}") for i, slope in enumerate([0, 0.3, 0.1, 0])]
    constant = scales[0].assign(scale="constant", score=2)
    failed, *trends = stats.quality_of_life_trends(pd.concat([constant, *scales]))
    assert isinstance(failed.headline, NotEstimable)
    expected = multipletests([trend.headline.p for trend in trends], method="holm")[1]
    assert [trend.headline.p_holm for trend in trends] == pytest.approx(expected)


def test_trial_effects_cover_accuracy_and_each_parameter(rng):
    accuracy, torque = stats.trial_effects(CHOICES, simulate.optima(rng, slope=2))
    assert accuracy.paper.p == pytest.approx(CASES["exo_trial_reml"]["p"]["trial"], 1e-4)
    assert torque.headline.lower < 2 < torque.headline.upper


def test_two_trials_each_fall_back_to_the_paired_test(rng):
    optima = simulate.optima(rng, slope=1).query("trial < 3")
    (trend,) = stats.trial_effects(pd.DataFrame(), optima)
    wide = optima.pivot(index="participant", columns="trial", values="value")
    assert trend.headline.p == pytest.approx(scipy_stats.ttest_rel(wide[2], wide[1]).pvalue)
    assert "could not be used" in trend.headline.notes[0]


def test_experience_agrees_with_r():
    case, result = CASES["exo_ttest"], stats.experienced_against_naive(CHOICES)
    for ours, key in (
        (result.headline, "per_participant_welch"),
        (result.paper, "per_trial_student"),
    ):
        assert {"t": ours.statistic, "df": ours.df, "p": ours.p} == pytest.approx(case[key])


def test_rmse_groups_give_the_anova_of_r():
    case, result = (
        CASES["exo_anova"],
        stats.accuracy_by_rmse(CHOICES.sample(frac=1, random_state=0)),
    )
    assert [group.name for group in result.groups] == ["0 to 3", "3 to 6", "6 or more"]
    assert result.paper.test.p == pytest.approx(case["anova"]["p"], 1e-4)
    estimates = [100 * pair.estimate for pair in result.paper.contrasts]
    assert estimates == pytest.approx([pair["estimate"] for pair in case["tukey"]], 1e-4)


def test_the_rmse_model_recovers_a_known_slope(rng):
    headline = stats.accuracy_by_rmse(simulate.choices(rng, 1.0, 0.5, 0.1)).headline
    assert 0 < headline.lower < 0.5 < headline.upper
    assert headline.df == 13


def test_spread_equals_the_anova_estimates_when_balanced(rng):
    optima = simulate.optima(rng, slope=0)
    (spread,) = stats.parameter_spread(optima)
    own = optima.groupby("participant")["value"]
    assert spread.mean_within_sd == pytest.approx(own.std().mean())
    assert spread.headline.within_sd**2 == pytest.approx(own.var().mean(), 1e-5)
    between = own.mean().var() - own.var().mean() / 3
    assert spread.headline.between_sd**2 == pytest.approx(between, 1e-5)


@pytest.mark.parametrize(
    ("analysis", "table", "message"),
    [
        (stats.against_chance, CHOICES.assign(correct=80), "0 or 1"),
        (stats.against_chance, CHOICES.assign(correct="yes"), "numbers"),
        (stats.against_chance, CHOICES.assign(participant=None), "empty cell"),
        (stats.prospective_table, CHOICES, "no column 'top_four'"),
        (stats.mean_against_chance, CHOICES.assign(accuracy=0.7), "one row per participant"),
        (stats.mean_against_chance, CHOICES[:1].assign(accuracy=70), "between 0 and 1"),
        (stats.experienced_against_naive, CHOICES.assign(experienced=CHOICES.index % 2), "both"),
        (stats.accuracy_by_rmse, CHOICES.assign(rmse=-1), "negative"),
        (stats.task_score, TASKS.assign(score=np.inf), "infinite"),
    ],
)
def test_a_malformed_table_is_refused(analysis, table, message):
    with pytest.raises(DataError, match=message):
        analysis(table)


def everything(seed, shrink):
    rng = np.random.default_rng(seed)
    choices, optima = shrink(simulate.choices(rng)), shrink(simulate.optima(rng, 0).round())
    people = shrink(simulate.participants(rng, 0))
    return [
        stats.prospective_table(shrink(simulate.answers(rng, 0.8))),
        stats.mean_against_chance(people),
        stats.accuracy_against(people, "snr"),
        stats.check_calibration(shrink(simulate.predictions(rng, 1))),
        stats.task_score(shrink(simulate.tasks(rng, 0.3, 2))),
        stats.quality_of_life_trends(shrink(simulate.scores(rng, 0, 0.1).round())),
        stats.validation_accuracy(choices),
        stats.experienced_against_naive(choices),
        stats.accuracy_by_rmse(choices, cuts=[4]),
        stats.trial_effects(choices, optima),
        stats.parameter_spread(optima),
    ]


def parts(value):
    """A result and all that it holds."""
    yield value
    if dataclasses.is_dataclass(value) and not isinstance(value, MixedFit):
        value = vars(value)
    if isinstance(value, dict | list | tuple):
        for part in value.values() if isinstance(value, dict) else value:
            yield from parts(part)


@pytest.mark.parametrize(
    "shrink",
    [lambda t: pd.DataFrame(), lambda t: t[:0], lambda t: t[t["participant"] == "P01"]],
    ids=["no columns", "no rows", "one participant"],
)
def test_nothing_is_claimed_about_participants_without_participants(shrink):
    results = list(parts(everything(0, shrink)))
    assert {part.method.unit for part in results if isinstance(part, Finding)} <= {"comparison"}
    assert any(isinstance(part, NotEstimable) for part in results)


@pytest.mark.filterwarnings("error")
@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), rows=st.integers(1, 60))
def test_sparse_studies_give_real_numbers_or_reasons(seed, rows):
    for part in parts(everything(seed, lambda t: t.sample(min(rows, len(t)), random_state=seed))):
        if isinstance(part, float | pd.DataFrame):
            assert np.isfinite(np.asarray(part)).all()
        if isinstance(part, Finding):
            assert part.lower <= part.estimate <= part.upper
            assert 0 <= part.p <= 1


def test_a_slope_with_under_one_degree_of_freedom_gives_way_to_own_slopes():
    staggered = [
        [20, 21, 28, 22, 24, 25, 22, 22, 23, 29, 27, 27, 31, 24],
        [24, 26, 26, 27, 27, 27, 32, 30],
        [32, 30, 30, 26, 32],
        [27, 26, 25],
        [28],
    ]
    rows = [(i, "a", n or -1, y) for i, own in enumerate(staggered) for n, y in enumerate(own)]
    scores = pd.DataFrame(rows, columns=["participant", "scale", "visit", "score"])
    (trend,) = stats.quality_of_life_trends(scores)
    assert "less than one degree of freedom" in trend.headline.notes[0]
    assert trend.headline.df == 3
    assert isinstance(trend.line, NotEstimable)
