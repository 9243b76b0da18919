"""Reading the trials of several files together."""

import pytest
from trial_tables import SET_SIZES, SUBJECTS, format_trials

from gemjax import InputError
from gemjax.fitting.reading import read_trial_columns


def test_files_with_the_same_name_are_distinct_subjects(write_file):
    paths = [write_file(format_trials(), f"{name}/trials.csv") for name in "ab"]
    columns, _ = read_trial_columns(paths, circular=False)
    assert set(columns["subject"]) == {"a/trials.csv", "b/trials.csv"}


def test_subject_column_joins_sessions_across_files(write_file):
    paths = [
        write_file(format_trials(",", subject=SUBJECTS), "first.csv"),
        write_file(format_trials(";", subject=SUBJECTS), "second.csv"),
    ]
    columns, _ = read_trial_columns(paths, circular=False)
    assert columns["subject"].tolist() == SUBJECTS * 2


def test_filter_may_exclude_a_whole_file(write_file):
    paths = [write_file(format_trials(group=[name] * 20), f"{name}.csv") for name in ("old", "young")]
    columns, _ = read_trial_columns(paths, circular=False, where="group=young")
    assert columns["subject"].tolist() == ["young"] * 20


def test_file_given_twice_is_rejected(write_file):
    with pytest.raises(InputError, match="given twice"):
        read_trial_columns([write_file(format_trials())] * 2, circular=False)


def test_file_without_a_condition_that_others_have_is_rejected(write_file):
    paths = [write_file(format_trials(), "a.csv"), write_file(format_trials(delay=SET_SIZES), "b.csv")]
    with pytest.raises(InputError, match=r"a\.csv: no column for --delay, which .*b\.csv has"):
        read_trial_columns(paths, circular=False)
