"""Parsing a delimited text file into cells of text."""

import io
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from gemjax.runtime.errors import InputError
from gemjax.storage.tables.files import read_text
from gemjax.storage.tables.layout import (
    MAX_TITLE_LINES,
    NamePredicate,
    TableLayout,
    create_quote_error,
    find_header,
    infer_layout,
    locate_records,
)
from gemjax.storage.tables.numbers import THOUSANDS_PATTERN, parse_number

MAX_CELLS = 2**26  # rows times the width of the longest row
MAX_MAGNITUDE = 1e30
RARE_WIDTH_FRACTION = 0.05  # a cell count is rare if at most this fraction of the rows have it
BYTE_ORDER_MARK = "\ufeff"

# Limits on how much of a table an error message quotes.
MAX_LISTED_COLUMNS = 60
MAX_QUOTED_LENGTH = 40
MAX_EXAMPLE_LENGTH = 20


def map_cells(function: Callable[[str], object], cells: np.ndarray, dtype: type = object) -> np.ndarray:
    """Apply a function to cells elementwise, with one call for each distinct value.

    Args:
        function: Converts the text of one cell.
        cells: Strings, in any shape.
        dtype: The dtype of the result.

    Returns:
        The converted values, in the shape of `cells`.
    """
    codes, distinct_cells = pd.factorize(cells.ravel())
    distinct_values = np.array([function(cell) for cell in distinct_cells], dtype)
    return distinct_values[codes].reshape(cells.shape)


