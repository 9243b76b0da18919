"""Selecting one file's trials: replacing values, filtering rows, and dropping rows with a missing value."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from gemjax.fitting.roles import RESPONSE_ANSWER_ROLES, TrialSource, assign_roles, infer_role, require_column
from gemjax.fitting.summary import FILTER_CAUSE, MISSING_CAUSE_PREFIX
from gemjax.fitting.values import format_distinct_values, is_missing_number, match_cells
from gemjax.runtime.errors import InputError
from gemjax.storage.tables.table import Table, map_cells, read_table


@dataclass
class TrialSelector:
    """Applies one set of options to each file in turn, and accumulates the counts of dropped rows.

    Attributes:
        is_circular: Whether the task's responses are angles.
        requested_columns: The column that the user gave for each role.
        filters: The `(column, value)` pairs of `--where`.
        value_maps: The `(column, value, replacement)` tuples of `--map`.
        dropped_counts: The number of rows dropped for each cause, over the files read so far.
    """

    is_circular: bool
    requested_columns: Mapping[str, str]
    filters: Sequence[tuple[str, str]]
    value_maps: Sequence[tuple[str, str, str]]
    dropped_counts: Counter[str] = field(default_factory=Counter)
    _matched_values: set[tuple[str, str, str]] = field(default_factory=set)
    _mismatch_messages: dict[tuple[str, str, str], str] = field(default_factory=dict)

    def read_trials(self, path: Path) -> TrialSource | None:
        """Read one file, replace its values, filter its rows, and drop the rows with a missing value.

        Args:
            path: The file.

        Returns:
            The remaining trials and each role's column index, or None if the filters keep no row.

        Raises:
            InputError: If the file is invalid, or its columns do not match the options.
        """
        columns = [*self.requested_columns.values(), *(column for column, _ in self.filters)]
        required_names = [column for column in columns if column and not column.isdecimal()]
        table = read_table(path, required_names, lambda name: infer_role(name, self.is_circular) is not None)
        self.dropped_counts["title line"] += table.title_line_count
        self.dropped_counts["repeated header"] += table.repeated_header_count
        table = self._replace_values(table)
        table = self._filter_rows(table)
        if self.filters and not len(table.cells):
            return None
        roles = assign_roles(table, self.requested_columns, self.is_circular)
        return self._drop_incomplete_rows(table, roles), roles

    def check_values_matched(self) -> None:
        """Check that every value in `filters` and `value_maps` occurred. Call this after reading all files.

        Raises:
            InputError: If a value occurred in none of the files.
        """
        for key, message in self._mismatch_messages.items():
            if key not in self._matched_values:
                raise InputError(message)

    def _find_column(self, table: Table, column: str, option: str) -> int:
        """Return the index of `column`. If no column has that name, it may be the name of a role."""
        if table.find_column(column) is None:
            role = column.replace("-", "_")
            names = [name for name in table.names if infer_role(name, self.is_circular) == role]
            column = self.requested_columns.get(role) or (names[0] if len(names) == 1 else column)
        return require_column(table, column, option)

    def _match_rows(self, table: Table, option: str, column: str, value: str) -> np.ndarray:
        """Return the mask of rows with `value` in `column`, and record the result for `check_values_matched`."""
        index = self._find_column(table, column, option)
        roles = [role for role, name in self.requested_columns.items() if name and table.find_column(name) == index]
        cells = table.cells[:, index]
        column_role = roles[0] if roles else infer_role(table.names[index], self.is_circular)
        mask = match_cells(cells, value, column_role)
        if mask.any():
            self._matched_values.add((option, column, value))
        else:
            self._mismatch_messages.setdefault(
                (option, column, value),
                f"{table.path}: no row has {value!r} in column {table.get_label(index)!r}, for {option}. "
                f"It has {format_distinct_values(cells) or 'no rows'}.",
            )
        return mask

    def _replace_values(self, table: Table) -> Table:
        """Return `table` with `value_maps` applied. All match the original cells, so two values can be swapped."""
        cells = table.cells.copy()
        is_replaced = np.zeros(cells.shape, bool)
        for column, value, replacement in self.value_maps:
            index = self._find_column(table, column, "--map")
            mask = self._match_rows(table, "--map", column, value)
            if (cells[mask & is_replaced[:, index], index] != replacement).any():
                raise InputError(f"map: {value!r} in column {column!r} has two different replacements.")
            cells[mask, index] = replacement
            is_replaced[mask, index] = True
        return replace(table, cells=cells)

    def _filter_rows(self, table: Table) -> Table:
        """Return the rows that have one of the given values in every filtered column."""
        masks: dict[int, np.ndarray] = {}
        for column, value in self.filters:
            index = self._find_column(table, column, "--where")
            _check_column_present(table, index)
            masks[index] = masks.get(index, False) | self._match_rows(table, "--where", column, value)
        if not masks:
            return table
        return self._keep_rows(table, np.all(list(masks.values()), axis=0), FILTER_CAUSE)

    def _drop_incomplete_rows(self, table: Table, roles: Mapping[str, int]) -> Table:
        _check_column_present(table, max(roles.values()))
        for role, index in roles.items():
            cells = table.cells[:, index]
            is_text = role == "subject" or (role in RESPONSE_ANSWER_ROLES and not self.is_circular)
            is_missing = cells == "" if is_text else map_cells(is_missing_number, cells, bool)
            table = self._keep_rows(table, ~is_missing, MISSING_CAUSE_PREFIX + role)
        return table

    def _keep_rows(self, table: Table, mask: np.ndarray, cause: str) -> Table:
        """Return the rows in `mask`, and count the others as dropped for `cause`."""
        self.dropped_counts[cause] += int((~mask).sum())
        return table if mask.all() else table.select_rows(mask)


def _check_column_present(table: Table, index: int) -> None:
    """Reject a row that ends before column `index`: it is truncated, or its cells have shifted."""
    is_short = table.cell_counts <= index
    if is_short.any():
        row_index = int(is_short.argmax())
        raise InputError(
            f"{table.describe_location(row_index, index)}: the row ends before this column, after "
            f"{table.cell_counts[row_index]} of {len(table.names)} cells. Complete the row, or remove the line."
        )
