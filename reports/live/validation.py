"""The chapters on how often wearers chose their optimised setting over a random one."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from reports import stats
from reports.live.data import LiveStudy
from reports.live.profiles import optima_table
from reports.stats import Finding, NotEstimable
from reports.stats.trends import ACCURACY
from reports.stats.wearers import RMSE_CUTS, Anova, Group, RmseEffect, rmse_groups
from reports.writing import analyses, charts
from reports.writing.wording import (
    accuracy,
    counted,
    evidence,
    fixed,
    is_clear,
    mean_and_sd,
    number,
    p_text,
    p_value,
    points,
)
from reports.writing.writer import HEADLINE, PAPER, Row, Writer

NO_CHOICES = "These trials have no validation choices."
OTHER_CUTS = (25.0, 45.0)  # % of the ranges: about thirds of random settings, for other devices


def _choices(out: Writer, study: LiveStudy) -> pd.DataFrame:
    if "choices" not in out.tables:
        rows = [
            (wearer.code, trial.number, wearer.experienced, rmse, won)
            for wearer, trial in study.analysed
            if trial.optimum is not None
            for rmse, won in zip(study.rmse(trial.randoms, trial.optimum), trial.won, strict=True)
        ]
        table = pd.DataFrame(
            rows, columns=["participant", "trial", "experienced", "rmse", "correct"]
        )
        table = table.astype(dict.fromkeys(["experienced", "rmse", "correct"], float))
        groups = rmse_groups(table["rmse"], RMSE_CUTS if study.exoboot else OTHER_CUTS)
        out.tables["choices"] = table.assign(group=groups.astype(str))
    return out.tables["choices"]


def _by_trial(choices: pd.DataFrame) -> pd.DataFrame:
    return choices.groupby(["participant", "trial"], sort=False)["correct"].mean().reset_index()


def accuracy_chapter(out: Writer, study: LiveStudy) -> None:
    if (choices := _choices(out, study)).empty:
        out.headline = NO_CHOICES
        out.paragraph(NO_CHOICES)
        return
    result, trials = stats.validation_accuracy(choices), _by_trial(choices)
    out.headline = (
        f"The optimised setting was chosen over a random one in "
        f"{analyses.tally(result.correct, result.total)} blinded choices. "
        f"{analyses.against_chance(result)}"
    )
    out.paragraph(out.headline)
    if result.sd is not None:
        wearers = sum(own.total > 0 for own in result.participants)
        out.paragraph(
            f"The mean of {wearers} wearers is {accuracy(result.mean)} (SD {points(result.sd)} "
            "points). A mixed model gives a typical wearer's, which is a median and can lie above "
            "that mean."
        )
    figure, (ax,) = charts.panels(height=2.4)
    charts.dots_by_participant(ax, trials, "correct")
    charts.accuracy_axis(ax, trials["correct"])
    charts.label(ax, "Wearer", "Validation accuracy")
    charts.legend(figure)
    out.figure(figure, "Validation accuracy in each trial. The dashed line is guessing.")
    out.tests(
        analyses.accuracy_rows(result, "validation", pooled="For comparison"),
        "Validation accuracy against 50%.",
        "Accuracy",
    )
    shares = trials.groupby("participant")["correct"]
    out.table(
        ["Wearer", "Trials", "Optimised chosen", "Accuracy", "SD between trials", "Ties"],
        [
            [
                own.participant,
                shares.size()[own.participant],
                analyses.tally(own.correct, own.total),
                accuracy(own.accuracy),
                accuracy(shares.std()[own.participant]),
                own.ties,
            ]
            for own in result.participants
        ],
        right=range(1, 6),
        caption="Validation choices by wearer. Ties are left out of the accuracy.",
    )
    out.methods["Validation"] = (
        "After tuning, and without being told, the wearer chooses between the optimised setting "
        "and random ones. This can show that it beats most settings, not that it is the best. Lee "
        "et al. also fit a binomial mixed model, but their interval is close to the pooled one."
    )
    out.methods |= {"Tests": analyses.HEADLINES, "Mixed models": analyses.MIXED_MODELS}


def _groups(out: Writer, name: str, groups: tuple[Group, ...], caption: str) -> None:
    out.table(
        [name, "Wearers", "Choices", "Accuracy, mean (SD) of wearers"],
        [
            [g.name.capitalize(), g.participants, g.choices, mean_and_sd(g.mean, g.sd, accuracy)]
            for g in groups
        ],
        right=[1, 2, 3],
        caption=caption,
    )


def _group_dots(ax: charts.Axes, groups: dict[str, pd.DataFrame], x: str) -> None:
    """Each wearer's accuracy in each group, with the group's mean."""
    lowest = []
    for place, rows in enumerate(groups.values()):
        shares = rows.groupby("participant")["correct"].mean().dropna()
        aside = 0.5 * ((np.arange(len(shares)) + 0.5) / max(len(shares), 1) - 0.5)
        ax.plot(place + aside, shares, "o", ms=3.5, color=charts.BLUE, label="Wearer")
        ax.hlines(shares.mean(), place - 0.3, place + 0.3, color=charts.INK, label="Group mean")
        lowest += list(shares)
    ax.set_xticks(range(len(groups)), list(groups))
    charts.accuracy_axis(ax, lowest)
    charts.label(ax, x, "Validation accuracy")


def experience(out: Writer, study: LiveStudy) -> None:
    choices = _choices(out, study)
    if choices["experienced"].nunique() < 2:
        out.paragraph(
            "This needs validation choices by both experienced and naive wearers, as recorded in "
            "their baseline."
        )
        return
    result = stats.experienced_against_naive(choices)
    if isinstance(test := result.headline, Finding):
        verdict = "differed" if is_clear(test) else "is not shown to differ"
        out.conclude(
            "Experience",
            f"Accuracy {verdict} with experience: experienced minus naive wearers, "
            f"{points(test.estimate)} points ({evidence(test, points)}).",
        )
    unknown = choices["participant"][choices["experienced"].isna()].nunique()
    left_out = f" Left out, with experience unknown: {counted(unknown, 'wearer')}." * bool(unknown)
    groups = (result.experienced, result.naive)
    _groups(out, "Group", groups, f"Validation accuracy by experience.{left_out}")
    figure, (ax,) = charts.panels(height=2.3)
    figure.set_figwidth(4.4)
    sides = {"Experienced": 1, "Naive": 0}
    _group_dots(ax, {k: choices[choices["experienced"] == v] for k, v in sides.items()}, "")
    charts.legend(figure)
    out.figure(figure, "Validation accuracy by experience. The dashed line is guessing.", width=0.6)
    out.tests(
        [
            Row(HEADLINE, result.headline, ("experience", "Welch"), show=points),
            Row(PAPER, result.paper, ("experience", "Student"), show=points),
        ],
        "Experienced minus naive wearers, in percentage points. The groups are not randomised.",
        "Difference",
    )


def by_rmse(out: Writer, study: LiveStudy) -> None:
    if (choices := _choices(out, study).dropna(subset="correct")).empty:
        out.paragraph(NO_CHOICES)
        return
    unit, cuts = ("N·m", RMSE_CUTS) if study.exoboot else ("% of the range", OTHER_CUTS)
    result = stats.accuracy_by_rmse(choices, cuts)
    out.paragraph(
        "RMSE measures how far a random setting was from the optimised one. If wearers feel the "
        "difference, accuracy should rise with it."
    )
    if isinstance(test := result.headline, Finding):

        def odds(logarithm: float) -> str:
            return number(np.exp(logarithm))

        way = "rose" if test.estimate > 0 else "fell"
        verdict = way if is_clear(test) else "is not shown to change"
        out.conclude(
            "RMSE",
            f"Accuracy {verdict} as the random setting differed more from the optimised one: the "
            f"odds ratio per {unit} is {odds(test.estimate)} ({evidence(test, odds)}).",
        )
    out.figure(
        _rmse_figure(choices, result, unit),
        "Validation accuracy by RMSE group and, where it could be fitted, by the mixed model for "
        "a typical wearer. The dashed line is guessing.",
    )
    _groups(out, f"RMSE ({unit})", result.groups, "Validation accuracy by RMSE group.")
    out.tests(
        [Row(HEADLINE, result.headline, ("rmse", "slope"))],
        f"Log odds of choosing the optimised setting, per {unit} of RMSE.",
        "Slope",
    )
    if isinstance(result.paper, Anova):
        _anova(out, result.paper)
    else:
        out.paragraph(f"Not estimated. {result.paper.reason}", "note", lead="ANOVA:")
    out.methods["RMSE"] = (
        "The root mean square difference between two commanded torque profiles, from heel strike "
        "to toe-off. Lee et al. do not give their window; this one matches their range of 0 to 9."
        if study.exoboot
        else "The root mean square of the parameters' differences, each as a share of its range."
    )


def _rmse_figure(choices: pd.DataFrame, result: RmseEffect, unit: str) -> Figure:
    fitted = not isinstance(result.curve, NotEstimable)
    figure, axes = charts.panels(1 + fitted)
    groups = {group.name: choices[choices["group"] == group.name] for group in result.groups}
    _group_dots(axes[0], groups, f"RMSE group ({unit})")
    if not isinstance(result.curve, NotEstimable):
        charts.band(axes[1], result.curve, "rmse")
        charts.accuracy_axis(axes[1], [*result.curve["lower"], axes[0].get_ylim()[0] + 0.05])
        axes[0].set_ylim(axes[1].get_ylim())
        charts.label(axes[1], f"RMSE ({unit})")
    charts.legend(figure)
    return figure


def _anova(out: Writer, anova: Anova) -> None:
    test = anova.test
    out.record(("rmse", "F"), test.statistic, test.df_den, test.p)
    for pair in anova.contrasts:
        out.record(("rmse", f"{pair.first} - {pair.second}"), pair.estimate, pair.df, pair.p)
    out.table(
        ["RMSE groups", "Difference (points)", "95% CI", "t", "df", "Tukey's p"],
        [
            [
                f"({pair.first}) minus ({pair.second})",
                points(pair.estimate),
                f"{points(pair.lower)} to {points(pair.upper)}",
                fixed(pair.t, 2),
                fixed(pair.df),
                p_value(pair.p),
            ]
            for pair in anova.contrasts
        ],
        right=range(1, 6),
        caption=(
            f"As in the paper: ANOVA with the wearer as a random factor, F({test.df_num}, "
            f"{test.df_den:.1f}) = {test.statistic:.2f}, {p_text(test.p)}, and Tukey's two-sided "
            "contrasts. The unit is a wearer's accuracy in one group, which ignores unequal counts "
            "and the ceiling at 100%."
        ),
    )
    for note in anova.notes:
        out.paragraph(note, "note", lead="ANOVA:")


def trial_effects(out: Writer, study: LiveStudy) -> None:
    choices, optima = _choices(out, study), optima_table(study)
    if (choices.empty and optima.empty) or all(len(w.analysed) < 2 for w in study.wearers):
        out.paragraph("No wearer has two trials with figures to compare.")
        return
    trends = stats.trial_effects(choices, optima)
    out.conclude("Trial effects", analyses.trends_in_words(trends, "trial"))
    shares = _by_trial(choices).rename(columns={"correct": "value"}).assign(parameter=ACCURACY)
    table = pd.concat([rows for rows in (shares, optima) if len(rows)])
    units = {p.heading: p.unit for p in study.space.parameters} | {ACCURACY: "Share, 0 to 1"}
    out.figure(
        analyses.trend_figure(
            trends, table.rename(columns={"parameter": "measure", "trial": "time"}), "Trial", units
        ),
        "Validation accuracy and optimised parameters from trial to trial, a line for each wearer.",
    )
    caption = "Change per trial, with Holm's correction. Accuracy is a share, from 0 to 1."
    analyses.trend_tests(out, trends, caption)
    out.methods["Trial effects"] = (
        "Each measure against the trial's number, by a linear mixed model with a random intercept "
        "and slope. Holm's correction is over the measures."
    )
