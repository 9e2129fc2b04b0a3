"""The chapters on the settings themselves: where tuning went, and where it ended."""

from collections import Counter

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from devices.space import Array
from reports import stats
from reports.live.data import STANCE, Landscape, LiveStudy, Trial
from reports.stats.wearers import Spread, VarianceComponents
from reports.writing import charts
from reports.writing.wording import (
    NOT_ESTIMATED,
    counted,
    fixed,
    in_sentence,
    listed,
    number,
    percent,
)
from reports.writing.writer import Writer

PHASE, TORQUE = "Gait phase (% of the stride)", "Torque (N·m)"
TRIALS_IN_A_FIGURE = 3


def optima_table(study: LiveStudy) -> pd.DataFrame:
    """Each trial's optimised numbers."""
    rows = [
        (wearer.code, trial.number, parameter.heading, value)
        for wearer, trial in study.analysed
        if trial.optimum is not None
        for parameter, value in zip(study.space.parameters, trial.optimum, strict=True)
        if not parameter.choices
    ]
    return pd.DataFrame(rows, columns=["participant", "trial", "parameter", "value"])


def optimised(out: Writer, study: LiveStudy) -> None:
    table = out.tables["optima"] = optima_table(study)
    numeric = {p.heading: p for p in study.space.parameters if not p.choices}
    if spreads := stats.parameter_spread(table):
        means = [
            f"{in_sentence(p.title)} {number(spread.mean)} {p.unit}".strip().replace(" %", "%")
            for p, spread in zip(numeric.values(), spreads, strict=True)
        ]
        out.conclude("Optimised parameters", f"The means are {listed(means)}.")
        figure, axes = charts.panels(len(numeric), across=2, height=2.0)
        for ax, (heading, parameter) in zip(axes, numeric.items(), strict=True):
            charts.dots_by_participant(ax, table[table["parameter"] == heading], "value")
            charts.parameter_axis(ax, parameter)
            charts.label(ax, y=heading)
        charts.legend(figure)
        out.figure(figure, "Optimised parameters by wearer. Each axis spans the device's range.")
        if table["participant"].nunique() > 1:
            _spreads(out, spreads)
    if study.exoboot:
        out.figure(
            _mean_profiles(study),
            "Each wearer's optimised torque profile, averaged over their trials.",
            width=0.8,
        )
    out.table(
        ["Wearer", "Trials", *(parameter.heading for parameter in study.space.parameters)],
        [
            [wearer.code, len(wearer.analysed), *_own(study, _optima(wearer.analysed))]
            for wearer in study.wearers
            if wearer.analysed
        ],
        right=range(1, 2 + len(study.space.parameters)),
        caption="Each wearer's optimised parameters: mean (SD) over their trials.",
    )


def _optima(trials: list[Trial]) -> Array:
    return np.array([trial.optimum for trial in trials])


def _own(study: LiveStudy, optima: Array) -> list[str]:
    cells = []
    for parameter, values in zip(study.space.parameters, optima.T, strict=True):
        if parameter.choices:
            counts = Counter(parameter.choices[round(value)] for value in values)
            cells.append(", ".join(f"{name} ({count}×)" for name, count in counts.most_common()))
        else:
            spread = f" ({values.std(ddof=1):.2g})" if len(values) > 1 else ""
            cells.append(number(values.mean()) + spread)
    return cells


def _spreads(out: Writer, spreads: tuple[Spread, ...]) -> None:
    rows = []
    remarks: dict[str, list[str]] = {}
    for spread in spreads:
        model, components = spread.headline, [NOT_ESTIMATED] * 3
        if isinstance(model, VarianceComponents):
            components = [number(model.within_sd), number(model.between_sd), fixed(model.icc, 2)]
            out.record((spread.parameter, "within SD"), model.within_sd)
            out.record((spread.parameter, "between SD"), model.between_sd)
        notes = model.notes if isinstance(model, VarianceComponents) else [model.reason]
        for note in notes:
            remarks.setdefault(note, []).append(spread.parameter)
        ends = f"{number(spread.lowest)} to {number(spread.highest)}"
        described = [number(spread.mean_within_sd), number(spread.sd_of_means)]
        rows.append([spread.parameter, number(spread.mean), ends, *components, *described])
    model_header = ["SD within", "SD between", "ICC"]
    out.table(
        ["Parameter", "Mean", "Wearers' means", *model_header, "Mean of SDs", "SD of means"],
        rows,
        right=range(1, 8),
        size=8,
        caption=(
            "Spread within and between wearers, from a linear mixed model; ICC is the share of the "
            "variance that lies between them. The last two columns describe the same as Lee et al. "
            "do; the SD of means includes noise from within wearers."
        ),
    )
    for note, parameters in remarks.items():
        out.paragraph(note, "note", lead=f"{listed(parameters)}:")


def _mean_profiles(study: LiveStudy) -> Figure:
    figure, (ax,) = charts.panels(height=2.5)
    figure.set_figwidth(5.9)
    wearers = [wearer for wearer in study.wearers if wearer.analysed]
    styles = charts.styles(wearer.code for wearer in wearers)
    means = np.array([study.curves(_optima(wearer.analysed)).mean(0) for wearer in wearers])
    for wearer, curve in zip(wearers, means, strict=True):
        ax.plot(STANCE, curve, lw=1, ms=3, markevery=[curve.argmax()], **styles[wearer.code])
    if len(wearers) > 1:
        ax.plot(STANCE, means.mean(0), color=charts.INK, lw=2, label="Mean of wearers")
    ax.set_ylim(bottom=0)
    charts.label(ax, PHASE, TORQUE)
    charts.legend(figure)
    return figure


