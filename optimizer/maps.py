"""Pictures of one participant's preferences. No Django, and no pyplot: its state is global."""

import math
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter

from clinic.figures import png_of
from devices.space import Array, Parameter, Space
from optimizer.contrast import against_average
from optimizer.engine.interface import Answers, Model

Region = Callable[[Array], Array]  # (n, d) settings to (n,) booleans

WIDTH, DPI, FONT = 7.4, 170, 9  # inches, dots an inch, points
LEVELS = 72  # values drawn along an axis, at most
CLOSE_UP = 0.2  # of each parameter's range, on either side of the best setting
MOST_FOR_PLANES = 6  # more parameters than this get one curve each
LEAST_SPAN = 2.0  # noise SDs that a scale covers, so that a flat map looks flat
PREFERENCE, UNCERTAINTY = "Preference (noise SDs)", "Uncertainty (noise SDs)"

# Kinds of mark differ in shape, and recency in lightness: hue is never the only cue.
RECENCY = colormaps["Oranges"]
# The star is large enough to show around a proposal of the same setting.
BEST: dict[str, Any] = {"marker": "*", "ms": 20, "mfc": "#ffffff", "mec": "black", "ls": ""}
PROPOSED: dict[str, Any] = {"marker": "D", "ms": 6.5, "mfc": "#e7298a", "mec": "white", "ls": ""}
HATCH, HATCH_COLOUR, OUTLINE, CURVE = "////", "#333333", "#d81b60", "#17507d"


def preference_map(
    space: Space,
    model: Model | None,
    answers: Answers,
    best: Array | None,
    proposed: Array | None = None,
    region: Region | None = None,
    *,
    close_up: bool = False,
    mark_best: bool = True,
    region_label: str = "Search region",
) -> bytes:
    """A PNG of the preference and its uncertainty, in slices through `best`.

    Without a model it shows only settings and limits; without `best` it slices through the middle.
    Pass `mark_best=False` where the answers do not single that setting out.
    """
    dimensions = len(space.parameters)
    drawing = _Drawing(
        space=space,
        model=model,
        answers=answers,
        through=space.from_unit(np.full(dimensions, 0.5)) if best is None else np.asarray(best),
        proposed=np.reshape([] if proposed is None else proposed, (-1, dimensions)),
        region=region,
        region_label=region_label,
        close_up=close_up,
        mark_best=mark_best and best is not None,
    )
    return png_of(drawing.figure(), DPI)


def outcome_maps(space: Space, fits: Mapping[str, tuple[Model, Answers, Array, bool]]) -> bytes:
    """A PNG with one small map for each outcome, on one scale, over the first two parameters.

    Each outcome has its model, its answers, the setting to slice through, and whether to mark it.
    """
    columns, nothing = _varied(space)[:2], np.empty((0, len(space.parameters)))
    drawings = [
        _Drawing(space, model, answers, best, nothing, None, "", False, marked)
        for model, answers, best, marked in fits.values()
    ]
    slices = [drawing._slice(columns) for drawing in drawings]
    down = math.ceil(len(fits) / 3)
    figure = Figure((WIDTH, 1.2 + 1.75 * down), layout="constrained")
    grid = figure.subplots(down, min(len(fits), 3), squeeze=False, sharey=True)
    axes = grid.ravel()[: len(fits)]
    if len(columns) == 2:
        scale = Normalize(*_span(np.concatenate([cut.mean.ravel() for cut in slices])))
        _colour(axes, slices, "mean", "viridis", scale, PREFERENCE)
    for ax, title, drawing, cut in zip(axes, fits, drawings, slices, strict=True):
        if len(columns) == 2:
            _overlay(ax, cut.edges, cut.excluded, cut.inside)
            _label(ax.yaxis, space.parameters[columns[1]], cut.edges[1])
        else:
            ax.errorbar(cut.levels[0], cut.mean, 2 * cut.sd, color=CURVE, elinewidth=0.3)
            ax.set_ylabel(PREFERENCE, fontsize=FONT)
        if drawing.mark_best:
            height = [cut.mean.max()] * (2 - len(columns))
            ax.plot(*drawing.through[columns], *height, **BEST)
        _label(ax.xaxis, space.parameters[columns[0]], cut.edges[0])
        ax.yaxis.label.set_visible(ax in grid[:, 0])
        ax.set_title(textwrap.fill(title, 26, max_lines=2), fontsize=FONT, parse_math=False)
    for ax in grid.ravel()[len(fits) :]:
        ax.remove()
    return png_of(figure, DPI)


