"""`trialtune simulate STUDY`. It writes its plot and nothing else."""

from argparse import ArgumentTypeError
from collections.abc import Callable
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError, CommandParser
from tqdm import tqdm

from clinic.errors import RefusedError
from optimizer.engine import methods
from optimizer.engine.forecast import Scenario, forecast
from optimizer.engine.simulation import LANDSCAPES
from trialtune import forecasts

ASSUMPTIONS = ("noise", "compliance", "landscapes", "cohort", "spread", "seed")
COHORT_SPREAD = 0.15


def between(low: float, high: float, kind: type = float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= kind(text) <= high:
            raise ArgumentTypeError(f"must be from {low} to {high}")
        return kind(text)

    return number


class Command(BaseCommand):
    help = (
        "Estimate how many months or choices a study needs, by tuning method. "
        "It tunes simulated participants, prints a table and draws a plot."
    )
    requires_system_checks = []
    suppressed_base_arguments = {"--settings", "--pythonpath", "--no-color", "--force-color"}

    def add_arguments(self, parser: CommandParser) -> None:
        def add(name: str, text: str, kind: Any, default: Any = None, **more: Any) -> None:
            text += "" if default is None else " (default: %(default)s)"
            parser.add_argument(name, help=text, type=kind, default=default, **more)

        add("study", "a study's name, a preset (estand, exoboot) or a .toml file", str)
        add("--quality", "the goal: 0 is someone's worst setting, 1 their best", between(0, 1), 0.9)
        add("--method", "repeatable (default: all that apply)", str, action="append")
        add("--people", "how many to simulate for each method", between(2, 10_000, int), 42)
        add("--rounds", "months or choices (default: the study's)", between(1, 500, int))
        add("--plot", "a .png, .pdf or .svg file to write", Path, Path("simulation.png"))
        add("--noise", "SD of a judged difference in quality", between(0, 10), Scenario.noise)
        add("--compliance", "share of surveys answered", between(0.05, 1), Scenario.compliance)
        shapes = {"choices": list(LANDSCAPES), "action": "append", "dest": "landscapes"}
        add("--landscape", "the shape of preferences; repeatable (default: all)", str, **shapes)
        add("--cohort", "how many participants have finished before", between(0, 20, int), 0)
        spread = f"(default: {COHORT_SPREAD} with a cohort, else favourites lie anywhere)"
        add("--spread", f"SD of favourites, as a share of each range {spread}", between(0, 1))
        add("--seed", "for the participants and their answers", between(0, 2**31, int), 0)

    def handle(self, *args: Any, **options: Any) -> None:
        path, people, goal = Path(options["plot"]), options["people"], options["quality"]
        if path.suffix.lower() not in (".png", ".pdf", ".svg"):
            raise CommandError("The plot must be a .png, .pdf or .svg file.")
        if not path.parent.is_dir():
            raise CommandError(f"There is no folder {path.parent} for the plot.")
        if options["cohort"] and options["spread"] is None:
            options["spread"] = COHORT_SPREAD
        given = {name: options[name] for name in ASSUMPTIONS if options[name] is not None}
        try:
            study = forecasts.find_design(options["study"])
            scenario = forecasts.scenario_of(study, options["rounds"], **given)
            chosen = _methods(scenario, options["method"])
            total = sum(scenario.runs(method, people) for method in chosen)
            quiet = not options["verbosity"]
            with tqdm(total=total, unit="person", desc="Simulating", disable=quiet) as bar:
                found = {name: forecast(scenario, name, people, bar.update) for name in chosen}
        except (RefusedError, ValueError) as error:
            raise CommandError(str(error)) from error

        title = f"{study.title}\nSimulation of {people} participants, with noise {scenario.noise:g}"
        title += f", after a cohort of {scenario.cohort}" * bool(scenario.cohort)
        self.stdout.write(f"{title}\nThe goal is a quality of {goal:g} (0 is worst, 1 is best).")
        self.stdout.write(f"\n{forecasts.table(scenario, found, goal)}\n\n")
        try:
            forecasts.plot(title, scenario, found, goal).savefig(path, dpi=130)
        except OSError as error:
            raise CommandError(f"Cannot write {path}: {error.strerror}.") from error
        self.stdout.write(f"Wrote {path}")


def _methods(scenario: Scenario, asked: list[str] | None) -> list[str]:
    known = list(methods.BY_LOOP[scenario.loop])
    possible = [method for method in known if method != "rank_cma_es" or scenario.cohort]
    for method in asked or ():
        if method not in known:
            raise CommandError(f"This study's methods are {', '.join(known)}; not {method}.")
        if method not in possible:
            raise CommandError("RankCMA-ES needs earlier participants to learn from: add --cohort.")
    return list(dict.fromkeys(asked or possible))