@dataclass(frozen=True)
class Table:
    """The cells of a delimited text file, with their positions for error messages.

    Attributes:
        path: The file.
        separator: The character between cells.
        names: Each column's name as in the header, or an empty string.
        cells: Strings without surrounding whitespace, `[rows, columns]`. Short rows are padded with empty strings.
        line_numbers: The line on which each row starts, counted from 1, `[rows]`.
        cell_counts: Each row's length before padding, `[rows]`.
        title_line_count: The number of non-blank lines that were skipped above the table.
        repeated_header_count: The number of rows that were removed because they repeat the header.
    """

    path: Path
    separator: str
    names: list[str]
    cells: np.ndarray
    line_numbers: np.ndarray
    cell_counts: np.ndarray
    title_line_count: int = 0
    repeated_header_count: int = 0

    def select_rows(self, mask: np.ndarray) -> "Table":
        """Return a table with a subset of the rows.

        Args:
            mask: True for each row to keep, `[rows]`.
        """
        return replace(
            self, cells=self.cells[mask], line_numbers=self.line_numbers[mask], cell_counts=self.cell_counts[mask]
        )

    def get_label(self, column_index: int) -> str:
        """Return a column's name, or its number counted from 1 if it has no name.

        Args:
            column_index: The column's index.
        """
        return self.names[column_index] or str(column_index + 1)

    def find_column(self, column: str) -> int | None:
        """Return the index of the column that a user has named, or None if there is no such column.

        Args:
            column: In order of precedence, an exact name, a name in any letter case, or a number counted from 1.

        Raises:
            InputError: Several columns have this name, and their values differ.
        """
        indices = [index for index, name in enumerate(self.names) if name == column]
        if not indices:
            indices = [index for index, name in enumerate(self.names) if name.casefold() == column.casefold()]
        if any((self.cells[:, index] != self.cells[:, indices[0]]).any() for index in indices[1:]):
            raise InputError(
                f"{self.path}: two columns are named {_quote_text(column)}, and their values differ. "
                f"Give the column's number. {self.describe_columns()}"
            )
        if indices:
            return indices[0]
        if column.isdecimal() and 1 <= float(column) <= len(self.names):  # unlike `int`, `float` has no digit limit
            return int(column) - 1
        return None

    def describe_columns(self) -> str:
        """Return a sentence that lists each column's number, with its name or else its first value."""
        first_row = self.cells[0] if len(self.cells) else [""] * len(self.names)
        descriptions = []
        for index, name in enumerate(self.names[:MAX_LISTED_COLUMNS]):
            if name:
                descriptions.append(f"{index + 1} {_quote_text(name)}")
            else:
                descriptions.append(f"{index + 1} (such as {_quote_text(first_row[index], MAX_EXAMPLE_LENGTH)})")
        if len(self.names) > MAX_LISTED_COLUMNS:
            descriptions.append("...")
        return f"The columns are {', '.join(descriptions)}."

    def describe_location(self, row_index: int, column_index: int) -> str:
        """Return the file, the line and the column of a cell, as the start of an error message.

        Args:
            row_index: The cell's row in `cells`.
            column_index: The cell's column in `cells`.
        """
        return f"{self.path}, line {self.line_numbers[row_index]}, column {_quote_text(self.get_label(column_index))}"

    def check_cells(self, column_index: int, is_valid: np.ndarray, expected: str, hint: str = "") -> None:
        """Report the first invalid cell of a column, if there is one.

        Args:
            column_index: The column's index.
            is_valid: Whether each of its cells is valid, `[rows]`.
            expected: A description of a valid cell, such as "a number".
            hint: A sentence to append to the message.

        Raises:
            InputError: A cell is not valid.
        """
        if not is_valid.all():
            row_index = int(is_valid.argmin())
            location = self.describe_location(row_index, column_index)
            cell = self.cells[row_index, column_index]
            raise InputError(f"{location}: expected {expected}, found {_quote_text(cell)}. {hint}".strip())

    def parse_numbers(self, column_indices: Sequence[int], hint: str = "") -> np.ndarray:
        """Parse columns as numbers, which must all have the same decimal mark.

        Args:
            column_indices: The columns to parse.
            hint: A sentence to append to the message about a cell that is not a number.

        Returns:
            Floats, `[rows, len(column_indices)]`.

        Raises:
            InputError: A cell is not a number of magnitude below `MAX_MAGNITUDE`, or the commas could be thousands
                separators.
        """
        cells = self.cells[:, list(column_indices)]
        values = map_cells(parse_number, cells, float)
        for column_index, column_values in zip(column_indices, values.T, strict=True):
            self.check_cells(column_index, abs(column_values) < MAX_MAGNITUDE, "a number", hint)

        distinct_cells = pd.unique(cells.ravel())
        comma_cells = [cell for cell in distinct_cells if "," in cell]
        has_point = any("." in cell for cell in distinct_cells)
        if comma_cells and (has_point or all(map(THOUSANDS_PATTERN.fullmatch, comma_cells))):
            ambiguous_cell = comma_cells[0]
            row_index, selection_index = np.argwhere(cells == ambiguous_cell)[0].tolist()
            location = self.describe_location(row_index, column_indices[selection_index])
            raise InputError(
                f"{location}: the comma in {_quote_text(ambiguous_cell)} could mark decimals or thousands. "
                "Save the numbers with a decimal point and no thousands separator."
            )
        return values


def read_table(path: Path, required_names: Collection[str], is_known_name: NamePredicate | None = None) -> Table:
    """Read a delimited text file, detecting its encoding, its separator and its header.

    Args:
        path: The file.
        required_names: The header is the first line that has all of these column names, in any letter case.
        is_known_name: Returns whether a cell is a known column name. If it is given, the header is optional: if no
            line has the `required_names`, the layout is inferred.

    Returns:
        The table, without titles, blank rows and headers.

    Raises:
        InputError: The file cannot be read, has no required header, or has malformed rows.
    """
    lines = io.StringIO(read_text(path), newline=None).readlines()
    layout = find_header(lines, required_names) if required_names else None
    if layout is None and is_known_name is not None:
        layout = infer_layout(path, lines, is_known_name)
    if layout is None:
        raise InputError(
            f"{path}: no header in the first {MAX_TITLE_LINES + 1} lines. "
            f"It needs at least two columns, among them {', '.join(map(repr, required_names))}."
        )
    table = _parse_records(path, lines, layout)
    if layout.has_header:
        return _apply_header(table, lines)
    _check_row_widths(table)
    return table


def _quote_text(text: str, max_length: int = MAX_QUOTED_LENGTH) -> str:
    return repr(text[:max_length])


