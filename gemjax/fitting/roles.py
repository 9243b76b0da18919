"""Assigning a column to each role, from the user's options or from conventional column names."""

import re
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from gemjax.fitting import values
from gemjax.runtime.errors import InputError
from gemjax.storage.tables.numbers import parse_number
from gemjax.storage.tables.table import Table, map_cells

type TrialSource = tuple[Table, Mapping[str, int]]
"""One file's trials, and the column index for each role."""

ROLES = ("subject", "correct", "error", "response", "answer", "delay", "set_size")
RESPONSE_ANSWER_ROLES = ("response", "answer")

_IDENTIFIER_SUFFIX_PATTERN = "(id|nr|no|n|num|number|code|name)?"
_ANGLE_SUFFIX_PATTERN = "(angle|ori|orientation|colou?r|hue)?(deg|degrees|rad|radians)?"
NAME_PATTERNS = {
    "subject": (
        "(subjects?|subj|sub|sbj|participants?|ppt|pp|vp|observer|worker|animal|monkey)"
        f"{_IDENTIFIER_SUFFIX_PATTERN}|participant(public|private)id|prolificp?id|pid|sid|id"
    ),
    "correct": "(is|resp|response)?correct|corr|acc|accuracy",
    "error": f"(resp|response|recall|report|angular|signed|abs|absolute)?(error|err|deviation){_ANGLE_SUFFIX_PATTERN}",
    "response": f"(response|resp|report|reported){_ANGLE_SUFFIX_PATTERN}|key(press|pressed|resp)|(response|resp)key",
    "answer": f"answer{_ANGLE_SUFFIX_PATTERN}|(correct|corr|expected)(ans|answer|resp|response|key)|cresp",
    "delay": "(delay|retention)(interval|period|duration|dur|time|length)?(ms|s|sec|seconds)?",
    "set_size": "set(size|sz)|(n|num|numberof)items|itemcount|arraysize|(memory|mem|wm)?load",
}
"""For each role, its conventional column names in lower case, without spaces and punctuation."""
ATTRIBUTE_ROLES = {"corr": "correct", "acc": "correct", "keys": "response", "resp": "response", "cresp": "answer"}
"""PsychoPy and E-Prime name a column COMPONENT.ATTRIBUTE, as in `key_resp.corr` and `Probe.ACC`."""


def infer_role(name: str, is_circular: bool = False) -> str | None:
    """Infer a column's role from its name.

    Args:
        name: The column's name. Letter case, punctuation and a suffix in square brackets are ignored.
        is_circular: Whether the task's responses are angles. If so, `target` is also a name for the answer.

    Returns:
        One of `ROLES`, or None if the name is not conventional.
    """
    name = re.sub(r"\[\w*\]$", "", name.casefold())  # a unit, or E-Prime's level, as in `SetSize[Trial]`
    compact_name = re.sub(r"[^a-z0-9]", "", name)
    for role, pattern in NAME_PATTERNS.items():
        if re.fullmatch(pattern, compact_name):
            return role
    if is_circular and re.fullmatch(f"target{_ANGLE_SUFFIX_PATTERN}", compact_name):
        return "answer"
    return ATTRIBUTE_ROLES.get(name.rpartition(".")[2]) if "." in name else None


def format_role_option(role: str) -> str:
    """Return the command-line option for a role, such as `--set-size`.

    Args:
        role: One of `ROLES`.
    """
    return f"--{role.replace('_', '-')}"


def require_column(table: Table, column: str, option: str) -> int:
    """Return the index of a column that the user named.

    Args:
        table: The trials of one file.
        column: The column's name, or its number counted from 1.
        option: The command-line option that named the column, for the error message.

    Raises:
        InputError: If `table` has no such column.
    """
    index = table.find_column(column)
    if index is None:
        raise InputError(f"{table.path}: no column {column[:40]!r} for {option}. {table.describe_columns()}")
    return index


def assign_roles(table: Table, requested: Mapping[str, str], is_circular: bool) -> dict[str, int]:
    """Assign columns to roles: first those that the user gave, then those with conventional names.

    Args:
        table: The trials of one file.
        requested: The column that the user gave for each role. An empty string disables that role.
        is_circular: Whether the task's responses are angles.

    Returns:
        The column index for each role in use, in the order of `ROLES`.

    Raises:
        InputError: If a required role has no column, or the assignment is contradictory or ambiguous.
    """
    indices = {
        role: require_column(table, column, format_role_option(role)) for role, column in requested.items() if column
    }
    if len(set(indices.values())) < len(indices):
        raise InputError(f"{table.path}: one column is given for two options. {table.describe_columns()}")
    candidates: dict[str, list[int]] = {role: [] for role in ROLES}
    for index, name in enumerate(table.names):
        role = infer_role(name, is_circular)
        if role and role not in requested and index not in indices.values():
            candidates[role].append(index)
    outcome_roles = _select_outcome_roles(indices, candidates, is_circular)
    for role in (*outcome_roles, "subject", "delay", "set_size"):
        usable_indices = _filter_candidates(table, role, candidates[role])
        if usable_indices:
            _check_columns_agree(table, role, usable_indices)
            indices[role] = usable_indices[0]
    if not indices.keys() >= set(outcome_roles):
        outcome = "error" if is_circular else "correct"
        raise InputError(f"{table.path}: give --{outcome}, or --response and --answer. {table.describe_columns()}")
    if not is_circular and not indices.keys() & {"delay", "set_size"}:
        raise InputError(f"{table.path}: give --delay, --set-size or both. {table.describe_columns()}")
    if "correct" in indices and "correct" not in requested and not candidates["answer"]:
        _check_not_answer_keys(table, indices["correct"], candidates["response"])
    return {role: indices[role] for role in ROLES if role in indices}


