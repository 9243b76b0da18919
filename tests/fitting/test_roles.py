"""The assignment of a table's columns to roles such as `subject`, `delay` and `correct`."""

import pytest
from trial_tables import SCORES, SET_SIZES, SUBJECTS, format_delay_trials, format_table, format_trials

from gemjax import InputError

COLUMN_NAMES_BY_PROGRAM = {
    "psychopy": ("participant", "setSize", "retention_interval", "key_resp.corr"),
    "jspsych": ("subject_id", "n_items", "delay_ms", "correct"),
    "eprime": ("Subject", "SetSize[Trial]", "Delay", "Probe.ACC"),
    "opensesame": ("subject_nr", "load", "retention", "correct"),
    "r": ("ID", "set.size", "delay", "acc"),
}


@pytest.mark.parametrize("names", COLUMN_NAMES_BY_PROGRAM.values(), ids=COLUMN_NAMES_BY_PROGRAM)
def test_conventional_column_names_are_recognised(names, read_trials):
    expected = [SUBJECTS, SET_SIZES, [1, 3] * 10, SCORES]
    columns = read_trials(format_table(dict(zip(names, expected, strict=True))))
    assert [columns[role].tolist() for role in ("subject", "set_size", "delay", "correct")] == expected


def test_participant_column_identifies_subjects(read_trials):
    assert read_trials(format_trials(participant=SUBJECTS))["subject"].tolist() == SUBJECTS


def test_candidate_columns_that_agree_are_accepted(read_trials):
    text = format_trials(participant=SUBJECTS, subject_nr=[1] * 10 + [2] * 10, acc=map(bool, SCORES))
    assert read_trials(text)["subject"].tolist() == SUBJECTS


def test_running_accuracy_is_not_a_candidate(read_trials):
    assert read_trials(format_trials(acc=range(0, 100, 5)))["correct"].tolist() == SCORES


def test_row_identifier_is_not_a_subject(read_trials):
    assert "subject" not in read_trials(format_trials(id=range(20)))


def test_empty_option_disables_a_role(read_trials):
    assert "subject" not in read_trials(format_trials(subject=SUBJECTS), subject="")


INVALID_ASSIGNMENTS = {
    "unknown_name": (
        format_delay_trials(),
        {"delay": "wait"},
        "no column 'wait' for --delay. The columns are 1 'subject', 2 'delay'",
    ),
    "number_out_of_range": (format_delay_trials(), {"set_size": 4}, "no column '4' for --set-size"),
    "no_header": (format_delay_trials(" ", header=""), {}, r"give --correct.* 2 \(such as '0.5'\)"),
    "angular_error_for_key_task": (format_delay_trials(), {"error": 2}, "answers with keys"),
    "conflicting_scores": (
        format_trials(correct=["y", "n"] * 10, acc=SCORES),
        {},
        "'correct' and 'acc' .* disagree: line 2",
    ),
    "conflicting_subjects": (
        format_trials(subject=[1] * 20, participant=SUBJECTS),
        {},
        "'subject' and 'participant' .* line 12",
    ),
    "score_or_answer": (
        format_trials(correct=["y", "n"] * 10, response=["n", "y"] * 10),
        {},
        "the score or the correct key",
    ),
}


@pytest.mark.parametrize(("text", "options", "message"), INVALID_ASSIGNMENTS.values(), ids=INVALID_ASSIGNMENTS)
def test_invalid_assignment_is_rejected_with_its_cause(text, options, message, read_trials):
    with pytest.raises(InputError, match=message):
        read_trials(text, **options)
