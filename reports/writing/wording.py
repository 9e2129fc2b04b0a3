"""Figures in words, the same in every report."""

import math
from collections.abc import Callable, Sequence

from reports.stats import Finding

ALPHA = 0.05
NOT_ESTIMATED = "–"
NBSP = "\u00a0"

Show = Callable[[float], str]


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def in_sentence(title: str) -> str:
    """Without its capital, unless it starts with an abbreviation."""
    return title[:1].lower() + title[1:] if title[1:2].islower() else title


def _shown(value: float | None, layout: str) -> str:
    if value is None or not math.isfinite(value):
        return NOT_ESTIMATED
    return format(value, "z" + layout).replace("-", "−")


def fixed(value: float | None, decimals: int = 1) -> str:
    return _shown(value, f",.{decimals}f")


def number(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    size = abs(value) if value and math.isfinite(value) else 1
    return fixed(value, min(max(2 - math.floor(math.log10(size)), 0), 5))


def percent(share: float | None, decimals: int = 0) -> str:
    return _shown(share, f".{decimals}%")


def accuracy(share: float | None) -> str:
    return percent(share, 1)


def points(difference: float) -> str:
    """A difference between two shares, in percentage points."""
    return fixed(100 * difference)


def mean_and_sd(mean: float | None, sd: float | None, show: Callable[..., str] = number) -> str:
    return show(mean) if sd is None or math.isnan(sd) else f"{show(mean)}{NBSP}({show(sd)})"


def p_value(p: float | None) -> str:
    if p is not None and p < 0.0001:
        return f"<{NBSP}0.0001"
    return fixed(p, 4 if p and p < 0.1 else 2)


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def decisive_p(finding: Finding) -> float:
    return finding.p if finding.p_holm is None else finding.p_holm


def is_clear(finding: Finding) -> bool:
    return decisive_p(finding) <= ALPHA


def evidence(finding: Finding, show: Show = number) -> str:
    """The interval and the test, for brackets after the estimate."""
    kind = finding.method.sidedness + ("" if finding.p_holm is None else ", Holm-adjusted")
    interval = f"{show(finding.lower)} to {show(finding.upper)}"
    return f"95% CI {interval}; {kind} {p_text(decisive_p(finding))}"
