"""Scoring response keys against the correct answers."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gemjax.fitting.roles import TrialSource
from gemjax.fitting.values import MISSING_WORDS, format_distinct_values, format_map_option, normalise_response_key
from gemjax.runtime.errors import InputError
from gemjax.storage.tables.table import Table, map_cells

MIN_UNMATCHED_TRIALS = 5  # this many trials whose answer is never a response indicate mismatched labels
MAX_ALTERNATIVES = 4  # with more distinct answers, a subject may really never give one of them


def score_responses(table: Table, roles: Mapping[str, int]) -> np.ndarray:
    """Compare each response with its answer, after `normalise_response_key`.

    Args:
        table: The trials of one file.
        roles: The column index for each role, including `response` and `answer`.

    Returns:
        Whether each trial was correct, `[trials]`.
    """
    responses, answers = _get_responses_and_answers(table, roles)
    return responses == answers


def check_response_labels(sources: Sequence[TrialSource]) -> None:
    """Check that responses and answers use the same labels, over all files together.

    Args:
        sources: Each file's trials, with the column index for each role.

    Raises:
        InputError: If the labels appear not to match, or a response such as `NA` could be either wrong or missing.
    """
    labels = [_get_responses_and_answers(table, roles) for table, roles in sources]
    answer_counts = pd.Series([answer for _, answers in labels for answer in answers]).value_counts()
    response_set = {response for responses, _ in labels for response in responses}
    unmatched_counts = answer_counts[~answer_counts.index.isin(response_set)]
    is_mismatched = len(unmatched_counts) == len(answer_counts) or (
        len(answer_counts) <= MAX_ALTERNATIVES and unmatched_counts.sum() >= MIN_UNMATCHED_TRIALS
    )
    for (table, roles), (responses, _) in zip(sources, labels, strict=True):
        index = roles["response"]
        is_unknown = ~pd.Index(responses).isin(answer_counts.index)
        is_missing_word = is_unknown & pd.Index(responses).isin(MISSING_WORDS)
        if is_missing_word.any():
            row_index = int(is_missing_word.argmax())
            cell = table.cells[row_index, index]
            raise InputError(
                f"{table.describe_location(row_index, index)}: {cell!r} could be a wrong response or a missing one. "
                f"Give {format_map_option(table, index, cell, '')} to drop such trials, or "
                f"{format_map_option(table, index, cell, 'timeout')} to score them as errors."
            )
        if is_mismatched and is_unknown.any():
            row_index = int(is_unknown.argmax())
            unmatched_answers = format_distinct_values(unmatched_counts.index.to_numpy())
            raise InputError(
                f"{table.describe_location(row_index, index)}: the responses "
                f"{format_distinct_values(table.cells[is_unknown, index])} never equal an answer, and the answers "
                f"{unmatched_answers} are never given. Give each key's answer, as in "
                f"{format_map_option(table, index, table.cells[row_index, index], 'ANSWER')}."
            )


def _get_responses_and_answers(table: Table, roles: Mapping[str, int]) -> np.ndarray:
    """Return the normalised responses and answers, `[2, rows]`."""
    return map_cells(normalise_response_key, table.cells[:, [roles["response"], roles["answer"]]]).T
