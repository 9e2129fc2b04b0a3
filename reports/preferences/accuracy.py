"""The chapters on how well the model predicts answers that it has not seen, and why."""

from statistics import fmean, median

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from optimizer.engine import validation
from optimizer.engine.interface import A_WON
from optimizer.engine.validation import FEWEST_DECIDED, TOSS_UP
from reports import stats
from reports.preferences.findings import Analysis, Finding
from reports.preferences.sentences import named
from reports.stats.accuracy import Association
from reports.stats.calibration import Calibration
from reports.writing import analyses, charts
from reports.writing.wording import (
    NOT_ESTIMATED,
    accuracy,
    counted,
    evidence,
    fixed,
    is_clear,
    percent,
    points,
)
from reports.writing.writer import CHECK, HEADLINE, PAPER, Row, Writer

SUBSAMPLES = 10  # as in Zhao et al.


def compliance(out: Writer, analysis: Analysis) -> None:
    findings = analysis.findings
    header = ["Participant", "Comparisons", "Ties", "Settings"]
    rows = [[f.code, f"{f.comparisons:,}", f"{f.ties:,}", f"{f.settings:,}"] for f in findings]
    text = (
        f"The analysis covers {counted(sum(f.comparisons for f in findings), 'comparison')} by "
        f"{counted(sum(f.comparisons > 0 for f in findings), 'participant')}, with "
        f"{counted(sum(f.ties for f in findings), 'tie')}."
    )
    if dated := [f.participant for f in findings if f.participant.share_answered is not None]:
        header += ["Days due", "Days answered", "Share answered"]
        for row, person in zip(rows, (f.participant for f in findings), strict=True):
            row += [fixed(person.days_due, 0), fixed(person.days_answered, 0)]
            row.append(percent(person.share_answered))
        answered = sum(person.days_answered or 0 for person in dated)
        due = sum(person.days_due or 0 for person in dated)
        text += (
            f" Answers came on {answered:,} of the {counted(due, 'day')} due "
            f"({percent(answered / due)})."
        )
    out.conclude("Compliance", text)
    out.table(
        header,
        rows,
        right=range(1, len(header)),
        caption=(
            "Compliance as the number of comparisons analysed (as in Zhao et al.) and, where days "
            "are known, as the share of all due days with an answer."
        ),
    )


def cross_validation(out: Writer, analysis: Analysis) -> None:
    if not (shares := analysis.accuracies):
        out.paragraph(
            f"Accuracy was not estimated. It needs a fit and {FEWEST_DECIDED} decided answers "
            "from a participant."
        )
        return
    text = f"The model predicted {accuracy(fmean(shares))} of held-out answers"
    if len(shares) > 1:
        text += (
            f" (the mean of {len(shares)} participants, from {percent(min(shares))} to "
            f"{percent(max(shares))})"
        )
    text += "; guessing would predict 50%. Random folds can flatter the model."
    out.conclude("Random folds", text)
    out.paragraph(
        "This is the validation of Zhao et al. In it, neighbouring comparisons share one use of a "
        "setting, and later settings were chosen from earlier answers. "
        "Month-ahead validation has neither fault."
    )
    out.table(
        ["Participant", "Decided answers", "Accuracy", "SD between repeats"],
        [
            [f.code, f.decided, accuracy(f.accuracy.accuracy), f"{points(f.accuracy.sd)} points"]
            if f.accuracy
            else [f.code, f.decided, NOT_ESTIMATED, NOT_ESTIMATED]
            for f in analysis.findings
        ],
        right=range(1, 4),
        caption=(
            "Ten repeats of five-fold cross-validation. The SD shows the luck of the split; it is "
            f"not a standard error. A dash: fewer than {FEWEST_DECIDED} decided answers, or no fit."
        ),
    )
    table = out.tables["participants"] = _participants(analysis)
    test = stats.mean_against_chance(table)
    out.tests(
        [Row(PAPER, test, ("cross-validation", "t test"), show=accuracy)],
        "Cross-validation accuracy against 50%.",
        "Accuracy",
    )
    out.methods["Cross-validation"] = (
        "The decided answers are split at random into five folds, ten times over. For each fold "
        "the whole model, hyperparameters included, is fitted again without it."
    )


def _participants(analysis: Analysis) -> pd.DataFrame:
    rows = [
        (f.code, f.accuracy.accuracy, f.comparisons, f.signal_to_noise)
        for f in analysis.findings
        if f.accuracy
    ]
    table = pd.DataFrame(rows, columns=["participant", "accuracy", "compliance", "snr"])
    return table.astype({"snr": float})


