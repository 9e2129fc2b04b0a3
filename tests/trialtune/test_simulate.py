import io

import numpy as np
import pytest
from django.core.management import CommandError, call_command

from optimizer.engine.forecast import Forecast
from trialtune.forecasts import find_design, scenario_of

DESIGN = """
loop = "monthly"
[device]
name = "Pump"
slots = 4
programs = 4
days_per_setting = 3
space.parameters = [
    { name = "rate", low = 1, high = 100, log = true },
    { name = "mode", choices = ["steady", "burst"] },
]
[schedule]
visits = 2
"""
BARRED = 'space.limits = [{ kind = "range", name = "rate", low = 200, high = 300 }]\n[schedule]'


@pytest.fixture
def simulate(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        out = io.StringIO()
        call_command("simulate", "--people", "2", *arguments, stdout=out)
        return out.getvalue()

    return run


def test_a_file_gives_a_row_for_each_method_a_plot_and_progress(simulate, tmp_path, capsys):
    (tmp_path / "pump.toml").write_bytes(DESIGN.replace("\n", "\r\n").encode("utf-8-sig"))
    text = simulate("pump.toml")
    assert all(part in text for part in ("Simulation of 2", "Months for 80%", "Peak", "S-UCB"))
    assert (tmp_path / "simulation.png").read_bytes().startswith(b"\x89PNG")
    assert "4/4" in capsys.readouterr().err
    assert simulate("pump.toml") == text


def test_a_cohort_brings_in_the_ranker(simulate, tmp_path):
    assert "RankCMA-ES" not in simulate("exoboot", "--rounds", "2")
    text = simulate("exoboot", "--rounds", "8", "--cohort", "2", "--plot", "a.pdf")
    assert "RankCMA-ES" in text
    assert "after a cohort of 2" in text
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")


def test_a_study_is_found_by_its_name(clinic):
    study = clinic.study
    assert find_design(study.name.upper()).design == study.protocol.design
    with pytest.raises(CommandError, match=f"estand.*{study.name}"):
        call_command("simulate", "another")


def test_a_period_has_the_days_and_programs_of_the_design(tmp_path):
    (tmp_path / "pump.toml").write_text(DESIGN)
    scenario = scenario_of(find_design(str(tmp_path / "pump.toml")))
    assert (scenario.rounds, scenario.batch.turns, scenario.batch.programs) == (2, 12, 4)


def test_a_goal_counts_as_reached_only_once_it_is_kept():
    found = Forecast(np.array([[0.95, 0.5, 0.95, 0.95], [0.2, 0.2, 0.2, 0.9]]), lived=0.5)
    assert [found.rounds_needed(0.9, share) for share in (0.5, 0.8)] == [3, 4]
    assert [found.rounds_needed(goal, 0.8) for goal in (0.1, 0.99)] == [1, None]


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        (DESIGN, ["--method", "cma_es"], "methods are peak, s_ucb"),
        (DESIGN.replace("monthly", "live"), ["--method", "rank_cma_es"], "add --cohort"),
        (DESIGN, ["--quality", "90"], "from 0 to 1"),
        (DESIGN, ["--noise", "nan"], "from 0 to 10"),
        (DESIGN, ["--plot", "a.doc"], "must be a .png"),
        (DESIGN, ["--plot", "nowhere/a.png"], "no folder"),
        (DESIGN.replace("[schedule]", BARRED), [], "leave no setting"),
        (DESIGN.replace("low = 1,", "low = 0,"), [], "log scale needs"),
        (DESIGN.replace("slots", "slot"), [], "slot"),
        ("", [], "needs loop"),
        ('loop = "live"', [], r"needs a \[device\]"),
        ("tuning = 3" + DESIGN, [], "must be a section"),
        ("loop = ", [], "not valid TOML"),
        pytest.param("#" * 1_000_001, [], "larger than 1 MB", id="large"),
    ],
)
def test_bad_input_is_named(simulate, tmp_path, content, arguments, message):
    (tmp_path / "pump.toml").write_text(content)
    with pytest.raises(CommandError, match=message):
        simulate("pump.toml", *arguments)
    assert not (tmp_path / "simulation.png").exists()