def _varied(space: Space) -> list[int]:
    return [i for i, parameter in enumerate(space.parameters) if parameter.count > 1] or [0]


@dataclass(frozen=True)
class _Slice:
    """The settings along one or two parameters, with the others held."""

    columns: list[int]
    levels: list[Array]  # for each column
    edges: list[Array]  # of the cells around the levels
    mean: Array  # this and the rest: one axis for each column
    sd: Array
    excluded: Array
    inside: Array


@dataclass(frozen=True)
class _Drawing:
    space: Space
    model: Model | None
    answers: Answers
    through: Array
    proposed: Array
    region: Region | None
    region_label: str
    close_up: bool
    mark_best: bool

    def figure(self) -> Figure:
        varied = _varied(self.space)
        if 2 <= len(varied) <= MOST_FOR_PLANES:
            if len(varied) % 2:
                varied.insert(-1, varied[0])  # the odd one out is paired with the first
            slices = [self._slice(varied[i : i + 2]) for i in range(0, len(varied), 2)]
            figure = self._planes(slices)
        else:
            slices = [self._slice([column]) for column in varied]
            figure = self._curves(slices)
        handles = self._legend(slices)
        figure.legend(
            handles=handles,
            loc="outside lower center",
            ncols=5 if len(handles) <= 5 else 4,
            frameon=False,
            fontsize=FONT,
            columnspacing=1.0,
            handletextpad=0.4,
        )
        return figure

    def _slice(self, columns: list[int]) -> _Slice:
        parameters = [self.space.parameters[column] for column in columns]
        levels = [self._levels(column) for column in columns]
        mesh = np.stack(np.meshgrid(*levels, indexing="ij"), -1)
        settings = np.tile(self.through.astype(float), (mesh[..., 0].size, 1))
        settings[:, columns] = mesh.reshape(-1, len(columns))
        mean = sd = np.full(len(settings), np.nan)
        if self.model:
            tested = self.answers.settings if len(self.answers) else self.through[None]
            mean, sd = against_average(self.model, settings, tested)
        excluded = np.zeros(len(settings), bool)
        for limit in self.space.limits:
            excluded |= ~limit.allows(self.space, settings)
        inside = self.region(settings) if self.region else np.zeros(len(settings), bool)
        edges = [_edges(p, values) for p, values in zip(parameters, levels, strict=True)]
        layers = (np.reshape(layer, mesh.shape[:-1]) for layer in (mean, sd, excluded, inside))
        return _Slice(columns, levels, edges, *layers)

    def _levels(self, column: int) -> Array:
        parameter = self.space.parameters[column]
        if parameter.choices:
            return np.arange(len(parameter.choices), dtype=float)
        if not self.close_up:
            return parameter.levels(LEVELS)
        centre = np.clip(parameter.to_unit(self.through[[column]])[0], CLOSE_UP, 1 - CLOSE_UP)
        return np.unique(parameter.from_unit(centre + np.linspace(-CLOSE_UP, CLOSE_UP, LEVELS)))

    def _planes(self, slices: list[_Slice]) -> Figure:
        height = 1.3 + (2.9 if len(slices) == 1 else 2.55) * len(slices)
        figure = Figure((WIDTH, height), layout="constrained")
        axes = figure.subplots(len(slices), 2 if self.model else 1, squeeze=False, sharey="row")
        if self.model:
            low, high = _span(np.concatenate([cut.mean.ravel() for cut in slices]))
            most_sd = max(LEAST_SPAN / 4, *(cut.sd.max() for cut in slices))
            _colour(axes[:, 0], slices, "mean", "viridis", Normalize(low, high), PREFERENCE)
            _colour(axes[:, 1], slices, "sd", "Blues", Normalize(0, most_sd), UNCERTAINTY)
        for row, cut in zip(axes, slices, strict=True):
            for ax in row:
                _overlay(ax, cut.edges, cut.excluded, cut.inside)
                self._mark(ax, cut.columns, lambda points: points.T)
                for axis, column, edges in zip(
                    (ax.xaxis, ax.yaxis), cut.columns, cut.edges, strict=True
                ):
                    _label(axis, self.space.parameters[column], edges)
            for ax in row[1:]:
                ax.set_ylabel("")
            self._say_what_is_held(row[0], cut.columns)
        return figure

    def _curves(self, slices: list[_Slice]) -> Figure:
        across = min(len(slices), 3 if len(slices) <= 12 else 4)
        down = math.ceil(len(slices) / across)
        figure = Figure((WIDTH, 3.7 if down == 1 else 0.9 + 1.8 * down), layout="constrained")
        axes = figure.subplots(down, across, squeeze=False, sharey=True).ravel()
        ends = np.concatenate([cut.mean + sign * 2 * cut.sd for cut in slices for sign in (-1, 1)])
        low, high = _span(ends) if self.model else (-1.0, 1.0)
        rug = low - 0.08 * (high - low)  # settings are marked below the curves
        limits = np.array([low - 0.16 * (high - low), high + 0.05 * (high - low)])
        for ax, cut in zip(axes, slices, strict=False):
            parameter, x = self.space.parameters[cut.columns[0]], cut.levels[0]
            if self.model and (parameter.choices or len(x) == 1):
                ax.errorbar(x, cut.mean, 2 * cut.sd, fmt="s", color=CURVE, capsize=4)
            elif self.model:
                band = (cut.mean - 2 * cut.sd, cut.mean + 2 * cut.sd)
                ax.fill_between(x, *band, color=CURVE, alpha=0.18, linewidth=0)
                ax.plot(x, cut.mean, color=CURVE)
            _overlay(ax, [cut.edges[0], limits], cut.excluded[:, None], cut.inside[:, None])
            self._mark(
                ax, cut.columns, lambda points: np.array([points[:, 0], [rug] * len(points)])
            )
            _label(ax.xaxis, parameter, cut.edges[0])
            ax.set_ylim(*limits)
            ax.yaxis.set_tick_params(labelsize=FONT)
            ax.yaxis.set_visible(self.model is not None)
        for ax in axes[len(slices) :]:
            ax.remove()
        if self.model:
            figure.supylabel(PREFERENCE, fontsize=FONT)
        if len(slices) == 1:
            self._say_what_is_held(axes[0], slices[0].columns)
        return figure

    def _mark(self, ax: Axes, columns: list[int], place: Callable[[Array], Array]) -> None:
        """Tested, proposed and best settings, projected onto the slice."""
        if len(self.answers):
            points, counts, recency = _tested(self.answers, columns)
            # Dots shrink as they grow many, to leave the map visible.
            largest = np.clip(9000 / len(points), 20, 130)
            sizes = largest * (0.15 + 0.85 * counts / max(counts.max(), 4))
            x, y = place(points)
            colours = RECENCY(0.05 + 0.75 * recency)
            ax.scatter(x, y, sizes, colours, edgecolors="black", linewidths=0.5, zorder=3)
        if self.mark_best:
            ax.plot(*place(self.through[None, columns]), **BEST, zorder=4)
        ax.plot(*place(self.proposed[:, columns]), **PROPOSED, zorder=5)

    def _say_what_is_held(self, ax: Axes, columns: list[int]) -> None:
        values = self.space.decode(self.through)
        held = [
            f"{p.title} {p.show(values[p.name])}"
            for i, p in enumerate(self.space.parameters)
            if i not in columns
        ]
        if held and self.model:
            text = textwrap.fill("At: " + ", ".join(held), 48, max_lines=3, placeholder=" …")
            ax.set_title(text, loc="left", fontsize=FONT - 1, color="#444444", parse_math=False)

    def _legend(self, slices: list[_Slice]) -> list[Artist]:
        def dot(label: str, size: float, recency: float) -> Line2D:
            colour = RECENCY(0.05 + 0.75 * recency)
            return Line2D([], [], marker="o", ls="", ms=size, mfc=colour, mec="black", label=label)

        tested = len(self.answers) > 0
        entries = [
            (tested, dot("Tested early", 6, 0)),
            (tested, dot("Tested recently", 6, 1)),
            (tested, dot("Compared often", 11, 0.4)),
            (self.mark_best, Line2D([], [], **BEST, label="Best estimate")),
            (len(self.proposed), Line2D([], [], **PROPOSED, label="Proposed")),
            (
                self.model and len(slices[0].columns) == 1,
                Patch(color=CURVE, alpha=0.18, linewidth=0, label="± 2 SD"),
            ),
            (
                any(cut.excluded.any() for cut in slices),
                Patch(fc="white", ec=HATCH_COLOUR, hatch=HATCH, label="Excluded by limits"),
            ),
            (self.region, Line2D([], [], color=OUTLINE, ls="--", label=self.region_label)),
        ]
        return [handle for shown, handle in entries if shown]


