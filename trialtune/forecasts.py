"""What `trialtune simulate` reads and shows: a study's design in, a table and a plot out."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from django.db import DatabaseError
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from clinic.design import Schedule
from clinic.errors import RefusedError
from clinic.models import Study
from devices.profile import Device
from optimizer.design import Tuning
from optimizer.engine import methods
from optimizer.engine.forecast import Forecast, Scenario
from optimizer.engine.interface import Batch
from optimizer.live.design import LiveDesign
from trialtune.amendments import refusing_invalid
from trialtune.presets import Preset, presets

LARGEST_FILE = 1_000_000  # bytes
USUAL_VISITS = 8  # where the design gives no number
SHARES = (0.5, 0.8)
UNITS = {"live": "choices", "monthly": "months"}
STYLES = (("#17507d", "-"), ("#d95f02", "--"), ("#555555", ":"))


def find_design(source: str) -> Preset:
    """A preset by its key, a TOML file, or a study of this installation by its name."""
    if source in presets():
        return presets()[source]
    if source.lower().endswith(".toml"):
        return _read(Path(source))
    try:
        studies = list(Study.objects.order_by("name", "pk"))
    except DatabaseError:  # there is no installation here
        studies = []
    named = [study for study in studies if study.name.casefold() == source.casefold()]
    if len(named) > 1:
        raise RefusedError(f"Several studies are named {source}. Rename one.")
    if not named:
        known = [*presets(), *(f"'{study.name}'" for study in studies)]
        raise RefusedError(f"Nothing is named {source}. Give a .toml file or: {', '.join(known)}.")
    return Preset(named[0].name, named[0].loop, named[0].protocol.design)


def _read(path: Path) -> Preset:
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE + 1)
        if len(data) > LARGEST_FILE:
            raise RefusedError(f"{path} is larger than 1 MB, which no study's design is.")
        design = tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise RefusedError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeDecodeError as error:
        raise RefusedError(f"{path} is not UTF-8 text.") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise RefusedError(f"{path} is not valid TOML: {error}.") from error
    if design.get("loop") not in tuple(UNITS):
        raise RefusedError(f'{path} needs loop = "live" or loop = "monthly" at its top.')
    if not isinstance(design.get("device"), dict):
        raise RefusedError(f"{path} needs a [device] section.")
    for section in ("schedule", "live", "tuning"):
        if not isinstance(design.get(section, {}), dict):
            raise RefusedError(f"In {path}, {section} must be a section: [{section}].")
    return Preset(str(design.pop("title", path.stem)), design.pop("loop"), design)


def scenario_of(study: Preset, rounds: int | None = None, **assumptions: Any) -> Scenario:
    with refusing_invalid():
        device = Device.model_validate(study.design["device"])
        schedule = Schedule.model_validate(study.design.get("schedule", {}))
        live = LiveDesign.model_validate(study.design.get("live", {}))
        tuning = Tuning.model_validate({"method": methods.DEFAULT} | study.design.get("tuning", {}))
    turns = max(-(-schedule.usual_days // device.days_per_setting), 2)
    programs = min(device.programs, turns)
    batch = Batch(programs, min(device.new_programs, programs), turns, tuning.hubs)
    usual = live.choices if study.loop == "live" else schedule.visits or USUAL_VISITS
    return Scenario(study.loop, device.space, rounds or usual, batch, **assumptions)


def table(scenario: Scenario, forecasts: Mapping[str, Forecast], goal: float) -> str:
    unit, last = UNITS[scenario.loop], scenario.rounds
    heads = [f"{unit.capitalize()} for {share:.0%}" for share in SHARES]
    rows = [["Method", *heads, f"There after {last}", f"Quality after {last}", "Lived"]]
    for method, found in forecasts.items():
        rows.append(
            [
                methods.BY_LOOP[scenario.loop][method],
                *(str(found.rounds_needed(goal, share) or f"over {last}") for share in SHARES),
                f"{found.reached(goal)[-1]:.0%}",
                f"{found.quality[:, -1].mean():.3f} ± {found.errors[-1]:.3f}",
                f"{found.lived:.2f}",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def plot(title: str, scenario: Scenario, forecasts: Mapping[str, Forecast], goal: float) -> Figure:
    figure = Figure(figsize=(10, 4.4), layout="constrained")
    figure.suptitle(title, parse_math=False, wrap=True)
    means, shares = figure.subplots(1, 2, sharex=True)
    rounds = np.arange(1, scenario.rounds + 1)
    for (method, found), (colour, dashes) in zip(forecasts.items(), STYLES, strict=False):
        style: dict[str, Any] = {"color": colour, "ls": dashes, "marker": "." * (len(rounds) < 20)}
        mean, margin = found.quality.mean(0), 1.96 * found.errors
        means.plot(rounds, mean, label=methods.BY_LOOP[scenario.loop][method], **style)
        means.fill_between(rounds, mean - margin, mean + margin, color=colour, alpha=0.15, lw=0)
        shares.plot(rounds, found.reached(goal), **style)
    means.axhline(goal, color="grey", lw=0.8)
    means.set(title="Mean quality, with its 95% interval", ylim=(None, 1))
    means.legend(loc="lower right")
    shares.set(title=f"Participants at a quality of {goal:g} or better", ylim=(0, 1.02))
    shares.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (means, shares):
        axes.set_xlabel(UNITS[scenario.loop].capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(alpha=0.25)
    return figure