def landscapes(out: Writer, study: LiveStudy) -> None:
    if not study.landscapes:
        out.paragraph("The study had trained no RankNet, and no trial used one.")
        return
    out.paragraph(
        "RankNet learns from earlier wearers which settings tend to be liked. RankCMA-ES uses it "
        "to pick what to offer next. A gap of 1 between two scores means odds of about 3 to 1."
    )
    for landscape in study.landscapes:
        source = "made-up wearers" if landscape.synthetic else "earlier wearers"
        out.figure(
            _landscape(study, landscape),
            f"{landscape.name}, used in {counted(landscape.trials, 'trial')} analysed here. It was "
            f"trained on {counted(landscape.pairs, 'pair')} from {source} (accuracy on those "
            f"held out: {percent(landscape.accuracy)}). Any other parameters are at their "
            "mid-range. Dots are this study's optimised settings.",
            width=0.75,
        )


def _landscape(study: LiveStudy, landscape: Landscape) -> Figure:
    figure, (ax,) = charts.panels(height=3.0)
    figure.set_figwidth(5.5)
    optima = _optima([trial for _, trial in study.analysed])[:, landscape.columns].T
    headings = [study.space.parameters[column].heading for column in landscape.columns]
    if len(landscape.columns) == 2:
        colours = ax.pcolormesh(*landscape.levels, landscape.scores.T, shading="nearest")
        charts.colour_bar(ax, colours, "Score (log odds)")
    else:
        ax.plot(*landscape.levels, landscape.scores, color=charts.BLUE)
        optima = np.array([optima[0], np.interp(optima[0], landscape.levels[0], landscape.scores)])
    ax.plot(*optima, "o", ms=4.5, mfc="white", mec="black", clip_on=False)
    for axis, column in zip((ax.xaxis, ax.yaxis), landscape.columns, strict=False):
        if choices := study.space.parameters[column].choices:
            axis.set_ticks(range(len(choices)), [charts.literal(name[:18]) for name in choices])
    charts.label(ax, *[*headings, "Score (log odds)"][:2])
    return figure


def progression(out: Writer, study: LiveStudy) -> None:
    wrong = sum(int((trial.won == 0).sum()) for _, trial in study.analysed)
    out.paragraph(
        "The upper row of each figure shows the favourite after each tuning choice, over all the "
        "settings that were offered. The lower row shows the random settings of the validation; "
        f"{wrong:,} of them won against the optimised one, and these are drawn in bold."
    )
    for wearer in (wearer for wearer in study.wearers if wearer.analysed):
        out.heading(f"Wearer {wearer.code}", 2)
        trials = wearer.analysed
        for start in range(0, len(trials), TRIALS_IN_A_FIGURE):
            out.figure(
                _progress(study, trials[start : start + TRIALS_IN_A_FIGURE]),
                f"{wearer.code}: progression in tuning (above), and validation (below).",
                width=0.95,
            )


def _progress(study: LiveStudy, trials: list[Trial]) -> Figure:
    figure, axes = charts.panels(2 * len(trials), len(trials), 2.05, sharey=True)
    scale = ScalarMappable(Normalize(1, max(len(t.tuning) for t in trials)), colormaps["viridis_r"])
    for trial, above, below in zip(trials, axes, axes[len(trials) :], strict=False):
        order = scale.to_rgba(np.arange(1, len(trial.favourites) + 1))
        offered = trial.tuning.settings
        _lines(study, above, offered, colors="#d5dce4", linewidths=0.5, label="Offered")
        _lines(study, above, trial.favourites, colors=order, linewidths=0.8)
        lost, won = trial.randoms[trial.won != 0], trial.randoms[trial.won == 0]
        _lines(study, below, lost, colors=charts.COLOURS[4], linewidths=0.6, label="Random")
        _lines(study, below, won, colors=charts.ORANGE, linewidths=2, label="Random, and chosen")
        for ax in (above, below):
            best = _optima([trial])
            _lines(study, ax, best, colors="black", linewidths=1.3, ls="--", label="Optimised")
            ax.autoscale_view()
        charts.label(above, title=f"Trial {trial.number}")
        charts.label(below, PHASE if study.exoboot else "")
    for ax in axes[:: len(trials)]:
        ax.set_ylabel(TORQUE if study.exoboot else "Share of the range", fontsize=charts.FONT)
    axes[0].set_ylim(bottom=0)
    charts.colour_bar(axes[len(trials) - 1], scale, "Favourite after choice", whole=True)
    charts.legend(figure)
    return figure


def _lines(study: LiveStudy, ax: Axes, settings: Array, **look: object) -> None:
    """Torque profiles or, for another device, a line across its parameters."""
    if study.exoboot:
        x, heights = STANCE, study.curves(settings)
    else:
        names = [charts.literal(parameter.title, 12) for parameter in study.space.parameters]
        ax.set_xticks(range(len(names)), names, rotation=90 if len(names) > 3 else 0)
        x = np.repeat(np.arange(len(names)), 2) + np.tile([-0.2, 0.2], len(names))
        heights = np.repeat(study.space.to_unit(settings), 2, axis=1)
    ax.add_collection(LineCollection([np.column_stack([x, y]) for y in heights], **look))  # type: ignore[arg-type]
