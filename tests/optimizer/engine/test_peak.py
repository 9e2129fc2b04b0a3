import json
from itertools import islice

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.populations import MONTH, cube
from benchmarks.probit import GRID, diary, random_answers
from devices.space import Parameter, Range, Space
from optimizer.engine import methods
from optimizer.engine.interface import A_WON, B_WON, TIE, Answers, Batch
from optimizer.engine.peak.landscape import Family
from optimizer.engine.peak.likelihood import Likelihood
from optimizer.engine.peak.outlook import Outlook, Region
from optimizer.engine.peak.prior import Prior
from optimizer.engine.peak.sampler import from_scratch
from optimizer.engine.peak.tuner import LiveTuner, MonthlyTuner
from optimizer.engine.simulation import Participant, live_rounds, monthly_rounds, several_peaks
from tests.optimizer.engine.test_sucb import MIXED, rows

LINE, SQUARE = cube(1), cube(2)


def tune(space, person, choices, prior=None, seed=0):
    tuner = LiveTuner(space, seed, prior)
    return tuner, list(islice(live_rounds(tuner, person), choices))


def told(space, answers):
    tuner = MonthlyTuner(space, 0)
    tuner.tell(answers)
    return tuner


def judged(person, count, seed=0):
    rng = np.random.default_rng(seed)
    pairs = person.space.from_unit(rng.random((count, 2, len(person.favourite))))
    return Answers.of(pairs, [person.prefers(*pair) for pair in pairs])


def test_the_sampler_agrees_with_importance_sampling():
    family, rng = Family(SQUARE), np.random.default_rng(0)
    prior = Prior(family)
    likelihood = Likelihood(family, judged(Participant(SQUARE, 0, favourite=[0.2, 0.7]), 12))
    drawn = prior.draw(100_000, rng)
    points = family.points(SQUARE.candidates(20, rng))
    weights = np.exp(likelihood(drawn)[0])
    exact = np.average(likelihood.landscapes(drawn).heights(points), axis=1, weights=weights)
    sampled = likelihood.landscapes(from_scratch(prior, likelihood, 2000, rng).latent)
    assert sampled.heights(points).mean(1) == pytest.approx(exact, abs=0.04)


def test_a_long_chain_of_steps_leaves_the_prior_as_it_is():
    family, rng = Family(SQUARE), np.random.default_rng(0)
    silent = Likelihood(family, Answers.none(2))
    latent = from_scratch(Prior(family), silent, 2000, rng, care=10).latent
    assert np.abs(latent.mean(1)).max() < 0.12
    assert np.abs(latent.std(1) - 1).max() < 0.12


def test_swapping_two_peaks_twice_changes_nothing():
    family = Family(MIXED)
    latent = Prior(family).draw(50, np.random.default_rng(0))
    once = family.swapped(latent, 0)
    assert (once != latent).any()
    assert family.swapped(once, 0) == pytest.approx(latent, abs=1e-5)


@pytest.mark.parametrize("space", [LINE, cube(3), MIXED], ids=["one", "three", "mixed"])
def test_a_session_ends_near_the_best(space):
    ends = [tune(space, Participant(space, seed, noise=0.08), 35)[1][-1] for seed in range(3)]
    assert np.mean([end.quality for end in ends]) > 0.9


def test_months_find_the_highest_of_several_peaks():
    ends = []
    for seed in range(3):
        person = Participant(GRID, seed, several_peaks, noise=0.08)
        ends.append(list(islice(monthly_rounds(MonthlyTuner(GRID, 0), person, MONTH), 5))[-1])
    assert np.mean([end.quality for end in ends]) > 0.92


def test_a_log_scale_resolves_small_values():
    space = Space(parameters=(Parameter(name="frequency", low=1, high=10_000, log=True),))
    tuner, _ = tune(space, Participant(space, 0, favourite=[5], noise=0.05), 30)
    assert 3 < tuner.best()[0] < 8


def test_a_session_replays_from_its_answers_alone():
    tuner, rounds = tune(MIXED, Participant(MIXED, 0, indifference=0.1), 10)
    for count in (9, 8, 4, 1):
        LiveTuner._recent.clear()
        again = LiveTuner(MIXED, 0)
        again.tell(tuner.answers[:count])
        assert (again.ask(Batch()).settings == rounds[count].answers.pairs[0]).all()


@pytest.mark.parametrize("count", [1, 2, 3, 13, 14, 15])
def test_a_session_weighs_every_answer_whether_or_not_its_particles_moved(count):
    answers = judged(Participant(SQUARE, 0, favourite=[0.2, 0.7]), count)
    family, rng = Family(SQUARE), np.random.default_rng(0)
    drawn, points = Prior(family).draw(200_000, rng), family.points(answers.settings)
    likelihood = Likelihood(family, answers)
    weights = np.exp(likelihood(drawn)[0])
    exact = np.average(likelihood.landscapes(drawn).heights(points), axis=1, weights=weights)
    tuners = [LiveTuner(SQUARE, seed) for seed in range(8)]  # one alone errs by about 0.03
    for tuner in tuners:
        tuner.tell(answers)
    heights = np.hstack([tuner.model.landscapes.heights(points) for tuner in tuners])
    assert heights.mean(1) == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize("result", [A_WON, B_WON, TIE])
