"""Which settings to try, and in what order."""

from dataclasses import replace

import numpy as np

from devices.space import Array, NothingAllowedError
from optimizer.engine.interface import Answers, Batch, Proposal
from optimizer.engine.peak.lessons import Lessons
from optimizer.engine.peak.search import Search, distinct

# A question's worth is divided by (the expected regret of using its settings + EASE) ** comfort,
# as in information-directed sampling (Russo and Van Roy 2018).
# Each is for without a cohort, then with one. In a session, comfort rises from the first of two
# values to the second over SETTLING answers: what is learned early is enjoyed for longest.
PAIR_COMFORT, SETTLING = ((0.3, 1.3), (0.3, 0.75)), 30
DAY_COMFORT, EASE = (1.35, 1.45), 0.08
DAY_SUSPICION = (0, 2)  # a cohort may have pointed to a lesser peak
FLANKS, ANYWHERE, PROSPECTS, PAIRS = 14, 8, 14, 70
DAY_FLANKS, DAY_ANYWHERE, DAY_PROSPECTS = 84, 48, 40
RADII, NEIGHBOURS = (0.3, 0.2, 0.12), 12  # of the rounds that refine a pair, in widths


def propose(search: Search, answers: Answers, batch: Batch, after_cohort: bool) -> Proposal:
    rng, d = search.rng("ask"), len(search.space.parameters)
    pinned = np.reshape(batch.pinned, (-1, d)).astype(float)
    if len(pinned):
        pinned = distinct(pinned)
        if not search.space.allows(pinned).all():
            raise ValueError("A pinned setting is outside the limits.")
    programs = min(batch.programs, batch.turns)
    if programs < max(len(pinned), 2):
        raise ValueError("A batch needs room for two programs, and for every pinned one.")
    if len(search.pool) < 2:
        raise NothingAllowedError("The limits leave only one setting, so nothing to compare.")
    tried = np.vstack([answers.pairs.reshape(-1, d), np.reshape(batch.tried, (-1, d))])

    if batch.turns == 2 and batch.new >= 2 and not len(pinned):
        comfort = np.interp(len(answers), (0, SETTLING), PAIR_COMFORT[after_cohort])
        (settings, draws), order = _pair(search, comfort, rng), [0, 1]
    else:
        tried = distinct(tried[search.space.allows(tried)])
        flanks = search.flanks(DAY_FLANKS, rng).reshape(-1, d)
        far = search.anywhere(DAY_ANYWHERE, rng), search.prospects(DAY_PROSPECTS, rng)
        options = distinct(pinned, search.best[None], tried, search.contenders, flanks, *far)
        known = _among(options, tried)
        new = max(batch.new, programs - len(tried))
        room = replace(batch, programs=programs, new=new, pinned=list(pinned))
        lessons = Lessons(search, DAY_SUSPICION[after_cohort])
        turns = _calendar(search, lessons, options, known, room, DAY_COMFORT[after_cohort])
        used = list(dict.fromkeys(turns))
        settings, order = options[used], [used.index(turn) for turn in turns]
        draws = search.model.draws(settings)

    informed = bool(len(answers)) or after_cohort
    reasons = [
        _reason(search.best_draws, own, is_best, is_pinned, is_tried, informed)
        for own, is_best, is_pinned, is_tried in zip(
            draws,
            *(_among(settings, group) for group in (search.best[None], pinned, tried)),
            strict=True,
        )
    ]
    return Proposal(settings, order, reasons, draws.mean(1).tolist())


def _pair(search: Search, comfort: float, rng: np.random.Generator) -> tuple[Array, Array]:
    """Two settings and their draws.

    They are the best of many random pairs, improved a side at a time among ever closer neighbours.
    """
    lessons = Lessons(search)

    def best_of(options: Array, draws: Array, a: Array, b: Array) -> list[int]:
        lessons.consider(draws)
        costs, everyone = _costs(search, draws), np.arange(len(options))

        def values(a: Array, b: Array | int) -> Array:
            worth = lessons.worth(a, b) / (costs[a] + costs[b]) ** comfort
            return np.where((options[a] != options[b]).any(-1), worth, -1)

        kept = a[values(a, b).argmax()]
        for _ in range(2):
            kept, other = values(everyone, kept).argmax(), kept
        return [int(kept), int(other)]

    flanks = search.flanks(FLANKS, rng).reshape(2 * FLANKS, -1)
    others = np.vstack(
        [flanks, search.best, search.anywhere(ANYWHERE, rng), search.prospects(PROSPECTS, rng)]
    )
    options = np.vstack([others, search.contenders])
    draws = np.vstack([search.model.draws(others), search.contender_draws])
    a, b = rng.integers(len(options), size=(2, PAIRS))
    a[:FLANKS], b[:FLANKS] = np.arange(2 * FLANKS).reshape(2, -1)
    pair = best_of(options, draws, a, b)
    for radius in RADII:
        options = search.neighbours(options[pair], radius, NEIGHBOURS, rng)
        draws = search.model.draws(options)
        pair = best_of(options, draws, *np.arange(2 * NEIGHBOURS).reshape(2, -1))
    sides = rng.permutation(pair)
    return options[sides], draws[sides]


def _calendar(
    search: Search, lessons: Lessons, options: Array, known: Array, batch: Batch, comfort: float
) -> list[int]:
    """A row of `options` for each turn: the one that teaches most when it follows the last."""
    draws = search.model.draws(options)
    lessons.consider(draws)
    appeal = _costs(search, draws) ** -comfort
    pinned = np.arange(len(options)) < len(batch.pinned)
    chosen = pinned.copy()
    order: list[int] = []
    for turn in range(batch.turns):
        # A pinned setting gets at least an even share of the turns, however little it teaches.
        due = pinned & (np.bincount(order, minlength=len(options)) <= turn // batch.programs)
        due[order[-1:]] = False
        if due.any():
            open_ = due
        else:
            room = chosen.sum() < batch.programs
            room_for_new = (chosen & ~known).sum() < batch.new
            open_ = chosen | (room & (known | room_for_new))
        if order:
            open_[order[-1]] = False
            if not open_.any():  # pinned settings took all the room for new ones
                open_ = ~chosen
            rows = np.flatnonzero(open_)
            row = rows[(lessons.worth(rows, order[-1]) * appeal[rows]).argmax()]
            lessons.plan(row, order[-1])
        else:
            row = np.where(open_, appeal, -1).argmax()
        chosen[row] = True
        order.append(int(row))
    return order


def _costs(search: Search, draws: Array) -> Array:
    return EASE + search.regret + np.maximum(search.best_draws.mean() - draws.mean(1), 0)


def _among(settings: Array, group: Array) -> Array:
    return (settings[:, None] == group).all(-1).any(-1)


def _reason(
    best: Array, own: Array, is_best: bool, is_pinned: bool, is_tried: bool, informed: bool
) -> str:
    if is_pinned:
        return "Pinned by the clinician."
    if not informed:
        return "Nothing is known yet: comparing it shows on which side the best lies."
    if is_best:
        return "The best estimate so far."
    start = "Tried before" if is_tried else "New"
    chance = float((own > best).mean())
    if chance >= 0.15:
        return f"{start}: about a {5 * round(20 * chance)}% chance that it beats the best estimate."
    return f"{start}: probably not the best, but comparing it shows on which side the best lies."
