"""Detecting a table's separator, its header and the lines of its records."""

import csv
import math
import statistics
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from gemjax.runtime.errors import InputError
from gemjax.storage.tables.numbers import parse_number

SEPARATORS = "\t;, "  # in order of preference
MAX_TITLE_LINES = 20
MAX_SAMPLE_LINES = 200  # the number of lines from which a layout is inferred
MIN_HEADER_NAME_SURPLUS = 2  # a header has at least this many more known names than numbers

type Row = list[str]
"""The cells of one line, without surrounding whitespace."""

type NamePredicate = Callable[[str], bool]
"""A function that returns whether a cell is a known column name."""


@dataclass(frozen=True)
class TableLayout:
    """Where a table starts in its file, and how its cells are separated.

    Attributes:
        separator: One of `SEPARATORS`.
        start_index: The index of the header's line, or of the first row's line if there is no header.
        has_header: Whether the first row holds the column names.
    """

    separator: str
    start_index: int
    has_header: bool


def find_header(lines: Sequence[str], required_names: Collection[str]) -> TableLayout | None:
    """Find the first line that has at least two names, among them all required ones. Separators are tried in order.

    Args:
        lines: The lines of the file. Up to `MAX_TITLE_LINES` may precede the header.
        required_names: The column names that the header must have, in any letter case.

    Returns:
        The layout with that line as its header, or None if there is no such line.
    """
    folded_required_names = {name.casefold() for name in required_names}
    for separator in SEPARATORS:
        for index, line in enumerate(lines[: MAX_TITLE_LINES + 1]):
            folded_names = {name.casefold() for name in _split_line(line, separator) if name}
            if len(folded_names) > 1 and folded_names >= folded_required_names:
                return TableLayout(separator, index, has_header=True)
    return None


def infer_layout(path: Path, lines: Sequence[str], is_known_name: NamePredicate) -> TableLayout:
    """Infer the layout from a header with known column names, or else from the rows that contain numbers.

    Args:
        path: The file, for the error message.
        lines: The lines of the file.
        is_known_name: Returns whether a cell is a known column name.

    Returns:
        The layout, which may have no header.

    Raises:
        InputError: There is no known header, and no row with two or more cells contains a number.
    """
    sample_rows = {}
    number_counts = {}
    for separator in SEPARATORS:
        rows = [_split_line(line, separator) for line in lines[:MAX_SAMPLE_LINES]]
        sample_rows[separator] = rows
        number_counts[separator] = sum(_count_numbers(row) for row in rows if _count_filled_cells(row) > 1)
    numeric_separator = max(SEPARATORS, key=number_counts.__getitem__)

    for separator, rows in sample_rows.items():
        # Spaces also separate the words of a title, so they apply only if no other separator yields more numbers.
        if separator == " " and number_counts[separator] < number_counts[numeric_separator]:
            continue
        header_index = _find_known_header(rows, separator, is_known_name)
        if header_index is not None:
            return TableLayout(separator, header_index, has_header=True)
    if not number_counts[numeric_separator]:
        raise InputError(f"{path}: no rows of numbers in two or more columns.")
    return _find_numeric_body(sample_rows[numeric_separator], numeric_separator)


def locate_records(path: Path, lines: Sequence[str], layout: TableLayout) -> tuple[list[int], list[int]]:
    """Find the line number and the cell count of each record, neither of which pandas reports.

    A record is one row of the table. It spans several lines if a quoted cell contains a line break.

    Args:
        path: The file, for error messages.
        lines: The lines of the file from `layout.start_index` onwards.
        layout: The table's layout.

    Returns:
        The number of each record's first line in the file, counted from 1, and each record's number of cells.

    Raises:
        InputError: A quote is not closed, or a line cannot be parsed.
    """
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=True)
    line_numbers: list[int] = []
    cell_counts: list[int] = []
    line_index = 0
    try:
        for row in reader:
            line_numbers.append(layout.start_index + line_index + 1)
            cell_counts.append(len(row))
            if reader.line_num > line_index + 1:  # the record spans several lines
                record_lines = lines[line_index : reader.line_num]
                column_count = max(cell_counts[0], 2)
                if _are_separate_rows(record_lines, layout.separator, column_count):
                    raise create_quote_error(path, line_numbers[-1])
            line_index = reader.line_num
    except csv.Error as error:
        line_number = layout.start_index + line_index + 1
        raise InputError(f"{path}, line {line_number}: {error}. Is a quote left open?") from None
    return line_numbers, cell_counts