def month_ahead(out: Writer, analysis: Analysis) -> None:
    tables = [_predictions(analysis, f) for f in analysis.findings if f.accuracy]
    if not (tables := [table for table in tables if len(table)]):
        out.paragraph(
            f"This was not estimated. It needs dated answers, {FEWEST_DECIDED} of them decided "
            "after a participant's first month."
        )
        return
    table = out.tables["month_ahead"] = pd.concat(tables, ignore_index=True)
    result, calibration = stats.against_chance(table), stats.check_calibration(table)
    out.conclude(
        "A month ahead",
        f"Fitted to earlier months alone, the model predicted "
        f"{analyses.tally(result.correct, result.total)} decided answers. "
        f"{analyses.against_chance(result)}",
    )
    out.table(
        ["Participant", "Predicted correctly", "Accuracy"],
        [
            [own.participant, analyses.tally(own.correct, own.total), accuracy(own.accuracy)]
            for own in result.participants
        ],
        right=[1, 2],
        caption="Month-ahead predictions. Ties, and predictions of exactly 50%, are left out.",
    )
    covered = set(table["participant"])
    if left_out := [f for f in analysis.findings if f.comparisons and f.code not in covered]:
        out.paragraph(
            f"Left out: {counted(len(left_out), 'participant')}{named(left_out)}. This needs a "
            f"fit, dates on all answers, and {FEWEST_DECIDED} decided ones after the first month.",
            "note",
        )
    rows = analyses.accuracy_rows(result, "month ahead", pooled="For comparison")
    out.tests(rows, "Month-ahead accuracy against 50%.", "Accuracy")
    if isinstance(calibration, Calibration):
        _calibration(out, calibration)
    out.methods["Month-ahead validation"] = (
        "Each month's decided answers are predicted by a model fitted afresh to all earlier "
        "months. A month runs from one programming of the device to the next, or for 30 days "
        "where there are no visits. An answer that is known to share a day with an earlier month "
        "is not scored."
    )
    out.methods |= {"Tests": analyses.HEADLINES, "Mixed models": analyses.MIXED_MODELS}


def _predictions(analysis: Analysis, finding: Finding) -> pd.DataFrame:
    person, months = finding.participant, finding.participant.months
    if months is None or not (
        result := validation.month_ahead(analysis.fitter(person), person.answers, months)
    ):
        return pd.DataFrame()
    probability, won = result.probabilities[0], person.answers.results == A_WON
    table = pd.DataFrame(
        {
            "participant": person.code,
            "month": np.unique(months, return_inverse=True)[1] + 1,
            "probability": probability,
            "outcome": won.astype(int),
            "correct": np.where(
                abs(probability - 0.5) < TOSS_UP, np.nan, (probability > 0.5) == won
            ),
        }
    )
    return table.dropna(subset="probability")


def _calibration(out: Writer, result: Calibration) -> None:
    out.heading("Calibration", 2, room=100)
    text = (
        "A calibrated model is right in 80% of the predictions that it makes with 80% confidence. "
        f"Over {counted(result.n, 'prediction')}, the Brier score is {result.brier:.3f} (0.250 for "
        f"guessing; lower is better) and the log loss {result.log_loss:.3f} (0.693 for guessing)."
    )
    if isinstance(slope := result.slope, stats.Finding):
        fault = "too cautious" if slope.estimate > 1 else "overconfident"
        text += f" The model is {fault}." if is_clear(slope) else " No miscalibration is shown."
    out.paragraph(text)
    figure, (ax,) = charts.panels(height=2.8)
    figure.set_figwidth(4.4)
    predicted, observed = np.array([(b.predicted, b.observed) for b in result.bins]).T
    ax.plot([0.5, 1], [0.5, 1], color=charts.GREY, ls=":")
    ax.plot(predicted, observed, "o-", color=charts.BLUE)
    for each in result.bins:
        at = (each.predicted, each.observed)
        ax.annotate(f"n = {each.n:,}", at, (5, -11), textcoords="offset points", fontsize=7.5)
    charts.accuracy_axis(ax, observed)
    ax.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    charts.label(ax, "Confidence of the prediction", "Predictions that came true")
    caption = "Month-ahead predictions, grouped by confidence. The dotted line is perfect."
    out.figure(figure, caption, width=0.6)
    out.tests(
        [Row(HEADLINE, slope, ("calibration", "slope"))],
        "Calibration slope. Below 1 the model is overconfident, and above 1 too cautious.",
        "Slope",
    )


