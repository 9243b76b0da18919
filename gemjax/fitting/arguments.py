"""Parsing the `where` and `map` arguments of a fit, from command-line strings or from mappings."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gemjax.runtime.errors import InputError

ColumnReference = str | int
"""A column's name, or its number from 1."""
RowFilters = str | Sequence[str] | Mapping[ColumnReference, object]
"""One or more `COL=VALUE` strings, or a value for each column."""
ValueMaps = str | Sequence[str] | Mapping[ColumnReference, Mapping[Any, object]]
"""One or more `COL:VALUE=VALUE` strings, or a mapping from values to replacements for each column."""

MAP_PATTERN = re.compile(r"([^:]+):(=|[^=]*)=(.*)")  # the equals sign is a possible response key


def parse_filters(filters: RowFilters) -> list[tuple[str, str]]:
    """Parse the `where` argument.

    Args:
        filters: `COL=VALUE` strings, or a value for each column.

    Returns:
        A `(column, value)` pair of stripped strings for each filter.

    Raises:
        InputError: If a string does not have the form `COL=VALUE`.
    """
    if isinstance(filters, Mapping):
        return [(str(column).strip(), str(value).strip()) for column, value in filters.items()]
    pairs = []
    texts = [filters] if isinstance(filters, str) else filters
    for text in texts:
        column, separator, value = text.partition("=")
        if not (separator and column.strip()):
            raise InputError(f"where: {text!r} is not a filter. Write COL=VALUE, such as group=control.")
        pairs.append((column.strip(), value.strip()))
    return pairs


def parse_value_maps(value_maps: ValueMaps) -> list[tuple[str, str, str]]:
    """Parse the `map` argument.

    Args:
        value_maps: `COL:VALUE=VALUE` strings, or a mapping from values to replacements for each column.

    Returns:
        A `(column, value, replacement)` tuple of stripped strings for each entry. A replacement of None becomes the
        empty string, which is a missing value.

    Raises:
        InputError: If an entry has neither form.
    """
    return [
        (str(column).strip(), str(value).strip(), "" if replacement is None else str(replacement).strip())
        for column, value, replacement in _iterate_value_maps(value_maps)
    ]


def _iterate_value_maps(value_maps: ValueMaps) -> Iterator[tuple[object, ...]]:
    if isinstance(value_maps, Mapping):
        for column, replacements in value_maps.items():
            if not isinstance(replacements, Mapping):
                raise InputError(f"map: expected a dict of replacements for column {column!r}, got {replacements!r}.")
            yield from ((column, *pair) for pair in replacements.items())
        return
    texts = [value_maps] if isinstance(value_maps, str) else value_maps
    for text in texts:
        match = MAP_PATTERN.fullmatch(text)
        if not match:
            raise InputError(f"map: cannot parse {text!r}. Write COL:VALUE=VALUE, such as response:f=same.")
        yield match.groups()
