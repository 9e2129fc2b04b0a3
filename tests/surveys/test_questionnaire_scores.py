import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clinic.tables import TableError
from surveys.questionnaires.item_table import blank_table, own_instrument, read_items
from surveys.questionnaires.standard import PHQ_9, WHOQOL_BREF

WORKED = [4, 4, 4, 5, 4, 3, 4, 5, 3, 4, 5, 3, 4, 3, 4, 3, 4, 4, 5, 4, 3, 5, 4, 3, 4, 4]


def scores(instrument, values):
    return {score.scale: score for score in instrument.scores(dict(enumerate(values, 1)))}


def without(*items):
    return [None if number in items else value for number, value in enumerate(WORKED, 1)]


@pytest.mark.parametrize(
    ("total", "band"),
    {
        **dict.fromkeys((0, 4), "minimal"),
        **dict.fromkeys((5, 9), "mild"),
        **dict.fromkeys((10, 14), "moderate"),
        **dict.fromkeys((15, 19), "moderately severe"),
        **dict.fromkeys((20, 27), "severe"),
    }.items(),
)
def test_phq_9_bands_leave_out_the_tenth_question(total, band):
    values = [min(3, max(0, total - 3 * item)) for item in range(9)]
    score = scores(PHQ_9, [*values, 3])["Total"]
    assert (score.value, score.band, score.prorated) == (total, band, False)


@pytest.mark.parametrize(
    ("values", "total"),
    [
        ([2, 1, 1, 1, 1, 1, 1, None, None], 10),
        ([1, 1, 1, 1, 0, 0, 0, 0, None], 5),  # 4.5 goes up, where round() would give 4
        ([3, 3, 3, 3, 3, 3, None, None, None, 3], None),
    ],
)
def test_phq_9_is_prorated_from_seven_answers(values, total):
    score = scores(PHQ_9, values)["Total"]
    assert (score.value, score.prorated) == (total, total is not None)


def test_whoqol_gives_the_worked_example():
    found = list(scores(WHOQOL_BREF, WORKED).values())
    assert [score.value for score in found] == [8, 22, 23, 12, 29]
    assert [s.percent for s in found[1:]] == pytest.approx([53.57, 70.83, 75, 65.625], abs=0.005)


@pytest.mark.parametrize(
    ("scale", "spare"),
    [
        ("Physical", (3, 4)),
        ("Psychological", (5, 6)),
        ("Social", (20, 21)),
        ("Environment", (8, 9, 12)),
    ],
)
def test_a_whoqol_domain_needs_its_least_answers(scale, spare):
    assert scores(WHOQOL_BREF, without(*spare[1:]))[scale].prorated
    assert scores(WHOQOL_BREF, without(*spare))[scale].value is None


def test_more_than_five_missing_void_a_whoqol_form():
    assert scores(WHOQOL_BREF, without(1, 2, 3, 5, 8))["Social"].value == 12
    assert {s.value for s in scores(WHOQOL_BREF, without(1, 2, 3, 5, 8, 9)).values()} == {None}


@given(st.lists(st.integers(1, 5), min_size=26, max_size=26), st.integers(1, 26))
def test_whoqol_follows_the_manuals_formula(values, missing):
    values = [None if number == missing else value for number, value in enumerate(values, 1)]
    found = scores(WHOQOL_BREF, values)
    for scale in WHOQOL_BREF.scales[1:]:
        kept = [6 - v if n in (3, 4, 26) else v for n in scale.items if (v := values[n - 1])]
        assert found[scale.name].percent == pytest.approx((4 * sum(kept) / len(kept) - 4) * 6.25)


def test_no_whoqol_wording_ships():
    assert not any(item.text or any(o.label for o in item.options) for item in WHOQOL_BREF.items)
    with pytest.raises(TableError, match=r"Row 2: .* text is empty"):
        read_items(io.BytesIO(blank_table(WHOQOL_BREF)))


def test_a_table_makes_a_questionnaire():
    table = (
        "Item;Text;Answers;Scale;Reverse;Alert from\n"
        "1;Spasms?;0 = None | 1 = Some, at night | 2 = Many;Body | All;;2.0\n"
        "2;Slept well?;;Body | All;yes;\n"
        "3;Pain?;0, No | 10, Yes;All;;\n"
    )
    instrument = own_instrument(io.BytesIO(table.encode()), "Own", "", "", 60)
    assert instrument.items[1].label(1) == "Some, at night"
    assert {n: s.value for n, s in scores(instrument, [1, 0, 10]).items()} == {"Body": 3, "All": 13}
    # Prorating stays within the range, though the items' ranges differ.
    assert scores(instrument, [2, None, 10])["All"].value == 14
    assert instrument.alerting({1: 2, 2: 2}) == [1]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2,Text,0=No|1=Yes,,", "should be 1"),
        ("1,Text,,,", "should read like"),
        ("1,Text,No|Yes,,", "should read like"),
        ("1,Text,0=No|0=Yes,,", "same value"),
        ("1,Text,0=No|1=Yes,perhaps,", "yes or no"),
        ("1,Text,0=No|1=Yes,,2", "never alert"),
        ("1,Text,0=No|1=Yes,,high", "value of an answer"),
    ],
)
def test_a_faulty_item_names_its_row_and_cause(row, cause):
    with pytest.raises(TableError, match=f"Row 2: .*{cause}"):
        read_items(io.BytesIO(f"item,text,answers,reverse,alert_from\n{row}\n".encode()))
