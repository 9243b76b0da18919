"""The parsing of subject labels, scores, delays and set sizes."""

import pytest
from trial_tables import format_delay_trials, format_trials

from gemjax import InputError


def test_subject_labels_are_text(read_trials):
    labels = ["1.1", "1.10", "01", "1", "90071992547409921", "90071992547409922", "NA", "Ab", "1e3", "1000"] * 2
    assert read_trials(format_trials(subject=labels))["subject"].tolist() == labels


def test_subject_labels_that_differ_in_letter_case_keep_the_first_spelling(read_trials):
    assert set(read_trials(format_trials(subject=["AB1", "ab1"] * 10))["subject"]) == {"AB1"}


INVALID_VALUES = {
    "scores_1_and_2": (format_delay_trials(score_labels="12"), {}, "line 3, column 'correct': expected 0 or 1"),
    "keys_as_scores": (format_delay_trials(score_labels="sd"), {}, "give it as --answer"),
    "mixed_score_labels": (format_trials(correct=["f", "n"] * 10), {}, "line 2, column 'correct': .* not both pairs"),
    "negative_delay": (format_delay_trials().replace("12.25", "-1"), {}, "column 'delay': expected 0 or more"),
    "labels_as_delays": (format_trials(delay=["short", "long"] * 10), {}, "found 'short'.* --map delay:LABEL=NUMBER"),
    "fractional_set_size": (format_delay_trials(), {"set_size": 2}, "a whole number"),
}


@pytest.mark.parametrize(("text", "options", "message"), INVALID_VALUES.values(), ids=INVALID_VALUES)
def test_invalid_value_is_rejected_with_its_cause(text, options, message, read_trials):
    with pytest.raises(InputError, match=message):
        read_trials(text, **options)
