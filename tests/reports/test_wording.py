import pandas as pd
import pytest

from reports import stats
from reports.writing.analyses import against_chance


# Five people, 100 comparisons each. One-sided t-tests give p = 0.001, 0.039 and 0.115.
@pytest.mark.parametrize(
    ("correct", "better", "narrow"),
    [
        ((62, 66, 70, 74, 78), True, False),
        ((48, 54, 60, 66, 72), True, True),
        ((44, 50, 56, 62, 68), False, False),
    ],
)
def test_a_verdict_says_so_where_its_interval_includes_chance(correct, better, narrow):
    rows = [(f"P{i}", int(n < count)) for i, count in enumerate(correct) for n in range(100)]
    answers = pd.DataFrame(rows, columns=["participant", "correct"])
    sentence = against_chance(stats.against_chance(answers))
    assert ("is better than chance" in sentence, "includes 50%" in sentence) == (better, narrow)
