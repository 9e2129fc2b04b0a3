"""The chapter on the movement task's score against preference and month."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from reports import stats
from reports.monthly.data import MonthlyStudy
from reports.preferences.findings import Analysis
from reports.stats import Finding, MixedFit, NotEstimable
from reports.stats.diagnostics import SIMULATIONS, Diagnostics
from reports.stats.tasks import EFFECTS, ChosenModel, OwnFit, TaskScore
from reports.writing import analyses, charts
from reports.writing.wording import (
    ALPHA,
    NOT_ESTIMATED,
    Show,
    counted,
    evidence,
    fixed,
    is_clear,
    number,
    p_text,
    p_value,
)
from reports.writing.writer import HEADLINE, Row, Writer

AXES = {"preference": "Preference score (0 to 1)", "month": "Month of treatment"}
SCORE, SLOPE = "Task score", "preference slope"
MODELS = {
    "neither": "Neither",
    "preference": "Preference",
    "month": "Month",
    "both": "Preference and month",
    "interaction": "Both, and their interaction",
}
FITS_IN_A_FIGURE = 6
# The tasks need not span the scale, so this is no comparison of the best setting with the worst.
PER_SCALE = "mean slope, extended over the whole preference scale, is a factor of"


def task_score(out: Writer, analysis: Analysis, study: MonthlyStudy) -> None:
    if not (recorded := sum(len(course.tasks) for course in study.courses)):
        out.paragraph("No task score had been recorded by the cut-off.")
        return
    table = pd.DataFrame(_rows(analysis, study), columns=["participant", *AXES, "score"])
    out.paragraph(
        f"Of {counted(recorded, 'task score')}, {len(table):,} are analysed. A score needs a known "
        "setting on the tuned electrode configuration, a day that no lead revision has set aside, "
        "and a participant with a preference model."
    )
    if table.empty:
        return
    out.tables["tasks"] = table
    result = stats.task_score(table, out.seed)
    out.conclude("Movement task", _in_words(result))
    out.figure(
        _curves(table, result),
        "Task scores. Where the data allow, a line shows the mixed model with that predictor "
        "alone, for a typical participant.",
    )
    out.tests(
        [Row(HEADLINE, result.headline[e], ("task score", e), e.capitalize()) for e in EFFECTS],
        "Effects on the logarithm of the task score, each adjusted for the others. A slope is at "
        "the middle of the range, per month or per whole preference scale; a curvature below zero "
        "means that the score levels off or falls again.",
    )
    out.heading("Mixed models, chosen by AIC", 2, room=60)
    if isinstance(result.chosen, NotEstimable):
        out.paragraph(f"No mixed model was fitted. {result.chosen.reason}")
    else:
        _candidates(out, result, result.chosen)
        _chosen(out, result.chosen)
        _diagnostics(out, result.chosen.diagnostics)
        out.paragraph(" ".join(result.notes), "note")
    _own_fits(out, table, result)
    out.methods["Movement task"] = (
        "Gaussian models with a log link, quadratic in preference score and month, as in Zhao et "
        "al. The headline fits each participant alone and tests the mean of their coefficients, "
        "with Holm's correction. The mixed models have a random intercept and are fitted by "
        "maximum likelihood (Laplace). The preference score comes from the fit at the cut-off, and "
        "its own uncertainty is ignored."
    )
    out.methods["Tests"] = analyses.HEADLINES


def _rows(analysis: Analysis, study: MonthlyStudy) -> Iterator[tuple[str, float, int, float]]:
    for finding, course in zip(analysis.findings, study.courses, strict=True):
        tasks = [task for task in course.tasks if task.setting is not None]
        if tasks and finding.accuracy:
            # Rounded, or the last digits of equal settings' scores would pass for variation.
            scores = finding.scores(np.array([task.setting for task in tasks])).round(4)
            for task, preference in zip(tasks, scores, strict=True):
                yield course.code, preference, task.month, task.score


def _in_words(result: TaskScore) -> str:
    def ratio(logarithm: float) -> str:
        return number(np.exp(logarithm))

    test, (own, *others) = result.headline[SLOPE], result.participants.values()
    if not others and isinstance(own, OwnFit) and SLOPE in own.effects:
        return (
            f"Allowing for month, the score's {PER_SCALE} {ratio(own.effects[SLOPE])} "
            f"(95% CI {_interval(own, SLOPE, ratio)}, taking the tasks as independent). This "
            "cannot show cause."
        )
    if not isinstance(test, Finding):
        return f"Its score was not tested against preference. {test.reason}"
    verdict = "is associated" if is_clear(test) else "is not shown to be associated"
    return (
        f"Allowing for month, the score {verdict} with preference: its {PER_SCALE} "
        f"{ratio(test.estimate)} ({evidence(test, ratio)}). This cannot show cause."
    )


def _interval(fit: OwnFit, effect: str, show: Show = number) -> str:
    middle, margin = fit.effects[effect], fit.margins[effect]
    return f"{show(middle - margin)} to {show(middle + margin)}"


def _curves(table: pd.DataFrame, result: TaskScore) -> Figure:
    figure, axes = charts.panels(2, height=2.9, sharey=True)
    styles = charts.styles(table["participant"])
    curves = result.preference_curve, result.month_curve
    for ax, x, curve in zip(axes, AXES, curves, strict=True):
        for i, (code, own) in enumerate(table.groupby("participant", sort=False)):
            aside = 0.6 * ((i + 0.5) / len(styles) - 0.5) * (x == "month")
            ax.plot(own[x] + aside, own["score"], ls="", ms=2.5, mew=0, alpha=0.6, **styles[code])
        if not isinstance(curve, NotEstimable):
            charts.band(ax, curve, x)
        charts.label(ax, AXES[x], SCORE if ax is axes[0] else "")
    charts.whole_numbers(axes[1])
    charts.legend(figure)
    return figure


def _candidates(out: Writer, result: TaskScore, chosen: ChosenModel) -> None:
    rows, failures = [], []
    for model in result.candidates:
        if isinstance(fit := model.fit, MixedFit):
            figures = [fixed(value) for value in (fit.llf, fit.aic, fit.aic - chosen.fit.aic)]
            rows.append([MODELS[model.name], str(fit.n_params), *figures])
            out.record((f"task model {model.name}", "AIC"), fit.aic)
        else:
            rows.append([MODELS[model.name], *[NOT_ESTIMATED] * 4])
            failures.append(f"{MODELS[model.name]}: {fit.reason}")
    out.table(
        ["Predictors", "Parameters", "Log-likelihood", "AIC", "ΔAIC"],
        rows,
        right=range(1, 5),
        shaded=[[model.name for model in result.candidates].index(chosen.name)],
        caption="The candidates, with the chosen one shaded. A gap under 2 is little evidence.",
    )
    if failures:
        out.paragraph(" ".join(failures), "note")


def _chosen(out: Writer, chosen: ChosenModel) -> None:
    fit, rows = chosen.fit, []
    for term, test in chosen.paper.items():
        out.record((f"task model {chosen.name}", term), test.estimate, None, test.p)
        name = term.strip("I()").replace("^2", "²").replace(":", " × ").capitalize()
        interval = f"{number(test.lower)} to {number(test.upper)}"
        figures = [number(test.estimate), number(fit.bse[term]), interval, fixed(test.statistic, 2)]
        rows.append(["Intercept" if term == "(Intercept)" else name, *figures, p_value(test.p)])
    out.table(
        ["Term", "Estimate", "SE", "95% CI", "z", "p"],
        rows,
        right=range(1, 6),
        caption=(
            f"The chosen model, tested as in the paper: {fit.formula}, log link. The tests are "
            f"two-sided and take the task (n = {fit.nobs:,}) as the unit, so they overstate the "
            "evidence when participants' curves differ."
        ),
    )
    out.paragraph(
        f"The SD between {fit.n_groups} participants is {number(fit.random_sd.iloc[0])} on the log "
        f"scale, and the residual SD {number(fit.residual_sd)}. {' '.join(fit.notes)}",
        "note",
    )
    surface = chosen.surface.pivot(index="preference", columns="month", values="mean")
    if min(surface.shape) > 1 and chosen.name != "neither":
        figure, (ax,) = charts.panels(height=2.9)
        figure.set_figwidth(5.5)
        colours = ax.contourf(surface.columns, surface.index, surface, 12, cmap="viridis")
        charts.colour_bar(ax, colours, SCORE)
        charts.label(ax, AXES["month"], AXES["preference"])
        charts.whole_numbers(ax)
        caption = "The response surface: the chosen model's task score for a typical participant."
        out.figure(figure, caption, width=0.75)


def _diagnostics(out: Writer, checks: Diagnostics) -> None:
    out.heading("Residual diagnostics", 2, room=90)
    figure, (quantiles, spread) = charts.panels(2)
    residuals, n = checks.residuals, len(checks.residuals)
    quantiles.plot([0, 1], [0, 1], color=charts.INK, ls=":", zorder=3)
    quantiles.plot((np.arange(n) + 0.5) / n, np.sort(residuals), ".", ms=2, color=charts.BLUE)
    charts.label(quantiles, "Expected if the model is right", "Simulated residual")
    ranks = pd.Series(checks.fitted).rank(pct=True)
    spread.plot(ranks, residuals, ".", ms=2.5, mew=0, alpha=0.6, color=charts.BLUE)
    fifths = pd.Series(residuals).groupby(np.ceil(ranks * 5))
    for level in (0.25, 0.5, 0.75):
        line = fifths.quantile(level)
        spread.axhline(level, color=charts.INK, ls=":", lw=0.8)
        spread.plot((line.index - 0.5) / 5, line, color=charts.ORANGE, marker="s", ms=3)
    charts.label(spread, "Fitted score (rank, 0 to 1)", "Simulated residual")
    out.figure(
        figure,
        f"Where each score falls among {SIMULATIONS} simulated from the chosen model. If it is "
        "right, the points (left) and their quartiles (right) follow the dotted lines.",
    )
    tests = {"uniformity": checks.uniformity_p, "constant spread": checks.spread_p}
    made = {name: p for name, p in tests.items() if p is not None}
    out.paragraph(
        f"Approximate two-sided tests: {', '.join(f'{k} {p_text(p)}' for k, p in made.items())}. "
        f"The variance is {checks.dispersion:.2f} times that simulated. Scores beyond all their "
        f"simulations: {checks.outliers:,}, where {checks.expected_outliers:.1f} are expected."
    )
    if min(made.values()) <= ALPHA:
        out.notice(
            "The residuals depart from the mixed model, so read its bands and p values with care. "
            "The headline tests do not rest on it."
        )


def _cell(fit: OwnFit, effect: str) -> str:
    if effect not in fit.effects:
        return NOT_ESTIMATED
    return f"{number(fit.effects[effect])}\n({_interval(fit, effect)})"


def _own_fits(out: Writer, table: pd.DataFrame, result: TaskScore) -> None:
    out.heading("Each participant's fit", 2, room=50)
    fits = {code: fit for code, fit in result.participants.items() if isinstance(fit, OwnFit)}
    if fits:
        out.table(
            ["Participant", "Tasks", *(effect.capitalize() for effect in EFFECTS)],
            [[code, fit.n, *(_cell(fit, e) for e in EFFECTS)] for code, fit in fits.items()],
            right=range(1, 6),
            size=7.5,
            caption=(
                "Each participant's coefficients on the log scale, with 95% intervals that take "
                "their tasks as independent. A dash: not determined."
            ),
        )
    for code, fit in result.participants.items():
        if isinstance(fit, NotEstimable):
            out.paragraph(f"Not estimated. {fit.reason}", "note", lead=f"{code}:")
    codes = list(fits)
    for some in (codes[i : i + FITS_IN_A_FIGURE] for i in range(0, len(codes), FITS_IN_A_FIGURE)):
        figure, axes = charts.panels(2 * len(some), across=4, height=1.75 + (len(some) == 1))
        for code, pair in zip(some, zip(axes[::2], axes[1::2], strict=True), strict=True):
            own, curves = table[table["participant"] == code], fits[code]
            for ax, x in zip(pair, AXES, strict=True):
                ax.plot(own[x], own["score"], ".", ms=3, mew=0, alpha=0.6, color=charts.BLUE)
                charts.band(ax, getattr(curves, f"{x}_curve"), x)
            charts.label(pair[0], "Preference score", SCORE, code)
            charts.label(pair[1], "Month")
            pair[1].sharey(pair[0])
            charts.whole_numbers(pair[1], 4)
        out.figure(
            figure,
            "Each participant's scores and own fit, with its 95% band. A curve holds the other "
            "predictor at the middle of its range, so it need not pass through the points.",
        )