def _tested(answers: Answers, columns: list[int]) -> tuple[Array, Array, Array]:
    """The distinct points, most compared first; their counts; and their last use, from 0 to 1."""
    uses = answers.pairs[..., columns].reshape(-1, len(columns))[::-1]
    points, from_end, counts = np.unique(uses, axis=0, return_index=True, return_counts=True)
    recency = 1 - (from_end // 2) / max(len(answers) - 1, 1)
    order = np.argsort(-counts, kind="stable")
    return points[order], counts[order], recency[order]


def _span(values: Array) -> tuple[float, float]:
    padding = max(LEAST_SPAN - np.ptp(values), 0) / 2
    return values.min() - padding, values.max() + padding


def _edges(parameter: Parameter, levels: Array) -> Array:
    """Halfway between the levels, and as far again beyond the first and the last."""
    x = np.log(levels) if parameter.log else levels
    first, last = np.diff(x)[[0, -1]] if len(x) > 1 else (1, 1)
    edges = np.concatenate([[x[0] - first / 2], (x[:-1] + x[1:]) / 2, [x[-1] + last / 2]])
    return np.exp(edges) if parameter.log else edges


def _colour(
    axes: Array, slices: list[_Slice], layer: str, colours: str, scale: Normalize, title: str
) -> None:
    for ax, cut in zip(axes, slices, strict=True):
        mesh = ax.pcolormesh(*cut.edges, getattr(cut, layer).T, cmap=colours, norm=scale)
    bar = ax.figure.colorbar(mesh, ax=list(axes), location="top", aspect=26, pad=0.02, shrink=0.9)
    bar.set_label(title, fontsize=FONT + 1)
    bar.ax.tick_params(labelsize=FONT - 1)
    bar.locator = MaxNLocator(6, steps=[1, 2, 5, 10])


def _overlay(ax: Axes, edges: list[Array], excluded: Array, inside: Array) -> None:
    """Hatch the excluded cells and outline the region's, exactly along the cells' edges."""
    x, y = (np.repeat(edge, 2)[1:-1] for edge in edges)

    def corners(cells: Array) -> Array:
        return np.kron(cells.T, np.ones((2, 2)))

    if excluded.any():
        veil = [(1, 1, 1, 0.55)]
        area = ax.contourf(x, y, corners(excluded), [0.5, 1.5], colors=veil, hatches=[HATCH])
        area.set_edgecolor(HATCH_COLOUR)
        area.set_linewidth(0.5)
    if inside.any() and not inside.all():
        for colour, width, dashes in (("white", 2.6, "solid"), (OUTLINE, 1.4, "dashed")):
            ax.contour(
                x, y, corners(inside), [0.5], colors=colour, linewidths=width, linestyles=dashes
            )


def _label(axis: Axis, parameter: Parameter, edges: Array) -> None:
    name = "x" if axis is axis.axes.xaxis else "y"
    if parameter.choices:
        every = math.ceil(len(parameter.choices) / 16)
        labels = [c if len(c) <= 18 else f"{c[:17]}…" for c in parameter.choices[::every]]
        crowded = name == "x" and len(labels) * max(map(len, labels)) > 32
        slant: dict[str, Any] = {"rotation": 40, "ha": "right"} if crowded else {}
        axis.set_ticks(range(0, len(parameter.choices), every), labels, parse_math=False, **slant)
    elif parameter.log:
        axis.axes.set(**{f"{name}scale": "log"})
        decades = math.log10(edges[-1] / edges[0])
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if decades < 2.5 else (1,)))
        axis.set_major_formatter(StrMethodFormatter("{x:g}"))
        axis.set_minor_formatter(NullFormatter())
    elif len(edges) <= 7 and not np.isinf(parameter.count):
        axis.set_ticks(parameter.snap((edges[:-1] + edges[1:]) / 2))
    else:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    # A margin, so that a setting at the end of its range is not cut in half.
    margin = 0.04 * np.array([-1, 1])
    ends = edges[[0, -1]]
    ends = ends * (ends[1] / ends[0]) ** margin if parameter.log else ends + np.ptp(ends) * margin
    axis.axes.set(**{f"{name}lim": ends})
    axis.set_label_text(textwrap.fill(parameter.heading, 36), fontsize=FONT, parse_math=False)
    axis.set_tick_params(labelsize=FONT)
