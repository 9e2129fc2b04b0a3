"""Light charts for staff pages: positions in percent, which assessments/_chart.html draws."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

Tick = tuple[float, str]


@dataclass
class Chart:
    title: str
    summary: str  # what a screen reader says in its place
    x_range: tuple[float, float]
    y_range: tuple[float, float]
    x_ticks: Sequence[Tick]
    y_ticks: Sequence[Tick]
    x_title: str = ""
    lines: list[str] = field(default_factory=list)
    dots: list[tuple[str, str, str, bool]] = field(default_factory=list)
    spans: list[tuple[str, str, str]] = field(default_factory=list)

    def line(self, points: Iterable[tuple[float, float]]) -> None:
        self.lines.append(" ".join(f"{self._x(x)},{self._y(y)}" for x, y in points))

    def dot(self, x: float, y: float, label: str, hollow: bool = False) -> None:
        self.dots.append((self._x(x), self._y(y), label, hollow))

    def span(self, start: float, end: float) -> None:
        width = self._x(self.x_range[0] + end - start)
        self.spans.append((self._x(start), width, self._x((start + end) / 2)))

    def x_axis(self) -> list[tuple[str, str]]:
        return [(self._x(at), label) for at, label in self.x_ticks]

    def y_axis(self) -> list[tuple[str, str]]:
        return [(self._y(at), label) for at, label in self.y_ticks]

    # Text, so that no locale turns the decimal point into a comma.
    def _x(self, x: float) -> str:
        return f"{100 * _share(x, *self.x_range):.2f}"

    def _y(self, y: float) -> str:
        return f"{100 - 100 * _share(y, *self.y_range):.1f}"


def _share(value: float, low: float, high: float) -> float:
    return (value - low) / (high - low) if high > low else 0.5


def round_ticks(low: float, high: float, most: int = 5) -> list[Tick]:
    """Multiples of 1, 2 or 5 times a power of ten, within the range."""
    if high <= low:
        return [(low, f"{low:g}")]
    unit = 10.0 ** math.floor(math.log10((high - low) / most))
    step = next(unit * n for n in (1, 2, 5, 10) if (high - low) / (unit * n) <= most)
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return [(n * step, f"{n * step:g}") for n in multiples]