def _parse_records(path: Path, lines: Sequence[str], layout: TableLayout) -> Table:
    """Return all records that are not blank, including the header."""
    table_lines = lines[layout.start_index :]
    if layout.separator == " ":
        table_lines = [line.strip(" \n") + "\n" for line in table_lines]
    line_numbers, cell_counts = locate_records(path, table_lines, layout)
    width = max(cell_counts)
    if width * len(cell_counts) > MAX_CELLS:
        widest_line_number = line_numbers[cell_counts.index(width)]
        raise InputError(
            f"{path}: {len(cell_counts):,} rows of up to {width:,} cells (line {widest_line_number}) exceed the "
            f"limit of {MAX_CELLS:,} cells."
        )
    try:
        frame = pd.read_csv(
            io.StringIO("".join(table_lines)),
            sep=layout.separator,
            header=None,
            names=range(width),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
            skip_blank_lines=False,
            low_memory=False,
        )
    except pd.errors.ParserError:  # no row exceeds `width`, so the file has ended inside a quoted cell
        raise create_quote_error(path, line_numbers[-1]) from None
    # Concatenated files have a byte order mark at the start of each header.
    cells = map_cells(lambda cell: cell.lstrip(BYTE_ORDER_MARK).strip(), frame.to_numpy())
    blank_characters = layout.separator + '" \n'
    title_lines = [line for line in lines[: layout.start_index] if line.strip(blank_characters)]
    table = Table(
        path=path,
        separator=layout.separator,
        names=[""] * width,
        cells=cells,
        line_numbers=np.array(line_numbers),
        cell_counts=np.array(cell_counts),
        title_line_count=len(title_lines),
    )
    has_content = (cells != "").any(axis=1)
    return table.select_rows(has_content)


def _apply_header(table: Table, lines: Sequence[str]) -> Table:
    """Return `table` with column names from its first row, and without that row and its repetitions."""
    header = table.cells[0]
    is_header = (table.cells == header).all(axis=1)
    body = table.select_rows(~is_header)
    last_name_index = np.flatnonzero(header != "")[-1]
    names = list(header[: last_name_index + 1])
    if table.cell_counts[0] == len(names) and _has_row_names(body, len(names), lines):
        names = ["", *names]
    is_misaligned = (body.cells[:, len(names) :] != "").any(axis=1)
    if table.separator == " ":  # an empty cell leaves no separator, so the later cells would shift
        is_misaligned |= body.cell_counts < len(names)
    if is_misaligned.any():
        row_index = is_misaligned.argmax()
        raise InputError(
            f"{table.path}, line {body.line_numbers[row_index]}: {body.cell_counts[row_index]} cells, where the header "
            f"has {len(names)}. Give each row one cell for each column, and quote a cell that contains the separator."
        )
    repeated_header_count = int(is_header.sum()) - 1
    return replace(body, names=names, cells=body.cells[:, : len(names)], repeated_header_count=repeated_header_count)


def _has_row_names(body: Table, name_count: int, lines: Sequence[str]) -> bool:
    """Return whether each row starts with a unique name that has no header cell, as in R's `write.table`."""
    if not len(body.cells) or (body.cell_counts != name_count + 1).any():
        return False
    if (body.cells[:, name_count] == "").all():  # the extra cell is only a trailing separator
        return False
    # Between commas, an unquoted decimal comma also adds one cell to each row. R quotes its row names.
    if body.separator == "," and not lines[body.line_numbers[0] - 1].startswith('"'):
        return False
    return pd.Index(body.cells[:, 0]).is_unique


def _check_row_widths(table: Table) -> None:
    """Reject an isolated short row. Without a header, rows may differ in width, such as by one cell for each item."""
    width_frequencies = np.bincount(table.cell_counts)
    usual_width = width_frequencies.argmax()
    is_rare = width_frequencies[table.cell_counts] <= RARE_WIDTH_FRACTION * len(table.cells)
    is_incomplete = is_rare & (table.cell_counts < usual_width)
    if is_incomplete.any():
        row_index = is_incomplete.argmax()
        raise InputError(
            f"{table.path}, line {table.line_numbers[row_index]}: {table.cell_counts[row_index]} cells, where most "
            f"rows have {usual_width}. Write NA for each missing value, or remove the line."
        )
