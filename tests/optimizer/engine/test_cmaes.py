import numpy as np
import pytest

from devices.space import Exclusion, NothingAllowedError, Parameter, Range, Space, SumLimit
from optimizer.engine.cmaes import LARGEST_STEP, RankCMAES
from optimizer.engine.interface import A_WON, B_WON, TIE, Answers, Batch

PAIR = Batch()
BOX = Space(parameters=tuple(Parameter(name=name, high=1) for name in "abcd"))
CHOICE = Parameter(name="mode", choices=("x", "y", "z"))
AWKWARD = {
    "limited": BOX.limited(SumLimit(weights={"a": 1, "b": 1}, at_most=0.3)),
    "thin": BOX.limited(Range(name="a", low=0.5, high=0.5)),
    "two steps": Space(parameters=(Parameter(name="a", high=1, step=1),)),
    "choices": Space(parameters=(CHOICE,)),
    "mixed": Space(
        parameters=(
            CHOICE,
            Parameter(name="a", low=1, high=1000, log=True),
            Parameter(name="b", low=2, high=2),
        )
    ),
}


def closeness(space, settings):
    return -np.linalg.norm(space.to_unit(settings) - 0.7, axis=-1)


def play(tuner, generations, liking=closeness):
    """Answer without noise, telling each pair in the order shown."""
    answers = Answers.none(len(tuner.space.names))
    for _ in range(generations):
        proposal = tuner.ask(PAIR)
        pair = proposal.settings[proposal.order]
        answer = Answers.of([pair], [np.sign(np.subtract(*liking(tuner.space, pair)))])
        tuner.tell(answer)
        answers += answer
    return answers


def distance_after(generations, ranker=None):
    tuners = [RankCMAES(BOX, seed, ranker) for seed in range(8)]
    for tuner in tuners:
        play(tuner, generations)
    return -np.mean([closeness(BOX, tuner.best()) for tuner in tuners])


def test_it_converges_and_a_good_ranker_speeds_the_start():
    assert distance_after(150) < 0.02
    assert distance_after(15, closeness) < 0.6 * distance_after(15)


def test_offspring_halve_every_ten_generations_unless_switched_off():
    def counts(tuner):
        return [(tuner.offspring, play(tuner, 10))[0] for _ in range(5)]

    assert counts(RankCMAES(BOX, 0, closeness)) == [8, 4, 2, 1, 1]
    assert counts(RankCMAES(BOX, 0, closeness, halve_every=None)) == [8] * 5
    assert counts(RankCMAES(BOX, 0)) == [1] * 5


@pytest.mark.parametrize("space", [BOX, *AWKWARD.values()], ids=["box", *AWKWARD])
def test_pairs_are_allowed_and_distinct_and_replay_exactly(space):
    answers = play(RankCMAES(space, 3, closeness), 60)
    assert space.allows(answers.pairs).all()
    assert (answers.pairs[:, 0] != answers.pairs[:, 1]).any(-1).all()
    for count in (0, 1, 17, 59):
        rebuilt = RankCMAES(space, 3, closeness)
        rebuilt.tell(answers[:count])
        for proposal in (rebuilt.ask(PAIR), rebuilt.ask(PAIR)):
            assert proposal.settings[proposal.order].tolist() == answers.pairs[count].tolist()


def test_the_parent_is_shown_first_about_half_the_time():
    firsts = [RankCMAES(BOX, seed).ask(PAIR).order[0] for seed in range(100)]
    assert 35 < sum(firsts) < 65


def test_it_learns_from_the_setting_as_delivered():
    tuner = RankCMAES(BOX, 0)
    parent, child = tuner.ask(PAIR).settings
    delivered = np.round(child, 1)
    tuner.tell(Answers.of([[delivered, parent]], [A_WON]))
    assert tuner.best().tolist() == delivered.tolist()


def test_losses_shorten_the_step_and_ties_keep_the_parent_and_lengthen_it():
    tuner = RankCMAES(BOX, 0)
    start, steps = tuner.best(), []
    for result in [A_WON] * 20 + [TIE] * 40:
        tuner.tell(Answers.of([tuner.ask(PAIR).settings], [result]))
        steps.append(tuner.step_size)
    assert tuner.best().tolist() == start.tolist()
    assert steps[19] < LARGEST_STEP / 2
    assert steps[-1] == max(steps) == LARGEST_STEP


@pytest.mark.parametrize("result", [A_WON, B_WON])
def test_a_long_one_sided_run_still_gives_pairs(result):
    tuner = RankCMAES(BOX, 0)
    for _ in range(1000):
        pair = tuner.ask(PAIR).settings
        tuner.tell(Answers.of([pair], [result]))
    assert BOX.allows(pair).all()
    assert (pair[0] != pair[1]).any()


def test_the_covariance_stretches_along_what_matters_least():
    tuner = RankCMAES(BOX, 0)
    answers = play(tuner, 250, lambda _, x: -np.linalg.norm((x - 0.5) * [1, 30, 30, 30], axis=-1))
    steps = np.diff(answers.pairs[-50:], axis=1)[:, 0].std(0)
    assert steps[0] > 2 * steps[1:].max()


def test_a_parent_that_is_now_excluded_is_not_offered():
    lived = RankCMAES(BOX, 0)
    answers = play(lived, 40)
    limited = BOX.limited(Exclusion(centre=BOX.decode(lived.best()), radius=0.2))
    tuner = RankCMAES(limited, 0)
    tuner.tell(answers)
    assert limited.allows([tuner.best(), *play(tuner, 10).settings]).all()


def test_a_single_allowed_setting_is_said():
    with pytest.raises(NothingAllowedError):
        RankCMAES(AWKWARD["two steps"].limited(Range(name="a", low=1, high=1)), 0).ask(PAIR)