def explanations(out: Writer, analysis: Analysis) -> None:
    findings = [finding for finding in analysis.findings if finding.accuracy]
    if not findings:
        out.paragraph("No participant has an accuracy to explain.")
        return
    out.paragraph(
        "The signal-to-noise ratio is the range of the fitted preference over the tested settings, "
        "divided by the SD of the noise. At 1, the best tested setting would beat the worst about "
        "three times in four; at 3, nearly always. It comes from the same answers as the accuracy, "
        "so the two are bound to go together. With few answers the prior weighs heavily on it."
    )
    if ratios := [f.signal_to_noise for f in findings if f.signal_to_noise is not None]:
        which = f", as the median of {len(ratios)} participants" * (len(ratios) > 1)
        out.conclude(
            "Signal-to-noise ratio",
            f"The fitted preference spans {median(ratios):.1f} SDs of the noise{which}.",
        )
    if len(findings) == 1:
        out.paragraph("With one participant, accuracy cannot be set against either measure.")
        return
    size, table = min(f.decided for f in findings), _participants(analysis)
    draws = [_subsampled(analysis, finding, size) for finding in findings]
    equal = out.tables["subsamples"] = table[["participant", "snr"]].assign(
        accuracy=[fmean(shares) for shares in draws]
    )
    out.table(
        ["Participant", "Ratio", "Accuracy", f"With {size:,} answers", "Range"],
        [
            [
                f.code,
                fixed(f.signal_to_noise),
                accuracy(whole),
                accuracy(fmean(shares)),
                f"{percent(min(shares))} to {percent(max(shares))}" if shares[1:] else "",
            ]
            for f, whole, shares in zip(findings, table["accuracy"], draws, strict=True)
        ],
        right=range(1, 5),
        caption=(
            f"Signal-to-noise ratio and cross-validation accuracy; and the mean and range of the "
            f"accuracy in {SUBSAMPLES} random subsamples, each as large as the smallest data set. "
            "A dash: no answer goes against the fit, so the noise cannot be estimated."
        ),
    )
    out.methods["Equal-size subsamples"] = (
        "Each subsample draws decided answers without replacement and is cross-validated once, in "
        "five folds. A participant with no more answers than that keeps their full result."
    )
    _regressions(out, table, equal)


def _subsampled(analysis: Analysis, finding: Finding, size: int) -> list[float]:
    if finding.decided == size and finding.accuracy:
        return [finding.accuracy.accuracy]
    answers, fit = finding.participant.answers, analysis.fitter(finding.participant)
    decided = np.flatnonzero(validation.is_decided(answers))
    rng = np.random.default_rng(analysis.seed)
    samples = [
        answers[np.sort(rng.choice(decided, size, replace=False))] for _ in range(SUBSAMPLES)
    ]
    results = [validation.cross_validate(fit, some, analysis.seed, repeats=1) for some in samples]
    return [result.accuracy for result in results if result]


def _regressions(out: Writer, table: pd.DataFrame, equal: pd.DataFrame) -> None:
    panels = [
        (table, "compliance", "Comparisons", "All answers"),
        (table, "snr", "Signal-to-noise ratio", "All answers"),
        (equal, "snr", "Signal-to-noise ratio", "Equal-size subsamples"),
    ]
    lines = [stats.accuracy_against(rows, column) for rows, column, *_ in panels]
    described = [
        (PAPER, ("accuracy against", "compliance"), "Per 100 comparisons", 100),
        (PAPER, ("accuracy against", "snr"), "Per unit of the ratio", 1),
        (
            CHECK,
            ("subsample accuracy against", "snr"),
            "Per unit of the ratio, in equal-size subsamples",
            1,
        ),
    ]
    rows = []
    for line, (role, key, about, per) in zip(lines, described, strict=True):
        if isinstance(line, Association):
            about += f"; r = {fixed(line.correlation, 2)}"
        result = line.slope if isinstance(line, Association) else line
        rows.append(Row(role, result, key, about, lambda slope, per=per: points(per * slope)))  # type: ignore[misc]
    if any(isinstance(line, Association) for line in lines):
        out.figure(
            _scatter(panels, lines),
            "Cross-validation accuracy against compliance and signal-to-noise ratio, with "
            "least-squares lines. The dashed line is guessing.",
        )
    out.tests(rows, "Accuracy gained, in percentage points.", "Slope")
    if isinstance(slope := rows[0].result, stats.Finding):
        link = "goes with" if is_clear(slope) else "is not shown to go with"
        out.paragraph(
            f"Accuracy {link} compliance: {rows[0].show(slope.estimate)} points per 100 "
            f"comparisons ({evidence(slope, rows[0].show)})."
        )


def _scatter(
    panels: list[tuple[pd.DataFrame, str, str, str]], lines: list[Association | stats.NotEstimable]
) -> Figure:
    figure, axes = charts.panels(len(panels), sharey=True)
    styles = charts.styles(panels[0][0]["participant"])
    for ax, (table, column, name, title), line in zip(axes, panels, lines, strict=True):
        for code, x, y in table[["participant", column, "accuracy"]].itertuples(index=False):
            ax.plot(x, y, ls="", ms=5, **styles[code])
        if isinstance(line, Association):
            ends = table[column].agg(["min", "max"])
            ax.plot(ends, line.intercept + line.slope.estimate * ends, color=charts.INK, lw=1)
        charts.label(ax, name, "Cross-validation accuracy" if ax is axes[0] else "", title)
    charts.accuracy_axis(axes[0], [share for rows, *_ in panels for share in rows["accuracy"]])
    for ax in axes[1:]:
        ax.axhline(0.5, color=charts.GREY, linestyle="--", linewidth=0.8)
    charts.legend(figure)
    return figure
