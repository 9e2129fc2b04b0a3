"""How the analyses that both kinds of study use are printed."""

from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib.figure import Figure

from reports.stats import Finding, NotEstimable, accuracy
from reports.stats.trends import Trend
from reports.writing import charts, wording
from reports.writing.wording import Show, evidence, is_clear
from reports.writing.writer import CHECK, HEADLINE, PAPER, Row, Writer

MIXED_MODELS = (
    "Participants are the one grouping factor. Linear models use REML and Satterthwaite's degrees "
    "of freedom. Binomial models use adaptive quadrature (Laplace with random slopes) and t on the "
    "degrees of freedom between participants, as Wald's z is too liberal with few of them."
)
ZHAO = (
    "Zhao et al. (2021). Optimization of spinal cord stimulation using Bayesian preference "
    "learning and its validation. IEEE TNSRE, doi:10.1109/TNSRE.2021.3113636."
)
LEE = (
    "Lee et al. (2023). User preference optimization for control of ankle exoskeletons using "
    "sample efficient active learning. Science Robotics, doi:10.1126/scirobotics.adg3705."
)
HEADLINES = (
    "Shaded rows are the headline analyses, which treat the participant as the unit. Rows marked "
    "“As in the paper” repeat the published method for comparison; most of them give p values that "
    "are too small when participants differ. Intervals are two-sided, at 95%, even beside a "
    "one-sided test, and have no Holm correction. No p value allows for interim looks, or for "
    "tests in other sections."
)
_TERMS = {
    accuracy.PARTICIPANT_T: "t test",
    accuracy.MIXED: "mixed model",
    accuracy.POOLED: "pooled",
}


def accuracy_rows(
    result: accuracy.Accuracy, analysis: str, about: str = "", pooled: str = PAPER
) -> list[Row]:
    roles = (HEADLINE, result.headline), (CHECK, result.alternative), (pooled, result.paper)
    return [
        Row(
            role,
            test,
            (analysis, _TERMS[test.method] if isinstance(test, Finding) else ""),
            about,
            wording.accuracy,
        )
        for role, test in roles
    ]


def against_chance(result: accuracy.Accuracy) -> str:
    """A sentence on the headline test, or on what can be said without it."""
    test, pooled = result.headline, result.paper
    if isinstance(test, Finding):
        who = "A typical participant's" if test.method == accuracy.MIXED else "The mean"
        verdict = "is better than chance" if is_clear(test) else "is not shown to beat chance"
        figures = f"{wording.accuracy(test.estimate)} ({evidence(test, wording.accuracy)})"
        sentence = f"{who} accuracy, {figures}, {verdict}."
        if is_clear(test) and test.lower < 0.5:
            sentence += " The margin is narrow: the interval, which is two-sided, includes 50%."
        return sentence
    if not result.total:
        return "Every comparison was undecided, so there is no accuracy."
    if len(result.participants) == 1 and isinstance(pooled, Finding):
        return (
            f"Taking {result.participants[0].participant}'s comparisons as independent, the "
            "accuracy is "
            f"{wording.accuracy(pooled.estimate)} ({evidence(pooled, wording.accuracy)})."
        )
    return f"It was not tested against chance. {test.reason}"


def tally(correct: int, total: int) -> str:
    return f"{correct:,} of {total:,}"


def trend_tests(
    out: Writer, trends: Sequence[Trend], caption: str, shows: Mapping[str, Show] | None = None
) -> None:
    rows = [
        Row(role, test, (t.measure, term), t.measure, (shows or {}).get(t.measure, wording.number))
        for t in trends
        for role, test, term in [
            (HEADLINE, t.headline, "trend"),
            (PAPER, t.paper, "trend, random intercept"),
        ]
    ]
    out.tests(rows, caption, "Slope")


def trend_figure(
    trends: Sequence[Trend], table: pd.DataFrame, time: str, units: Mapping[str, str]
) -> Figure:
    """`table` has participant, measure, time and value; `units` label each measure's axis."""
    figure, axes = charts.panels(len(trends), height=2.2)
    styles = charts.styles(table["participant"])
    for ax, trend in zip(axes, trends, strict=True):
        rows = table[table["measure"] == trend.measure].sort_values("time", kind="stable")
        for code, own in rows.groupby("participant"):
            ax.plot(own["time"], own["value"], ms=3, lw=0.6, alpha=0.8, **styles[code])
        if not isinstance(trend.line, NotEstimable):
            ax.margins(y=0.15)
            ax.set_ylim(ax.get_ylim())  # or a band with few degrees of freedom flattens the data
            charts.band(ax, trend.line, "time", "Mean trend with 95% band")
        charts.label(ax, time, units[trend.measure], trend.measure)
        charts.whole_numbers(ax)
    charts.legend(figure)
    return figure


def trends_in_words(trends: Sequence[Trend], over: str) -> str:
    tested = {t.measure: t.headline for t in trends if isinstance(t.headline, Finding)}
    if not tested:
        first = trends[0].headline
        return f"No trend was tested. {first.reason if isinstance(first, NotEstimable) else ''}"
    clear = [
        f"{measure} {'rose' if test.estimate > 0 else 'fell'}: "
        f"{wording.number(test.estimate)} a {over} ({evidence(test)})."
        for measure, test in tested.items()
        if is_clear(test)
    ]
    if rest := len(tested) - len(clear):
        measures = wording.counted(rest, "other measure" if clear else "measure")
        clear.append(f"For {measures}, no trend over {over}s is shown; one may still exist.")
    return " ".join(clear)
