"""What every method promises, the papers' included."""

import numpy as np
import pytest

from devices.exoboot.space import profile_space
from devices.space import Exclusion, NothingAllowedError, Parameter, Range, Space
from optimizer.engine import methods
from optimizer.engine.interface import Answers, Batch
from optimizer.engine.simulation import Participant, live_rounds, monthly_rounds
from tests.optimizer.engine.test_sucb import MIXED

EVERY = [(loop, method) for loop, known in methods.BY_LOOP.items() for method in known]
BATCHES = {"live": Batch(), "monthly": Batch(programs=5, new=3, turns=14)}
STEPS = Space(parameters=(Parameter(name="level", low=0, high=10, step=1),))
SPACES = {
    "mixed": MIXED.limited(Exclusion(centre={"frequency": 20, "width": 300}, radius=0.2)),
    "exoboot": profile_space(torque_limit_nm=9),
    "choices": Space(parameters=(Parameter(name="lead", choices=("a", "b", "c")),)),
    "two left": STEPS.limited(Range(name="level", low=9, high=10)),
    "sliver": profile_space().limited(Range(name="peak_time", low=59.99, high=60)),
}

pytestmark = pytest.mark.parametrize(("loop", "method"), EVERY)


def answered(loop, method, space, count):
    tuner, person = methods.tuner(method, loop, space, 1), Participant(space, 2, indifference=0.05)
    if loop == "live":
        rounds, count = live_rounds(tuner, person), 4 * count
    else:
        rounds = monthly_rounds(tuner, person, BATCHES[loop])
    return tuner, sum((next(rounds).answers for _ in range(count)), Answers.none(len(space.names)))


@pytest.mark.parametrize("space", SPACES.values(), ids=SPACES)
def test_nothing_outside_the_limits_is_proposed_or_recommended(loop, method, space):
    tuner, answers = answered(loop, method, space, 2)
    assert space.allows(answers.pairs).all()
    assert (answers.pairs[:, 0] != answers.pairs[:, 1]).any(-1).all()
    assert space.allows(tuner.best())


def test_a_favourite_that_is_then_excluded_is_left_with_its_neighbourhood(loop, method):
    tuner, answers = answered(loop, method, MIXED, 3)
    narrower = MIXED.limited(Exclusion(centre=MIXED.decode(tuner.best()), radius=0.3))
    later = methods.tuner(method, loop, narrower, 1)
    later.tell(answers)
    assert narrower.allows(later.ask(BATCHES[loop]).settings).all()
    assert narrower.allows(later.best())


@pytest.mark.parametrize("radius", [0.9, 1], ids=["one left", "none left"])
def test_it_says_when_nothing_is_left(loop, method, radius):
    space = STEPS.limited(Exclusion(centre={"level": 0}, radius=radius))
    with pytest.raises(NothingAllowedError, match="The limits leave"):
        methods.tuner(method, loop, space, 0).ask(BATCHES[loop])


def test_each_setting_has_a_turn_and_a_reason(loop, method):
    proposal = answered(loop, method, MIXED, 1)[0].ask(BATCHES[loop])
    assert len(proposal.order) == BATCHES[loop].turns
    assert set(proposal.order) == set(range(len(np.unique(proposal.settings, axis=0))))
    assert len(proposal.reasons) == len(proposal.settings)
    assert all(proposal.reasons)
