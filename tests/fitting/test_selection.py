"""The selection of trials: missing values, `where` and `map`."""

import pytest
from trial_tables import DELAY_TRIALS, SCORES, format_delay_trials, format_trials, list_delay_trials

from gemjax import InputError
from gemjax.fitting.reading import read_trial_columns

INCOMPLETE_TABLE = format_delay_trials() + "1,2,NA\n2,,1\n2,2,nan\n"
FILTERS = ["Subject=2.0", "2=2", "2=0.50"]


def test_rows_with_a_missing_value_are_dropped_and_counted(write_file):
    columns, summary = read_trial_columns(write_file(INCOMPLETE_TABLE), circular=False)
    assert list_delay_trials(columns) == DELAY_TRIALS
    assert summary.missing_count == 3


def test_filters_keep_rows_with_any_given_value_in_every_column(read_trials):
    expected = [(subject, delay, score) for subject, delay, score in DELAY_TRIALS if subject == 2 and delay < 3]
    assert list_delay_trials(read_trials(INCOMPLETE_TABLE, where=FILTERS)) == expected


def test_filtered_rows_are_not_counted_as_missing(write_file):
    _, summary = read_trial_columns(write_file(INCOMPLETE_TABLE), circular=False, where=FILTERS)
    assert summary.missing_count == 1
    assert summary.filtered_count == 18


def test_filter_ignores_case_spacing_punctuation_and_character_width(read_trials):
    text = "group,delay,correct\nold age,1,0\nOld  age.,2,1\n\uff4fld age,3,1\nyoung,4,1\n"
    assert read_trials(text, where={"group": "old age"})["delay"].tolist() == [1, 2, 3]


def test_filter_distinguishes_labels_that_are_equal_as_numbers(read_trials):
    columns = read_trials(format_trials(subject=["1.1", "1.10"] * 10), where="subject=1.10")
    assert columns["set_size"].tolist() == [4] * 10


@pytest.mark.parametrize(
    ("row_filter", "message"),
    [("subject=3", "It has '1', '2'"), ("subject", "COL=VALUE")],
    ids=["absent_value", "no_value"],
)
def test_invalid_filter_is_rejected(row_filter, message, read_trials):
    with pytest.raises(InputError, match=message):
        read_trials(format_delay_trials(), where=row_filter)


@pytest.mark.parametrize(
    "value_maps",
    [["response:f=False", "response:==True"], {"Key": {"f": False, "=": True}}, ["3:F=false", "3:==true"]],
    ids=["by_role", "by_name", "by_number"],
)
def test_map_translates_response_keys(value_maps, read_trials):
    text = "set_size,answer,Key\n2,True,f\n4,True,=\n2,False,f\n"
    assert read_trials(text, response="key", map=value_maps)["correct"].tolist() == [False, True, True]


def test_map_can_swap_two_values(read_trials):
    columns = read_trials(format_trials(), map=["correct:0=1", "correct:1=0"])
    assert columns["correct"].tolist() == [1 - score for score in SCORES]


def test_map_to_an_empty_value_drops_the_trial(read_trials):
    assert read_trials("delay,correct\n1,1\n2,-1\n3,0\n", map="correct:-1=")["delay"].tolist() == [1, 3]


INVALID_MAPS = {
    "no_column": ("correct=1", "Write COL:VALUE=VALUE"),
    "not_a_dict": ({"correct": 1}, "expected a dict"),
    "unknown_column": ("score:0=1", "no column 'score' for --map"),
    "absent_value": ("correct:7=1", "no row has '7' in column 'correct', for --map. It has '0', '1'"),
    "conflicting_replacements": (["correct:0=1", "2:0=0"], "two different replacements"),
}


@pytest.mark.parametrize(("value_maps", "message"), INVALID_MAPS.values(), ids=INVALID_MAPS)
def test_invalid_map_is_rejected(value_maps, message, read_trials):
    with pytest.raises(InputError, match=message):
        read_trials(format_trials(), map=value_maps)
