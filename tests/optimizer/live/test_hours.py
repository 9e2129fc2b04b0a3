from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clinic.errors import RefusedError
from optimizer.live.design import LiveDesign
from optimizer.live.hours import deadline

PAPER = LiveDesign()
MORNING = datetime(2027, 3, 1, 6, tzinfo=UTC)
MINUTE, HOUR = timedelta(minutes=1), timedelta(hours=1)


def walk_until_refused(spans, now):
    """With the shortest breaks. Returns the time and the reason."""
    while True:
        try:
            due, _ = deadline(PAPER, spans, now, new_stage=False)
        except RefusedError as error:
            return now, str(error)
        spans.append((now, due))
        now = due + MINUTE


def test_a_sitting_ends_after_four_hours_and_a_day_after_six():
    spans = []
    now, reason = walk_until_refused(spans, MORNING)
    assert (spans[-1][1] - MORNING, "at a sitting" in reason) == (4 * HOUR, True)
    assert "at a sitting" in walk_until_refused(spans, now + 30 * MINUTE)[1]
    again = now + HOUR
    assert "tomorrow" in walk_until_refused(spans, again)[1]
    assert again + 2 * HOUR - spans[-1][1] <= MINUTE
    assert "tomorrow" in walk_until_refused(spans, MORNING + 17 * HOUR)[1]
    # It is already the next day where this wearer lives.
    late = (MORNING + 17 * HOUR).astimezone(ZoneInfo("Europe/Helsinki"))
    assert deadline(PAPER, spans, late, new_stage=False)[0] == late + 10 * MINUTE


def test_a_new_stage_needs_a_break_and_a_short_pause_is_none():
    spans, now = [(MORNING, MORNING + 4 * MINUTE)], MORNING + 4.5 * MINUTE
    assert deadline(PAPER, spans, now, new_stage=False)[0] == now + 6 * MINUTE
    with pytest.raises(RefusedError, match="another 30 s"):
        deadline(PAPER, spans, now, new_stage=True)


@given(st.lists(st.tuples(st.integers(0, 120), st.integers(1, 700)), max_size=40))
def test_nobody_walks_for_over_ten_minutes_without_a_break(wishes):
    spans, now, walked = [], MORNING, timedelta()
    for pause, length in wishes:
        now += timedelta(seconds=pause)
        try:
            due, _ = deadline(PAPER, spans, now, new_stage=False)
        except RefusedError:
            continue
        if spans and now - spans[-1][1] >= MINUTE:
            walked = timedelta()
        spans.append((now, min(due, now + timedelta(seconds=length))))
        walked, now = walked + (spans[-1][1] - now), spans[-1][1]
        assert walked <= 10 * MINUTE
