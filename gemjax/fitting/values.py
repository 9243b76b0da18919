"""Interpreting cells. Labels and keys are text; only numeric roles have spellings for a missing value."""

import re
import unicodedata

import numpy as np
import pandas as pd

from gemjax.runtime.errors import InputError
from gemjax.storage.tables.numbers import THOUSANDS_PATTERN, parse_number
from gemjax.storage.tables.table import Table, map_cells

MISSING_WORDS = frozenset({"na", "n/a", "#n/a", "<na>", "nan", "null", "none", "missing", "undefined"})
MISSING_NUMBER_SPELLINGS = MISSING_WORDS | {"", ".", "-", "?"}
CORRECT_WORDS = ("true", "t", "yes", "y", "correct", "cor", "corr", "right", "hit", "cr", "correct rejection")
INCORRECT_WORDS = ("false", "f", "no", "n", "incorrect", "inc", "incorr", "error", "wrong", "miss", "fa", "false alarm")
WORD_SCORES = dict.fromkeys(CORRECT_WORDS, 1.0) | dict.fromkeys(INCORRECT_WORDS, 0.0)
MAX_LISTED_VALUES = 12


def normalise_label(cell: str) -> str:
    """Return `cell` in one letter case, spacing and Unicode form. Digits are unchanged: `01` is not `1`.

    Args:
        cell: The text of one cell.
    """
    return " ".join(unicodedata.normalize("NFKC", cell).casefold().split())


def normalise_response_key(cell: str) -> str:
    """Return `normalise_label(cell)` without a period after a word or the `.0` of an integer saved as a float.

    Args:
        cell: The text of one cell.
    """
    return re.sub(r"^(-?\d+)[.,]0+$|(?<=\w)\.$", r"\1", normalise_label(cell))


def is_missing_number(cell: str) -> bool:
    """Return whether a cell of a numeric column denotes a missing value, as `NA` and `-` do.

    Args:
        cell: The text of one cell.
    """
    return cell.casefold() in MISSING_NUMBER_SPELLINGS


def parse_score(cell: str) -> float:
    """Return 1 for a word that means correct, 0 for one that means incorrect, and otherwise the cell's number.

    Args:
        cell: The text of one cell.
    """
    return WORD_SCORES.get(normalise_response_key(cell), parse_number(cell))


def format_distinct_values(cells: np.ndarray) -> str:
    """Return the first `MAX_LISTED_VALUES` distinct values, quoted and truncated for an error message.

    Args:
        cells: Strings, `[rows]`.
    """
    return ", ".join(repr(cell[:40]) for cell in pd.unique(cells)[:MAX_LISTED_VALUES])


def format_map_option(table: Table, index: int, value: str, replacement: str) -> str:
    """Return a `--map` option to suggest in an error message.

    Args:
        table: The trials of one file.
        index: The column's index.
        value: The value to replace.
        replacement: The new value, or a placeholder for it.
    """
    return f"--map {table.get_label(index)[:40]}:{value[:40]}={replacement}"


def match_cells(cells: np.ndarray, value: str, role: str | None) -> np.ndarray:
    """Find the cells that equal a value from `--where` or `--map`.

    Cells are compared as normalised text. Another spelling of the same number also matches if `role` is `delay` or
    `set_size`, or if it is the only spelling of that number in the column.

    Args:
        cells: The column's strings, `[rows]`.
        value: The value to match.
        role: The column's role, if it has one.

    Returns:
        The mask of matching cells, `[rows]`.
    """
    normalise = normalise_label if role == "subject" else normalise_response_key
    is_same_text = map_cells(normalise, cells) == normalise(value)
    is_same_number = map_cells(parse_number, cells, float) == parse_number(value)
    if role in ("delay", "set_size"):
        return is_same_text | is_same_number
    is_exact_in_float = abs(parse_number(value)) < 2**53
    if not is_same_text.any() and is_exact_in_float and len(set(cells[is_same_number])) == 1:
        return is_same_number
    return is_same_text


def parse_correct_column(table: Table, index: int) -> np.ndarray:
    """Parse a column of scores, given as 0 and 1 or as words.

    Args:
        table: The trials of one file.
        index: The column's index.

    Returns:
        Whether each trial was correct, `[trials]`.

    Raises:
        InputError: If a cell is not a score, or the column mixes y and n with t and f, which suggests response keys.
    """
    cells = table.cells[:, index]
    scores = map_cells(parse_score, cells, float)
    hint = (
        "If the column holds the correct key, give it as --answer, with --response. Otherwise give each value's score, "
        f"as in {format_map_option(table, index, 'VALUE', '1')}. {table.describe_columns()}"
    )
    table.check_cells(index, np.isin(scores, (0, 1)), "0 or 1, or a word such as correct or wrong", hint)
    letters = {cell.casefold() for cell in pd.unique(cells)} & set("yntf")
    if letters & set("yn") and letters & set("tf"):
        is_valid = map_cells(lambda cell: cell.casefold() not in ("t", "f"), cells, bool)
        table.check_cells(index, is_valid, "y and n, or t and f, but not both pairs", hint)
    return scores > 0


def parse_set_sizes(table: Table, index: int) -> np.ndarray:
    """Parse a column of set sizes.

    Args:
        table: The trials of one file.
        index: The column's index.

    Returns:
        Each trial's set size, `[trials]`.

    Raises:
        InputError: If a cell is not a positive integer.
    """
    sizes = _parse_quantities(table, index)
    table.check_cells(index, (sizes >= 1) & (sizes % 1 == 0), "a whole number, 1 or more")
    return sizes


def parse_delays(table: Table, index: int) -> np.ndarray:
    """Parse a column of delays.

    Args:
        table: The trials of one file.
        index: The column's index.

    Returns:
        Each trial's delay, in the file's unit, `[trials]`.

    Raises:
        InputError: If a cell is not a non-negative number, or its decimal point could be a thousands separator.
    """
    delays = _parse_quantities(table, index)
    table.check_cells(index, delays >= 0, "0 or more")
    _check_decimal_points(table, index)
    return delays


def _parse_quantities(table: Table, index: int) -> np.ndarray:
    hint = f"Give each label's value, as in {format_map_option(table, index, 'LABEL', 'NUMBER')}."
    return table.parse_numbers([index], hint)[:, 0]


def _check_decimal_points(table: Table, index: int) -> None:
    """Reject `5.990` where the point may be a thousands separator: beside semicolons, decimal commas or `990`."""
    cells = table.cells[:, index]
    distinct_cells = pd.unique(cells)
    with_point = [cell for cell in distinct_cells if "." in cell]
    if not with_point or not all(map(THOUSANDS_PATTERN.fullmatch, with_point)):
        return
    has_hundreds = any(re.fullmatch(r"[1-9]\d\d", cell) for cell in distinct_cells)
    has_decimal_comma = any(re.fullmatch(r"-?\d+,\d+", cell) for cell in pd.unique(table.cells.ravel()))
    if table.separator == ";" or has_hundreds or has_decimal_comma:
        cell = with_point[0]
        raise InputError(
            f"{table.describe_location(int((cells == cell).argmax()), index)}: the point in {cell!r} could mark "
            "decimals or thousands. Save the numbers with a decimal point, no thousands separator and commas between "
            f"cells, or give each value, as in {format_map_option(table, index, cell, cell.replace('.', ''))}."
        )
