"""Reading the trials of one or more files into the columns that `TrialData.from_columns` takes."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from gemjax.fitting import angles, keys, values
from gemjax.fitting.arguments import ColumnReference, RowFilters, ValueMaps, parse_filters, parse_value_maps
from gemjax.fitting.roles import ROLES, TrialSource, format_role_option
from gemjax.fitting.selection import TrialSelector
from gemjax.fitting.summary import ReadSummary
from gemjax.runtime.errors import InputError
from gemjax.storage.paths import resolve_local_path
from gemjax.storage.tables.table import map_cells

FilePaths = str | Path | Sequence[str | Path]
"""One path, or several."""

CONDITION_PARSERS = {"delay": values.parse_delays, "set_size": values.parse_set_sizes}


def read_trial_columns(
    files: FilePaths,
    circular: bool,
    where: RowFilters = (),
    map: ValueMaps = (),
    unit: str | float | None = None,
    **role_columns: ColumnReference | None,
) -> tuple[dict[str, np.ndarray], ReadSummary]:
    """Read trials from one or more tables.

    Args:
        files: A path or a list of paths. If there are several files, each file without a subject column is one subject.
        circular: Whether the outcome is an angular `error`, instead of `correct`.
        where: Filters that select rows. They are applied after `map`.
        map: Replacements for values in the table.
        unit: `degrees`, `radians`, the number that represents a full circle, or None to infer it.
        **role_columns: For any of `ROLES`, a column's name or its number counted from 1. None infers the column from
            its name, and an empty string disables the role.

    Returns:
        The columns, and a summary of how they were read. The columns are `correct` or `error` (in radians), and
        whichever of `subject`, `delay` and `set_size` are known, each `[trials]`.

    Raises:
        InputError: If a file or an option is invalid or ambiguous.
        TypeError: If a key of `role_columns` is not a role.
    """
    unknown_roles = role_columns.keys() - set(ROLES)
    if unknown_roles:
        raise TypeError(f"unexpected keyword {unknown_roles.pop()!r}")
    requested = {role: str(column).strip() for role, column in role_columns.items() if column is not None}
    selector = TrialSelector(
        is_circular=circular,
        requested_columns=requested,
        filters=parse_filters(where),
        value_maps=parse_value_maps(map),
    )
    paths = _resolve_paths(files)
    input_name = str(paths[0]) if len(paths) == 1 else f"{paths[0]} and {len(paths) - 1:,} more"
    sources = []
    for path in paths:
        source = selector.read_trials(path)
        if source is not None:
            sources.append(source)
    selector.check_values_matched()
    if not sources:
        raise InputError(f"{input_name}: no row matches all --where filters.")

    columns = _parse_conditions(sources)
    _, first_roles = sources[0]
    if len(paths) > 1 or "subject" in first_roles:
        columns["subject"] = _label_subjects(sources, _get_file_labels(paths))
    period = None
    if circular:
        columns["error"], period = angles.compute_angular_errors(sources, unit, input_name)
    else:
        columns["correct"] = _score_trials(sources)
    summary = ReadSummary(
        input_name=input_name,
        file_count=len(paths),
        columns=_get_role_column_names(sources),
        unused_columns=_list_unused_columns(sources),
        dropped_counts={cause: count for cause, count in selector.dropped_counts.items() if count},
        period=period,
    )
    return columns, summary


def _resolve_paths(files: FilePaths) -> list[Path]:
    """Return `files` as a non-empty list of paths to distinct files."""
    paths: dict[str, Path] = {}
    file_list = [files] if isinstance(files, (str, os.PathLike)) else files
    for file in file_list:
        path = resolve_local_path(file)
        if paths.setdefault(os.path.realpath(path), path) is not path:
            raise InputError(f"{file}: the file is given twice, so its trials would count twice.")
    if not paths:
        raise InputError("file: expected at least one path, got none.")
    return list(paths.values())


def _get_file_labels(paths: Sequence[Path]) -> dict[Path, str]:
    """Return each file's name without its extension, or its relative path if those names are not distinct."""
    if len({values.normalise_label(path.stem) for path in paths}) == len(paths):
        return {path: path.stem for path in paths}
    common_directory = os.path.commonpath([path.absolute().parent for path in paths])
    return {path: os.path.relpath(path, common_directory) for path in paths}


def _parse_conditions(sources: Sequence[TrialSource]) -> dict[str, np.ndarray]:
    """Return the `delay` and `set_size` columns. Each must be in all files or in none."""
    columns = {}
    for role, parse in CONDITION_PARSERS.items():
        with_role = [table for table, roles in sources if role in roles]
        without_role = [table for table, roles in sources if role not in roles]
        if with_role and without_role:
            raise InputError(
                f"{without_role[0].path}: no column for {format_role_option(role)}, which {with_role[0].path} has. "
                f"{without_role[0].describe_columns()}"
            )
        if with_role:
            columns[role] = np.concatenate([parse(table, roles[role]) for table, roles in sources])
    return columns


def _label_subjects(sources: Sequence[TrialSource], file_names: Mapping[Path, str]) -> np.ndarray:
    """Return each trial's subject. Labels that differ only in letter case or spacing get their first spelling."""
    labels = np.concatenate(
        [
            table.cells[:, roles["subject"]]
            if "subject" in roles
            else np.full(len(table.cells), file_names[table.path])
            for table, roles in sources
        ],
        dtype=object,
    )
    spellings = {values.normalise_label(label): label for label in reversed(pd.unique(labels))}
    return map_cells(lambda label: spellings[values.normalise_label(label)], labels)


def _score_trials(sources: Sequence[TrialSource]) -> np.ndarray:
    """Return whether each trial was correct, from its `correct` column or its response and answer."""
    keys.check_response_labels([(table, roles) for table, roles in sources if "response" in roles])
    return np.concatenate(
        [
            values.parse_correct_column(table, roles["correct"])
            if "correct" in roles
            else keys.score_responses(table, roles)
            for table, roles in sources
        ]
    )


def _get_role_column_names(sources: Sequence[TrialSource]) -> dict[str, str]:
    """Return each role's column name. Names that differ between files are joined with commas."""
    column_names = {}
    for role in ROLES:
        names = [table.get_label(roles[role]) for table, roles in sources if role in roles]
        if names:
            column_names[role] = ", ".join(dict.fromkeys(names))
    return column_names


def _list_unused_columns(sources: Sequence[TrialSource]) -> list[str]:
    names = (
        name[:40]
        for table, roles in sources
        for index, name in enumerate(table.names)
        if name and index not in roles.values()
    )
    return list(dict.fromkeys(names))
