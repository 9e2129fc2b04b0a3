import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest

from benchmarks.probit import GRID, diary, hub_calendar, random_answers, winner_stays
from optimizer.engine import probit
from optimizer.engine.interface import A_WON, B_WON, TIE, Answers
from optimizer.engine.validation import cross_validate, month_ahead, signal_to_noise, tells_apart

fit = partial(probit.fit, GRID)


class Constant:
    """Always gives a the same chance, and notes what it was trained on and asked about."""

    def __init__(self, chance):
        self.chance, self.trained, self.asked = chance, [], []

    def __call__(self, answers):
        self.trained.append(set(answers.pairs[:, 0, 0]))
        return self

    def a_wins(self, pairs):
        self.asked.append(set(pairs[:, 0, 0]))
        return np.full(len(pairs), self.chance)


def numbered(results):
    """Answer i is about settings i and −1."""
    return Answers.of([[[i], [-1]] for i in range(len(results))], results)


def test_ties_train_but_only_decided_answers_are_scored():
    answers = numbered([A_WON] * 9 + [B_WON] * 3 + [TIE] * 2) + Answers.of([[[14], [14]]], [B_WON])
    model = Constant(0.8)
    found = cross_validate(model, answers, seed=0, repeats=2, folds=3)
    assert (found.decided, found.accuracy, found.sd) == (12, 0.75, 0)
    assert found.log_loss == pytest.approx(-0.75 * np.log(0.8) - 0.25 * np.log(0.2))
    assert np.isnan(found.probabilities).tolist() == [[False] * 12 + [True] * 3] * 2
    assert [len(asked) for asked in model.asked] == [4] * 6
    assert model.trained == [set(range(15)) - asked for asked in model.asked]
    assert model.asked[:3] != model.asked[3:]


def test_a_toss_up_counts_half():
    assert cross_validate(Constant(0.5), numbered([A_WON] * 10), seed=0).accuracy == 0.5


@pytest.mark.parametrize("results", [[], [A_WON] * 9, [A_WON] * 9 + [TIE] * 20])
def test_too_few_decided_answers_give_no_figure(results):
    assert cross_validate(Constant(1), numbered(results), seed=0) is None
    assert month_ahead(Constant(1), numbered(results), np.arange(len(results))) is None


def test_month_ahead_trains_only_on_earlier_periods():
    model = Constant(0.9)
    found = month_ahead(model, numbered([B_WON] * 5 + [A_WON] * 10), [2] * 5 + [10] * 5 + [7] * 5)
    assert model.trained == [set(range(5)), {*range(5), *range(10, 15)}]
    assert model.asked == [set(range(10, 15)), set(range(5, 10))]
    assert (found.decided, found.accuracy) == (10, 1)


def test_month_ahead_scores_no_answer_that_shares_a_day_with_its_training():
    pairs, days = numbered([A_WON] * 16).pairs, [(day + 1, day) for day in range(16)]
    model = Constant(0.9)
    month_ahead(model, Answers.of(pairs, [A_WON] * 16, days), [0] * 4 + [1] * 6 + [2] * 6)
    assert model.asked == [set(range(5, 10)), set(range(11, 16))]
    assert model.trained == [set(range(4)), set(range(10))]


def test_a_preference_scores_above_noise():
    liked, noise = (random_answers(GRID, 200, 20, np.random.default_rng(0), h) for h in (6, 0))
    good, poor = (cross_validate(fit, answers, seed=0, repeats=2) for answers in (liked, noise))
    assert good.accuracy > 0.75 > 0.6 > poor.accuracy
    assert signal_to_noise(fit(liked), liked.settings) == pytest.approx(6, rel=0.3)
    assert signal_to_noise(fit(noise), noise.settings) < 1


def chained(rng, height, share=1.0):
    return diary(GRID, hub_calendar(GRID, 2, rng), rng, height, share)


def undated(rng, height):
    answers = chained(rng, height)
    return Answers.of(answers.pairs, answers.results)


@pytest.mark.parametrize("design", [partial(chained, share=0), chained, undated, winner_stays])
def test_noise_is_seldom_taken_for_preference_and_a_peak_is_found(design):
    def share_found(people, height):
        rng = np.random.default_rng(0)
        p = [tells_apart(GRID, design(rng, height), seed, draws=99) for seed in range(people)]
        return np.mean(np.array(p) <= 0.1)

    assert share_found(200, height=0) < 0.14
    assert share_found(20, height=5) > 0.8


@pytest.mark.parametrize("results", [[], [TIE] * 5, [A_WON]])
def test_next_to_no_answers_tell_nothing_apart(results):
    answers = Answers.of([[[20, 250], [60, 400]]] * len(results), results)
    assert tells_apart(GRID, answers) == 1


def test_what_the_web_process_needs_loads_no_torch():
    modules = ", ".join(f"optimizer.engine.{m}" for m in ("validation", "cmaes", "wearers"))
    code = f"import sys, {modules}; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[3])