def _select_outcome_roles(
    indices: Mapping[str, int], candidates: Mapping[str, list[int]], is_circular: bool
) -> Sequence[str]:
    """Return the roles that give a trial's outcome: `correct`, `error`, or `response` and `answer`."""
    outcome, other_outcome = ("error", "correct") if is_circular else ("correct", "error")
    if other_outcome in indices:
        kind = "reports on a circle" if is_circular else "answers with keys"
        raise InputError(
            f"--{other_outcome}: this run {kind}. Give --{outcome}, or a run of the paradigm that was used."
        )
    is_pair_requested = any(role in indices for role in RESPONSE_ANSWER_ROLES)
    if is_pair_requested and outcome in indices:
        raise InputError(f"give --{outcome}, or else --response and --answer, and not both.")
    has_outcome = outcome in indices or candidates[outcome]
    return [outcome] if has_outcome and not is_pair_requested else RESPONSE_ANSWER_ROLES


def _filter_candidates(table: Table, role: str, indices: list[int]) -> list[int]:
    """Return `indices` without the columns whose values show that they do not have `role`."""
    if not len(table.cells):
        return indices
    # Dropping every row for an empty column is right only for an outcome, which a fit cannot omit.
    nonempty_indices = [index for index in indices if (table.cells[:, index] != "").any()]
    is_outcome = role in ("correct", "error", *RESPONSE_ANSWER_ROLES)
    if nonempty_indices or not is_outcome:
        indices = nonempty_indices
    if role == "subject":  # `id` may also identify a stimulus or a row
        specific_indices = [index for index in indices if table.names[index].casefold() != "id"]
        return specific_indices or [index for index in indices if not pd.Index(table.cells[:, index]).is_unique]
    if role == "correct":  # OpenSesame's `acc` is a running percentage, and `correct` may hold keys
        binary_indices = [
            index for index in indices if np.isin(_canonicalise_column(table, role, index), (0, 1, -np.inf)).all()
        ]
        return binary_indices or indices[:1]
    return indices


def _canonicalise_column(table: Table, role: str, index: int) -> np.ndarray:
    """Return values that are equal for two columns if both give the same trials. A missing number is -inf."""
    cells = table.cells[:, index]
    if role == "subject":
        return pd.factorize(map_cells(values.normalise_label, cells))[0]
    if role in RESPONSE_ANSWER_ROLES:
        return map_cells(values.normalise_response_key, cells)
    parse = values.parse_score if role == "correct" else parse_number
    return map_cells(lambda cell: -np.inf if values.is_missing_number(cell) else parse(cell), cells, float)


def _check_columns_agree(table: Table, role: str, indices: Sequence[int]) -> None:
    """Reject candidate columns for `role` that would give different trials."""
    first_index = indices[0]
    for index in indices[1:]:
        is_different = _canonicalise_column(table, role, first_index) != _canonicalise_column(table, role, index)
        if is_different.any():
            row_index = is_different.argmax()
            first_cell, cell = table.cells[row_index, [first_index, index]]
            raise InputError(
                f"{table.path}: the columns {table.names[first_index]!r} and {table.names[index]!r} could each be "
                f"{format_role_option(role)}, and they disagree: line {table.line_numbers[row_index]} has "
                f"{first_cell[:40]!r} and {cell[:40]!r}. Select one with {format_role_option(role)} COL."
            )


def _check_not_answer_keys(table: Table, index: int, response_indices: Sequence[int]) -> None:
    """Reject a `correct` column of words, such as y and n, that are also the values of a response column."""
    words = set(map_cells(values.normalise_response_key, table.cells[:, index])) & values.WORD_SCORES.keys()
    for response_index in response_indices:
        if words and words <= set(map_cells(values.normalise_response_key, table.cells[:, response_index])):
            name, response_name = table.names[index], table.names[response_index]
            raise InputError(
                f"{table.path}: the columns {name!r} and {response_name!r} both have {', '.join(sorted(words))}, so "
                f"{name!r} could be the score or the correct key. Give --correct {name}, or --answer {name}."
            )
