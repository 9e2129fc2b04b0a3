"""The look of every chart. No pyplot: its state is global."""

import math
import textwrap
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from devices.space import Parameter

WIDTH, FONT = 7.4, 8.5  # inches, points
# Okabe and Ito's colours stay apart with every kind of colour blindness. Shapes repeat the cue.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
MARKERS = "os^Dvp"
BLUE, ORANGE, INK, GREY = COLOURS[0], COLOURS[5], "#1b2430", "#8b98a8"
MOST_NAMED = 20  # participants named along an axis


def panels(
    count: int = 1, across: int = 3, height: float = 2.6, **shared: Any
) -> tuple[Figure, list[Axes]]:
    """`height` is that of a row, in inches."""
    across, down = min(count, across), math.ceil(count / across)
    figure = Figure((WIDTH, height * down + 0.2), layout="constrained")
    axes = list(figure.subplots(down, across, squeeze=False, **shared).ravel())
    for ax in axes[count:]:
        ax.remove()
    for ax in axes[:count]:
        ax.spines[["top", "right"]].set_visible(False)
        ax.tick_params(labelsize=FONT - 0.5, labelbottom=True)
        ax.locator_params(nbins=5)
    return figure, axes[:count]


def literal(text: str, width: int = 40) -> str:
    """Wrapped, and safe from being read as a formula."""
    return textwrap.fill(text, width, max_lines=2, placeholder="…").replace("$", r"\$")


def label(ax: Axes, x: str = "", y: str = "", title: str = "") -> None:
    ax.set_xlabel(literal(x), fontsize=FONT)
    ax.set_ylabel(literal(y, 32), fontsize=FONT)
    if title:
        ax.set_title(literal(title, 22), fontsize=FONT, loc="left", fontweight="bold")


def legend(figure: Figure) -> None:
    """One for the whole figure, with each label once."""
    entries = {
        text: handle
        for ax in figure.axes
        for handle, text in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if entries:
        across = max(1, min(6, 110 // (8 + max(map(len, entries)))))
        options: dict[str, Any] = {"ncols": across, "frameon": False, "fontsize": FONT}
        key = figure.legend(entries.values(), entries, loc="outside lower center", **options)
        for line in key.get_lines():
            line.set(markersize=4.5, alpha=1)  # crowded panels have marks too faint for a key


def colour_bar(ax: Axes, scale: ScalarMappable, title: str, whole: bool = False) -> None:
    bar = ax.figure.colorbar(scale, ax=ax, ticks=MaxNLocator(5, integer=whole))
    bar.set_label(literal(title, 32), fontsize=FONT)
    bar.ax.tick_params(labelsize=FONT - 0.5)


def styles(codes: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A colour and a shape for each participant, while there are few enough to tell apart."""
    codes = list(dict.fromkeys(codes))
    if len(codes) > len(COLOURS):
        return {code: {"color": GREY, "marker": "o"} for code in codes}
    return {
        code: {"color": colour, "marker": marker, "label": literal(code)}
        for code, colour, marker in zip(codes, COLOURS, MARKERS, strict=False)
    }


def band(ax: Axes, curve: pd.DataFrame, x: str, name: str = "Fit with 95% band") -> None:
    """From columns `x`, mean, lower and upper."""
    ax.fill_between(curve[x], curve["lower"], curve["upper"], color=INK, alpha=0.15, lw=0, zorder=3)
    ax.plot(curve[x], curve["mean"], color=INK, lw=1.6, label=name, zorder=4)


def accuracy_axis(ax: Axes, shares: Iterable[float]) -> None:
    """Percentages up to 100, with guessing as a dashed line."""
    ax.axhline(0.5, color=GREY, linestyle="--", linewidth=0.8, zorder=0)
    ax.set_ylim(max(np.nanmin([0.45, *shares]) - 0.05, -0.02), 1.02)
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def participant_axis(ax: Axes, codes: Sequence[str]) -> None:
    """Participants at 0, 1, 2 and so on."""
    every = math.ceil(len(codes) / MOST_NAMED) or 1
    names = [literal(code[:12]) for code in codes[::every]]
    ax.set_xticks(range(0, len(codes), every), names, rotation=90 if len(codes) > 5 else 0)
    ax.set_xlim(-0.7, len(codes) - 0.3)


def whole_numbers(ax: Axes, most: int = 7) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(most, integer=True, min_n_ticks=1))


def parameter_axis(ax: Axes, parameter: Parameter) -> None:
    """The whole of its range, upwards."""
    if parameter.choices:
        ax.set_yticks(range(len(parameter.choices)), [literal(c[:18]) for c in parameter.choices])
    elif parameter.low < parameter.high:
        ax.set(yscale="log" if parameter.log else "linear", ylim=(parameter.low, parameter.high))


def dots_by_participant(ax: Axes, table: pd.DataFrame, column: str) -> None:
    """A dot for each row, side by side under its participant, and a bar for their mean."""
    groups = table.groupby("participant", sort=False)[column]
    aside = 0.5 * ((groups.cumcount() + 0.5) / groups.transform("size") - 0.5)
    size, places = np.clip(120 / groups.ngroups, 2, 4), np.arange(groups.ngroups)
    ax.plot(
        groups.ngroup() + aside,
        table[column],
        "o",
        ms=size,
        color=BLUE,
        label="Trial",
        clip_on=False,
    )
    ax.hlines(groups.mean(), places - 0.35, places + 0.35, color=INK, label="Wearer's mean")
    participant_axis(ax, list(groups.mean().index))
