"""Where each participant's optimum lies, and how far one person's would suit another."""

import numpy as np
from matplotlib.figure import Figure

from devices.space import Array, Parameter, Space
from reports.monthly.data import MonthlyStudy
from reports.preferences.findings import Analysis, Finding
from reports.writing import charts
from reports.writing.wording import fixed, in_sentence, listed, percent
from reports.writing.writer import Writer

FAVOURED = 0.8  # the preference score from which a setting counts as one of a participant's best
GRID = 1500  # settings at which the favoured regions are compared


def overlap(out: Writer, analysis: Analysis, study: MonthlyStudy) -> None:
    # Someone who is still comparing electrode configurations has no optimum on the shared scale.
    space = Space(parameters=study.space.parameters)
    found = [
        f
        for f in analysis.findings
        if f.has_optimum and f.participant.space.parameters == space.parameters
    ]
    if not found:
        out.paragraph("No participant has an optimum on one electrode configuration yet.")
        return
    optima = np.array([f.setting for f in found])
    grid = np.vstack([optima, space.candidates(GRID, np.random.default_rng(out.seed))])
    scores = np.array([f.scores(grid) for f in found])
    favoured = (scores >= FAVOURED) & np.array([f.participant.space.allows(grid) for f in found])
    if len(found) > 1:
        common = grid[np.lexsort([scores.mean(0), favoured.sum(0)])[-1]]
        out.conclude(
            "Optima",
            f"The optima of {len(found)} participants have {_spans(space, optima)}. The most "
            f"widely favoured setting, {space.show(space.decode(common))}, suits "
            f"{favoured.sum(0).max()} of them.",
        )
    _table(out, space, found, scores, favoured)
    out.figure(
        _figure(space, found, grid, favoured),
        "Each participant's optimum (dot) and the span of the settings that they favour (bar).",
    )
    if len(found) > 1 and len(space.parameters) == 2 and not space.categorical.any():
        out.figure(
            _map(space, found),
            "How many participants favour each setting. Stars are their optima.",
            width=0.75,
        )
    out.methods["Preference score"] = (
        "The fitted preference, scaled for each participant from 0 at their worst tested setting "
        f"to 1 at their best. Settings that score {FAVOURED} or more count as favoured."
    )


def _spans(space: Space, optima: Array) -> str:
    def span(p: Parameter, values: Array) -> str:
        if p.choices:
            return " or ".join(p.choices[round(value)] for value in np.unique(values))
        low, high = values.min(), values.max()
        return p.show(low) if low == high else f"from {low:.6g} to {p.show(high)}"

    columns = zip(space.parameters, optima.T, strict=True)
    return listed([f"{in_sentence(p.title)} {span(p, values)}" for p, values in columns])


def _table(out: Writer, space: Space, found: list[Finding], scores: Array, favoured: Array) -> None:
    header = ["Participant", *(p.heading for p in space.parameters)]
    rows = [[f.code, *(_optimum(f, p) for p in space.parameters)] for f in found]
    caption = "Each participant's optimum."
    if any(f.outlook for f in found):
        caption += " In brackets, the range that holds the best value with 90% probability."
    if (n := len(found)) > 1:
        header += ["Overlap with the others", "Score of the others' optima"]
        caption += (
            " Overlap is the share of two participants' favoured settings that both favour; the "
            "score is this participant's own, from 0 to 1. Both are means over the others."
        )
        both = favoured[:, n:].astype(float) @ favoured[:, n:].T
        shares = both / np.maximum(both.diagonal()[:, None] + both.diagonal() - both, 1)
        for i, row in enumerate(rows):
            others = np.arange(n) != i
            row += [percent(shares[i, others].mean()), fixed(scores[i, :n][others].mean(), 2)]
    out.table(header, rows, right=range(1, len(header)), caption=caption)


def _optimum(finding: Finding, parameter: Parameter) -> str:
    value = (finding.best or {})[parameter.name]
    if isinstance(value, str):
        return value
    ends = finding.outlook.ranges.get(parameter.name) if finding.outlook else None
    return f"{value:.4g}" + (f" ({ends[0]:.4g} to {ends[1]:.4g})" if ends else "")


def _figure(space: Space, found: list[Finding], grid: Array, favoured: Array) -> Figure:
    figure, axes = charts.panels(len(space.parameters), across=2, height=2.1)
    for column, (ax, parameter) in enumerate(zip(axes, space.parameters, strict=True)):
        for i, own in enumerate(favoured):
            values = np.append(grid[own, column], grid[i, column])
            thickness = min(8, 140 / len(found))
            ax.vlines(i, values.min(), values.max(), color=charts.BLUE, alpha=0.3, lw=thickness)
        ax.plot(grid[: len(found), column], "o", color=charts.INK, ms=4, clip_on=False)
        charts.participant_axis(ax, [finding.code for finding in found])
        charts.label(ax, y=parameter.heading)
        charts.parameter_axis(ax, parameter)
    return figure


def _map(space: Space, found: list[Finding]) -> Figure:
    x, y = (parameter.levels(50) for parameter in space.parameters)
    mesh = np.stack(np.meshgrid(x, y), -1).reshape(-1, 2)
    counts = sum((f.scores(mesh) >= FAVOURED) & f.participant.space.allows(mesh) for f in found)
    figure, (ax,) = charts.panels(height=3.1)
    figure.set_figwidth(5.5)
    layer = np.reshape(counts, (len(y), len(x)))
    colours = ax.pcolormesh(x, y, layer, cmap="Blues", vmin=0, vmax=len(found), shading="nearest")
    optima = np.array([finding.setting for finding in found])
    ax.plot(*optima.T, "*", ms=11, mfc="white", mec="black", clip_on=False)
    charts.colour_bar(ax, colours, "Participants", whole=True)
    charts.label(ax, *(parameter.heading for parameter in space.parameters))
    return figure
