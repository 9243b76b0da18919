"""Parsing numbers that have a decimal point or a decimal comma."""

import math
import re

THOUSANDS_PATTERN = re.compile(r"[+\-\N{MINUS SIGN}]?[1-9]\d{0,2}[.,]\d{3}")
"""A number such as `1,234`, whose comma or point could be either a decimal mark or a thousands separator."""


def parse_number(cell: str) -> float:
    """Return the value of a cell, or NaN if it is not a number.

    Args:
        cell: The cell's text. A comma is read as a decimal mark, and the Unicode minus sign is accepted.
    """
    try:
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return math.nan