def test_the_latest_answer_of_a_session_counts_as_it_would_in_a_fresh_fit(result):
    pair = [[0.2], [0.8]]
    answers = Answers.of([pair] * 4, [A_WON, B_WON, TIE, result])
    live = LiveTuner(LINE, 0)
    live.tell(answers)
    expected = told(LINE, answers).model.a_wins(np.array([pair]))
    assert live.model.a_wins(np.array([pair])) == pytest.approx(expected, abs=0.04)


def test_a_plan_depends_on_the_answers_and_not_on_the_calls_before():
    answers = random_answers(GRID, 40, 12, np.random.default_rng(0))
    stepwise = told(GRID, answers[:20])
    stepwise.ask(MONTH)
    stepwise.tell(answers[20:])
    stepwise.outlook()
    first, second = stepwise.ask(MONTH), told(GRID, answers).ask(MONTH)
    assert (first.settings[first.order] == second.settings[second.order]).all()


def test_a_month_keeps_to_its_programs_and_holds_the_pinned_ones():
    answers = random_answers(GRID, 30, 9, np.random.default_rng(0))
    pinned = [np.array([10.0, 210.0]), np.array([108.0, 500.0])]
    plan = told(GRID, answers).ask(Batch(programs=6, new=3, turns=20, pinned=pinned))
    assert rows(pinned) <= rows(plan.settings)
    assert len(plan.settings) <= 6
    assert len(rows(plan.settings) - rows(answers.settings)) <= 3
    assert plan.reasons.count("Pinned by the clinician.") == 2
    assert np.diff(plan.order).all()
    assert np.bincount(plan.order)[:2].min() >= 20 // 6


def test_a_first_plan_claims_no_best_estimate():
    reasons = MonthlyTuner(GRID, 0).ask(MONTH).reasons
    assert all(reason.startswith("Nothing is known yet") for reason in reasons)


def test_a_pinned_setting_outside_the_limits_is_refused():
    with pytest.raises(ValueError, match="outside the limits"):
        MonthlyTuner(GRID, 0).ask(Batch(4, 4, 10, pinned=[np.array([11.0, 210.0])]))


def test_ties_put_the_peak_between_settings_that_feel_alike():
    wins = Answers.of([[[0.1], [0.9]], [[0.5], [0.9]]] * 6, [A_WON] * 12)
    ties = Answers.of([[[0.1], [0.5]]] * 12, [TIE] * 12)
    tuner = told(LINE, wins + ties)
    assert 0.2 < tuner.best()[0] < 0.4
    assert tuner.model.a_wins(ties.pairs[:1])[0] == pytest.approx(0.5, abs=0.1)


def test_one_careless_answer_does_not_move_the_recommendation():
    answers = judged(Participant(LINE, 0, favourite=[0.3], noise=0.03, lapses=0), 60)
    slip = Answers.of([[[0.3], [1.0]]], [B_WON])
    assert told(LINE, answers + slip).best() == pytest.approx(told(LINE, answers).best(), abs=0.03)


def test_answers_that_share_a_good_day_count_for_less():
    pairs, others = [[[0.3], [0.7]]] * 6, np.arange(1, 7)
    shared, apart = (
        told(LINE, Answers.of(pairs, [A_WON] * 6, np.column_stack([days, others]))).model
        for days in (np.full(6, 7), others + 6)
    )
    assert 0.5 < shared.a_wins(np.array(pairs))[0] < apart.a_wins(np.array(pairs))[0]


def test_a_favourite_that_moves_is_followed():
    months = [
        judged(Participant(LINE, 0, favourite=[at], noise=0.1), 30, seed)
        for seed, at in enumerate(np.linspace(0.25, 0.65, 8))
    ]
    answers = sum(months[1:], months[0])
    dated = Answers.of(answers.pairs, answers.results, np.arange(240)[:, None] + [1, 0])
    assert told(LINE, dated).best()[0] == pytest.approx(0.65, abs=0.08)


@pytest.mark.parametrize("seed", range(3))
def test_a_favourite_that_moves_within_a_session_is_followed(seed):
    tuner = LiveTuner(LINE, seed)
    for part, at in enumerate(np.linspace(0.3, 0.7, 5)):
        tuner.tell(judged(Participant(LINE, seed, favourite=[at], noise=0.1), 10, [seed, part]))
    assert tuner.best()[0] == pytest.approx(0.7, abs=0.1)


@pytest.mark.parametrize("result", [A_WON, TIE])
def test_answers_that_say_nothing_still_give_a_plan(result):
    calendar = np.tile(GRID.candidates(2, np.random.default_rng(0)), (100, 1))
    answers = diary(GRID, calendar, np.random.default_rng(0))
    tuner = told(GRID, Answers.of(answers.pairs, np.full(199, result), answers.days))
    assert GRID.allows(tuner.ask(MONTH).settings).all()
    assert np.isfinite(tuner.model.predict(calendar[:2])).all()


