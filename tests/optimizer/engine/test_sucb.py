import numpy as np
import pytest

from benchmarks.probit import GRID, diary, liking, random_answers, tune
from benchmarks.stock_gp import literal_batch
from devices.space import (
    Exclusion,
    NothingAllowedError,
    OneOf,
    Parameter,
    ProductLimit,
    Range,
    Space,
)
from optimizer.engine import lookahead
from optimizer.engine.interface import TIE, Answers, Batch
from optimizer.engine.probit import fit
from optimizer.engine.sucb import SUCB

MONTH = Batch(programs=9, new=6, turns=30, hubs=4)
FIVE = Space(parameters=tuple(Parameter(name=name, high=1) for name in "abcde"))
MIXED = Space(
    parameters=(
        Parameter(name="frequency", low=2, high=200, log=True),
        Parameter(name="width", low=100, high=500, step=50),
        Parameter(name="electrodes", choices=("left", "middle", "right")),
        Parameter(name="amplitude", low=2, high=2),
    ),
    limits=(
        ProductLimit(names=("frequency", "width"), at_most=20_000),
        OneOf(name="electrodes", choices=("left", "right")),
    ),
)


def rows(settings):
    return set(map(tuple, settings))


def told(answers, space=GRID):
    tuner = SUCB(space, seed=0)
    tuner.tell(answers)
    return tuner


@pytest.fixture
def answers():
    return random_answers(GRID, 80, 12, np.random.default_rng(0))


@pytest.mark.parametrize("seed", range(4))
def test_picks_what_the_literal_loop_picks(seed, monkeypatch):
    monkeypatch.setattr(lookahead, "SHORTLIST", 8)  # so that the screening matters in a small case
    rng = np.random.default_rng(seed)
    answers = random_answers(GRID, 30, 8, rng)
    pool = np.array(sorted(rows(GRID.candidates(40, rng)) - rows(answers.settings)))
    model = fit(GRID, answers)
    assert lookahead.pick_batch(model, pool, 4) == literal_batch(model, answers, pool, 4)


def test_the_start_covers_the_range_without_its_edges_and_shares_the_days():
    plan = SUCB(GRID, 0).ask(MONTH)
    start, everything = GRID.to_unit(plan.settings), GRID.candidates(1500, np.random.default_rng(0))
    assert np.linalg.norm(GRID.to_unit(everything)[:, None] - start, axis=-1).min(1).max() < 0.33
    assert np.abs(start - 0.5).max() < 0.45
    assert np.bincount(plan.order).min() >= 2


def test_a_month_without_answers_is_followed_by_other_settings():
    first = SUCB(GRID, 0).ask(MONTH).settings
    second = SUCB(GRID, 0).ask(Batch(9, 6, 30, tried=list(first))).settings
    assert len(rows(second) - rows(first)) == 6


def test_a_batch_is_six_new_and_the_three_best_proven(answers):
    tuner = told(answers)
    plan, leaders = tuner.ask(MONTH), np.argsort(-tuner.model.predict(answers.settings)[0])[:3]
    assert len(rows(plan.settings)) == 9
    assert rows(plan.settings) & rows(answers.settings) == rows(answers.settings[leaders])
    for setting, reason in zip(plan.settings, plan.reasons, strict=True):
        assert reason.startswith("Proven" if tuple(setting) in rows(answers.settings) else "New")
    assert np.bincount(plan.order).argmax() in np.argsort(plan.scores)[-4:]


def test_pinned_settings_are_included_and_count_as_new_if_untried(answers):
    pinned = [np.array([108.0, 500.0]), answers.settings[-1]]
    plan = told(answers).ask(Batch(9, 6, 30, pinned=pinned))
    assert rows(pinned) <= rows(plan.settings)
    assert len(rows(plan.settings) - rows(answers.settings)) == 6


def test_a_proven_setting_that_is_now_excluded_is_dropped(answers):
    favourite = told(answers).best()
    limited = GRID.limited(Exclusion(centre=GRID.decode(favourite), radius=0.3))
    tuner = told(answers, limited)
    assert not limited.allows(answers.settings).all()
    assert limited.allows([*tuner.ask(MONTH).settings, tuner.best()]).all()
    with pytest.raises(NothingAllowedError, match="pinned"):
        tuner.ask(Batch(9, 6, 30, pinned=[favourite]))


@pytest.mark.parametrize("space", [GRID, FIVE, MIXED], ids=["grid", "five", "mixed"])
@pytest.mark.parametrize("batch", [Batch(), Batch(4, 2, 10), Batch(9, 6, 5, hubs=1), MONTH])
def test_every_plan_is_allowed_distinct_and_complete(space, batch):
    tuner, rng = SUCB(space, 1), np.random.default_rng(1)
    for _ in range(3):
        plan = tuner.ask(batch)
        size = min(batch.programs, batch.turns)
        assert len(rows(plan.settings)) == len(plan.reasons) == len(plan.scores) == size
        assert space.allows([*plan.settings, tuner.best()]).all()
        assert (len(plan.order), set(plan.order)) == (batch.turns, set(range(size)))
        tuner.tell(diary(space, plan.settings[plan.order], rng))


def test_a_small_space_is_used_up_and_then_repeated():
    three = Space(parameters=(Parameter(name="level", low=1, high=3, step=1),))
    tuner = SUCB(three, 0)
    for _ in range(2):
        assert rows(tuner.ask(MONTH).settings) == {(1,), (2,), (3,)}
        tuner.tell(Answers.of([[[1], [2]], [[2], [3]]], [TIE, TIE]))


@pytest.mark.parametrize("high", [20, 19])
def test_fewer_than_two_allowed_settings_is_said(high, answers):
    limits = Range(name="frequency", low=20, high=high), Range(name="pulse_width", low=0, high=210)
    with pytest.raises(NothingAllowedError):
        told(answers, GRID.limited(*limits)).ask(MONTH)


def test_it_nears_the_peak_and_a_rebuilt_tuner_plans_the_same():
    tuner = SUCB(GRID, 0)
    tune(tuner, months=6, days=30, rng=np.random.default_rng(0))
    assert liking(GRID, tuner.best(), height=1) > 0.85
    lived, rebuilt = tuner.ask(MONTH), told(tuner.answers).ask(MONTH)
    assert (lived.settings.tolist(), lived.order) == (rebuilt.settings.tolist(), rebuilt.order)
