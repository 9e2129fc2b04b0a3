from collections import Counter
from itertools import combinations, pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devices.ordering import hub_and_spoke

quick = settings(max_examples=300, derandomize=True, deadline=None)
seeds = st.integers(0, 1000)


def order_of(programs, turns, hubs, seed=0):
    """Program 0 scores highest, so the hubs are the lowest indexes."""
    return hub_and_spoke(-np.arange(programs), turns, hubs, np.random.default_rng(seed))


def meetings(order):
    return Counter(tuple(sorted(pair)) for pair in pairwise(order))


@quick
@given(st.integers(1, 15), st.integers(0, 60), st.integers(0, 16), seeds)
def test_every_program_that_fits_gets_a_turn_and_none_follows_itself(programs, turns, hubs, seed):
    order = order_of(programs, turns, hubs, seed)
    assert len(order) == turns
    assert set(order) == set(range(min(programs, turns)))
    assert programs == 1 or all(a != b for a, b in pairwise(order))


@quick
@given(st.integers(2, 15), st.integers(2, 60), st.integers(2, 8), seeds)
def test_a_hub_meets_a_spoke_only_once(programs, turns, hubs, seed):
    met = meetings(order_of(programs, turns, hubs, seed))
    assert all(count == 1 for (low, high), count in met.items() if low < hubs <= high)


@quick
@given(st.integers(1, 9), st.integers(1, 6), st.integers(0, 30), seeds)
def test_spokes_share_equally_and_meet_only_hubs(spokes, hubs, spare, seed):
    order = order_of(hubs + spokes, hubs + 2 * spokes + spare, hubs, seed)
    assert all(low < hubs for low, _ in meetings(order))
    assert np.ptp(np.bincount(order)[hubs:]) <= 1


@pytest.mark.parametrize("hubs", [2, 3, 4])
@pytest.mark.parametrize("turns", [30, 37, 45])
def test_a_month_has_all_hubs_meet_and_spokes_throughout(hubs, turns):
    for seed in range(10):
        order = order_of(9, turns, hubs, seed)
        assert set(combinations(range(hubs), 2)) <= set(meetings(order))
        spoke_days = np.flatnonzero(np.array(order) >= hubs)
        assert np.ptp(np.diff(spoke_days)) <= 1
        assert max(spoke_days[0], turns - 1 - spoke_days[-1]) <= np.diff(spoke_days).max()


def test_with_room_each_spoke_meets_every_hub():
    met = meetings(order_of(9, 45, 4))
    assert all((hub, spoke) in met for hub in range(4) for spoke in range(4, 9))


def test_the_order_does_not_follow_the_list():
    rngs = [np.random.default_rng(seed) for seed in range(60)]
    orders = [hub_and_spoke([0.0] * 6, 20, 2, rng) for rng in rngs]
    assert {Counter(order).most_common(1)[0][0] for order in orders} == set(range(6))
    first_spokes = {next(p for p in order_of(6, 20, 2, seed) if p >= 2) for seed in range(60)}
    assert first_spokes == {2, 3, 4, 5}


@pytest.mark.parametrize(("programs", "turns"), [(0, 3), (3, -1)])
def test_an_impossible_order_is_refused(programs, turns):
    with pytest.raises(ValueError, match="needs a program"):
        order_of(programs, turns, 2)