def test_the_outlook_narrows_around_the_favourite_and_can_be_stored():
    person = Participant(SQUARE, 0, favourite=[0.3, 0.6], noise=0.1)
    answers, anywhere = judged(person, 200), np.random.default_rng(0).random((2000, 2))
    early, late = (told(SQUARE, answers[:count]).outlook() for count in (8, 200))
    late = Outlook.model_validate(json.loads(json.dumps(late.model_dump(mode="json"))))
    sizes = [outlook.region.contains(SQUARE, anywhere).mean() for outlook in (early, late)]
    assert sizes[1] < sizes[0] / 4
    assert late.region.contains(SQUARE, person.favourite)
    assert late.ranges["x0"][0] < 0.3 < late.ranges["x0"][1]
    assert late.expected_gain < late.gain_bound < early.gain_bound / 2


def test_a_little_far_off_mass_makes_no_specks():
    rng = np.random.default_rng(0)
    bests = np.where(
        rng.random((2000, 1)) < 0.85, rng.normal(0.4, 0.01, (2000, 2)), rng.random((2000, 2))
    )
    region = Region.around(SQUARE, SQUARE.from_unit(bests[:1000]))
    grid = SQUARE.from_unit(np.stack(np.meshgrid(*[np.linspace(0, 1, 72)] * 2), -1))
    assert ndimage.label(region.contains(SQUARE, grid))[1] <= 3
    assert region.contains(SQUARE, SQUARE.from_unit(bests[1000:])).mean() == pytest.approx(
        0.9, abs=0.04
    )


def test_settings_to_keep_are_allowed_distinct_and_good():
    space = SQUARE.limited(Range(name="x0", low=0.4, high=1))
    person = Participant(space, 0, favourite=[0.3, 0.6], noise=0.1)
    outlook = told(space, judged(person, 150)).outlook()
    kept = np.array([space.encode(values) for values in outlook.keep])
    assert outlook.keep[0] == outlook.recommended
    assert len(kept) >= 3
    assert space.allows(kept).all()
    assert (np.abs(kept[1:] - kept[0]).max(1) >= 0.05).all()
    assert person.utility(kept).min() > 0.6
    assert not outlook.region.contains(space, [0.3, 0.6])


@pytest.fixture(scope="module")
def cohort():
    people = [Participant(SQUARE, seed, favourite=[0.2, 0.8]) for seed in range(5)]
    return json.loads(json.dumps(methods.cohort_prior(SQUARE, [judged(p, 60) for p in people])))


def test_a_cohort_gives_the_next_participant_a_head_start(cohort):
    assert LiveTuner(SQUARE, 0, cohort).best() == pytest.approx([0.2, 0.8], abs=0.1)


def test_the_sampler_agrees_with_importance_sampling_after_a_cohort(cohort):
    family, rng = Family(SQUARE), np.random.default_rng(0)
    prior = Prior(family, cohort)
    likelihood = Likelihood(family, judged(Participant(SQUARE, 0, favourite=[0.5, 0.5]), 12))
    drawn = prior.draw(100_000, rng)
    exact = np.average(drawn, axis=1, weights=np.exp(likelihood(drawn)[0]))
    sampled = from_scratch(prior, likelihood, 4000, rng, care=3).latent
    assert sampled.mean(1) == pytest.approx(exact, abs=0.15)


def test_someone_unlike_the_cohort_still_gets_there(cohort):
    people = [Participant(SQUARE, seed, favourite=[0.8, 0.2], noise=0.1) for seed in range(3)]
    assert np.mean([tune(SQUARE, p, 35, cohort)[1][-1].quality for p in people]) > 0.9


def test_more_parameters_leave_as_much_room_to_differ_where_a_cohort_agrees():
    def chance_to_differ(d):
        spreads = [0.2] * (d - 1) + [0.02]
        favourites = np.random.default_rng(0).normal(0.7, spreads, (12, d)).clip(0, 1)
        earlier = [methods.Earlier(Answers.none(d), np.tile(at, (3, 1))) for at in favourites]
        prior = Prior(Family(cube(d)), methods.cohort_prior(cube(d), earlier))
        assert prior.weights.sum() == pytest.approx(1, abs=1e-4)
        return prior.weights[(prior.means[:, d - 1] == 0) & (prior.means[:, 0] != 0)].sum()

    assert chance_to_differ(8) >= chance_to_differ(2) > 0.04


def test_preferred_settings_alone_make_a_cohort():
    earlier = [methods.Earlier(Answers.none(2), np.array([[0.8, 0.3], [0.75, 0.25]]))] * 4
    prior = methods.cohort_prior(SQUARE, earlier)
    assert LiveTuner(SQUARE, 0, prior).best() == pytest.approx([0.78, 0.28], abs=0.1)
    assert methods.cohort_prior(SQUARE, [Answers.none(2)]) is None


def test_a_cohort_from_other_ranges_is_refused(cohort):
    with pytest.raises(ValueError, match="other parameters or ranges"):
        LiveTuner(GRID, 0, cohort)
