"""The scoring of trials by comparing the response key with the answer."""

import pytest
from trial_tables import format_delay_trials

from gemjax import InputError


def test_response_matches_answer_regardless_of_case_and_number_format(read_trials):
    columns = read_trials("n,key,correct\n1,S,s\n2,d,s\n3,1.0,1\n", set_size="n", response="key", answer="correct")
    assert columns["correct"].tolist() == [True, False, True]


@pytest.mark.parametrize("key", [".", "-", "?", "none"])
def test_key_is_not_a_missing_value(key, read_trials):
    columns = read_trials(f"set_size,answer,response\n2,z,{key}\n2,{key},{key}\n4,z,z\n4,{key},z\n4,z,\n")
    assert columns["correct"].tolist() == [False, True, True, False]


def test_digit_sequences_are_compared_as_text(read_trials):
    assert read_trials("set_size,answer,response\n3,012,12\n3,012,012\n")["correct"].tolist() == [False, True]


AMBIGUOUS_RESPONSES = {
    "no_common_key": (format_delay_trials(score_labels="ab"), {"response": 1, "answer": 3}, "never equal"),
    "unknown_key": (
        "set_size,answer,response\n" + "2,s,s\n4,d,k\n" * 5,
        {},
        "line 3.*'k' never equal.* --map response:k=",
    ),
    "wrong_or_missing": (
        "set_size,answer,response\n2,s,s\n4,d,NA\n4,d,d\n",
        {},
        "line 3.*'NA' could be.* --map response:NA= ",
    ),
}


@pytest.mark.parametrize(("text", "options", "message"), AMBIGUOUS_RESPONSES.values(), ids=AMBIGUOUS_RESPONSES)
def test_ambiguous_response_is_rejected_with_its_cause(text, options, message, read_trials):
    with pytest.raises(InputError, match=message):
        read_trials(text, **options)
