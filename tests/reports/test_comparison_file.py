import io

import pytest

from clinic.tables import TableError
from optimizer.engine.interface import A_WON, B_WON, TIE
from reports import comparison_file
from reports.comparison_file import read_comparisons

HEADER = "participant,a_rate,b_rate,preferred\n"


def read(text, **options):
    return read_comparisons(io.BytesIO(text.encode()), **options)


def compared(participant):
    return [[participant.space.decode(s) for s in pair] for pair in participant.answers.pairs]


def test_numbers_choices_and_ids_are_kept_for_each_participant():
    first, second = read(
        "Participant;Preferred;B Mode;A Rate (Hz);A Mode;B Rate (Hz)\n"
        "007; A ;burst;30;Tonic;40,5\n"
        "7;Tie;wide;90;wide;95\n"
        "007;b;tonic;40,5;burst;20\n"
        "007;b;tonic;20;tonic;30\n"
    ).participants
    assert (first.code, second.code) == ("007", "7")
    assert compared(first)[0] == [{"mode": "tonic", "rate": 30}, {"mode": "burst", "rate": 40.5}]
    assert [*first.answers.results, *second.answers.results] == [A_WON, B_WON, B_WON, TIE]
    mode, rate = first.space.parameters
    assert (mode.choices, rate.low, rate.high, rate.unit) == (("burst", "tonic"), 20, 40.5, "Hz")
    assert compared(second) == [[{"mode": "wide", "rate": 90}, {"mode": "wide", "rate": 95}]]


def test_a_unit_in_the_cells_does_not_turn_numbers_into_choices():
    [one] = read(HEADER + "1,30 Hz,40Hz,a\n1,40 Hz,50,a\n").participants
    [rate] = one.space.parameters
    assert (rate.choices, rate.high, rate.unit) == ((), 50, "Hz")


def test_one_parameter_settles_the_decimal_mark_of_another():
    [one] = read("participant;a_x;b_x;a_y;b_y;preferred\n1;1,125;2;0,5;1;a\n").participants
    assert compared(one)[0][0] == {"x": 1.125, "y": 0.5}


def test_dates_order_the_answers_and_give_the_days_answered():
    [one] = read(
        "date," + HEADER + "2027-01-10,1,3,4,a\n2027-01-01,1,1,2,a\n2027-01-01,1,2,3,a\n"
    ).participants
    assert one.answers.pairs[:, 0, 0].tolist() == [1, 2, 3]
    assert (one.days_due, one.days_answered) == (10, 2)


def test_what_is_not_obvious_is_noted():
    file = read("date,Mood," + HEADER + ",x,p1,slow,fast,a\n2027-01-01,x,P1,slow,fast,a\n")
    notes = " ".join(file.notes)
    for part in ("choices: fast, slow", "not used: Mood", '"p1" and "P1"', "not used for p1"):
        assert part in notes
    assert read(HEADER + "1,2,3,a\n").notes == []


def test_options_name_choices_and_log_scales():
    [mixed] = read(HEADER + "1,1,2,a\n1,2,off,a\n", categorical=["Rate"]).participants
    assert mixed.space.parameters[0].choices == ("1", "2", "off")
    assert read(HEADER + "1,1,2,a\n", log=["rate"]).participants[0].space.parameters[0].log
    with pytest.raises(TableError, match='Row 2: "0" in column b_rate must be above 0'):
        read(HEADER + "1,1,0,a\n", log=["rate"])
    with pytest.raises(TableError, match='No parameter is named "width"'):
        read(HEADER + "1,1,2,a\n", log=["width"])


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("1,30,4O,a", '"4O" in column b_rate is not a number.*--categorical rate'),
        ("1,thirty,forty,a", '"thirty" in column a_rate is not a number'),
        ("1,30,NA,a", '"NA" in column b_rate marks a missing value'),
        ("1,30,1e200,a", '"1e200" in column b_rate is too large'),
        ("1,,40,a", "the cell in column a_rate is empty"),
        (",30,40,a", "the cell in column participant is empty"),
        ("1,30,40", "the cell in column preferred is empty"),
        ("1,30,40,left", '"left" in column preferred is not a, b or tie'),
    ],
)
def test_a_bad_row_is_named_with_its_cause(row, message):
    with pytest.raises(TableError, match=f"Row 4: {message}"):
        read(f"{HEADER}1,20,30,a\n\n{row}\n")


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ("participant,a_rate,b_rate", "no column named preferred"),
        ("participant,a_rate,preferred", "a_rate has no partner b_rate"),
        ("participant,rate,preferred", "no pair of setting columns"),
        ("participant,a_rate (Hz),b_rate (kHz),preferred", "differ in their unit"),
        (HEADER, "no comparisons"),
    ],
)
def test_a_bad_header_is_named_with_its_cause(header, message):
    with pytest.raises(TableError, match=f"Row 1: .*{message}"):
        read(header)


@pytest.mark.parametrize("limit", ["MAX_PARAMETERS", "MAX_CHOICES", "MAX_SETTINGS"])
def test_limits_are_enforced(monkeypatch, limit):
    monkeypatch.setattr(comparison_file, limit, 0)
    with pytest.raises(TableError, match="the limit is 0"):
        read(HEADER + "1,slow,fast,a\n")