def create_quote_error(path: Path, line_number: int) -> InputError:
    """Return the error for a quoted cell that is not closed.

    Args:
        path: The file.
        line_number: The line on which the cell's record starts, counted from 1.
    """
    return InputError(
        f'{path}, line {line_number}: a quote (") opens a cell and is not closed in that row, so the cell would '
        "include the following rows. Close the quote or remove it."
    )


def _are_separate_rows(lines: Iterable[str], separator: str, column_count: int) -> bool:
    """Return whether most of one record's `lines` have enough separators to be rows on their own."""
    is_row = [line.count(separator) + 1 >= column_count for line in lines if line.strip()]
    return sum(is_row) > len(is_row) / 2


def _find_known_header(rows: Sequence[Row], separator: str, is_known_name: NamePredicate) -> int | None:
    """Return the index of the row with the largest fraction of known names, if one matches the rows below it."""
    known_fractions: dict[int, float] = {}
    for index, row in enumerate(rows[: MAX_TITLE_LINES + 1]):
        known_count = len({cell.casefold() for cell in row if is_known_name(cell)})
        if known_count < _count_numbers(row) + MIN_HEADER_NAME_SURPLUS:
            continue
        body_widths = [len(body_row) for body_row in rows[index + 1 :] if any(body_row)]
        body_width = statistics.median_high(body_widths) if body_widths else len(row)
        # Between spaces, only the width distinguishes a header from a title. Row names add one cell to the body.
        has_matching_width = separator != " " or body_width - len(row) in (0, 1)
        if body_width > 1 and has_matching_width:
            known_fractions[index] = known_count / _count_filled_cells(row)
    return max(known_fractions, key=known_fractions.__getitem__, default=None)


def _find_numeric_body(rows: Sequence[Row], separator: str) -> TableLayout:
    """Return the layout from the first data row. The nearest row above it that names most columns is the header."""
    numeric_rows = [row for row in rows if _is_numeric_row(row)]
    usual_width = statistics.mode(len(row) for row in reversed(numeric_rows))  # a tie selects the last row's width
    first_cell_counts = Counter(row[0] for row in numeric_rows if row[0].isalnum())

    def is_mostly_filled(row: Row) -> bool:
        filled_count = _count_filled_cells(row)
        return filled_count > 1 and 2 * filled_count > min(usual_width, len(row))

    def is_data_row(row: Row) -> bool:
        # A title may contain a year, but it is mostly text, and differs from the rows in width and in its first cell.
        if _is_numeric_row(row) and first_cell_counts[row[0]] > 1:
            return True
        if len(row) == usual_width and is_mostly_filled(row):
            return _count_numbers(row) >= 1
        majority_count = _count_filled_cells(row) // 2 + 1
        return _count_numbers(row) >= max(majority_count, 2)

    first_data_index = next((index for index, row in enumerate(rows) if is_data_row(row)), 0)
    first_cells = [row[0] for row in rows[first_data_index:] if any(row)]
    has_row_names = len(set(first_cells)) == len(first_cells)
    header_widths = {usual_width, usual_width - 1} if has_row_names else {usual_width}
    for index in reversed(range(first_data_index)):
        if len(rows[index]) in header_widths and is_mostly_filled(rows[index]):
            return TableLayout(separator, index, has_header=True)
    return TableLayout(separator, first_data_index, has_header=False)


def _split_line(line: str, separator: str) -> Row:
    """Return the cells of one line. A line above the `csv` module's size limit is truncated, to avoid its error."""
    text = line.strip(" \n") if separator == " " else line
    reader = csv.reader([text[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True)
    return [cell.strip() for cell in next(reader)]


def _is_numeric_row(row: Row) -> bool:
    return _count_filled_cells(row) > 1 and _count_numbers(row) > 0


def _count_filled_cells(row: Row) -> int:
    return sum(map(bool, row))


def _count_numbers(row: Row) -> int:
    """Return the number of cells that are finite numbers. A trailing comma is a separator, not a decimal mark."""
    return sum(math.isfinite(parse_number(cell)) and not cell.endswith(",") for cell in row)
