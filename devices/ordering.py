"""The order in which programs are used, which decides what is compared with what. No Django."""

from collections import Counter
from collections.abc import Sequence
from itertools import combinations, cycle, islice, pairwise

import numpy as np

TRIES = 20  # at a faultless order, before the spokes are given one turn fewer


def hub_and_spoke(
    scores: Sequence[float] | np.ndarray, turns: int, hubs: int, rng: np.random.Generator
) -> list[int]:
    """For each turn, an index into `scores`. Each turn is compared with the one before.

    As in Zhao et al. 2021, the `hubs` programs that score highest meet each other and the rest, the
    spokes. Two hubs may meet again; a hub and a spoke meet again only if there is a single hub.
    Spokes take equal shares, spread over the whole period, and meet each other only when turns are
    too few to keep them apart. With fewer turns than programs, the lowest scores are left out.
    """
    if turns < 0 or (turns and not len(scores)):
        raise ValueError("An order needs a program, and a number of turns that is not negative.")
    # Shuffled, so that neither the order of the list nor a spoke's score shows in the calendar.
    ranked = sorted(rng.permutation(len(scores)).tolist(), key=lambda i: -scores[i])[:turns]
    if len(ranked) < 2:
        return ranked * turns
    hubs = min(max(hubs, 1), len(ranked))
    centre, spokes = ranked[:hubs], rng.permutation(ranked[hubs:]).tolist()
    if hubs == 1:
        return _fill(_place(spokes, max(len(spokes), turns // 2), turns), centre, rng)

    # A spoke's turn uses up the hubs on both sides; each two hubs keep a turn to meet.
    hub_pairs = set(map(frozenset, combinations(centre, 2)))
    most = min(len(spokes) * (hubs // 2), (turns - 1 - len(hub_pairs)) // 2)
    for spoke_turns in range(most, len(spokes), -1):
        for _ in range(TRIES):
            order = _fill(_place(spokes, spoke_turns, turns), centre, rng)
            met = Counter(map(frozenset, pairwise(order)))
            if hub_pairs <= set(met) and all(met[pair] == 1 for pair in set(met) - hub_pairs):
                return order
    return _fill(_place(spokes, len(spokes), turns), centre, rng)


def _place(spokes: list[int], spoke_turns: int, turns: int) -> list[int | None]:
    """The spokes in rotation, evenly spaced, with None for each turn that is left to a hub."""
    hub_turns = turns - spoke_turns
    inner = hub_turns - 1  # gap g lies before hub turn g; inner gaps have a hub on both sides
    if spoke_turns <= inner:
        gaps = [1 + (2 * i + 1) * inner // (2 * spoke_turns) for i in range(spoke_turns)]
    else:
        gaps = list(islice(cycle([*range(1, hub_turns + 1), 0]), spoke_turns))
    rotation = cycle(spokes)
    layout: list[int | None] = []
    for gap in range(hub_turns + 1):
        layout += [*islice(rotation, gaps.count(gap)), None]
    return layout[:-1]


def _fill(layout: list[int | None], hubs: list[int], rng: np.random.Generator) -> list[int]:
    """Give each open turn to the hub that repeats least."""
    order: list[int] = []
    met: Counter[frozenset[int | None]] = Counter()

    def cost(hub: int, before: int | None, after: int | None) -> tuple[int, bool, int, int]:
        spokes = [other for other in (before, after) if other is not None and other not in hubs]
        repeats = sum(met[frozenset((hub, spoke))] for spoke in spokes)
        return repeats, hub in order, met[frozenset((hub, before))], order.count(hub)

    for program, after in pairwise([*layout, None]):
        before = order[-1] if order else None
        if program is None:
            free = [hub for hub in rng.permutation(hubs).tolist() if hub != before]
            program = min(free, key=lambda hub: cost(hub, before, after))
        met[frozenset((before, program))] += 1
        order.append(program)
    return order
