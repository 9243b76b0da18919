"""Reading the table `task.embeddings`, which gives a feature vector for each place of an arena."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from gemjax.runtime.errors import InputError, find_nearest_choice

MAX_FEATURES = 4096
MAX_QUOTED_LABEL_LENGTH = 80
FEATURE_COLUMN_PATTERN = re.compile(r"feature[ _]?(\d{1,9})")


def read_embeddings(path: Path, places: Sequence[str]) -> np.ndarray:
    """Read one feature vector for each place from a table.

    The column `place` holds the labels. The features are the columns `feature0`, `feature1` and so on, in numeric
    order. If the table has no such columns, they are all the named columns except `place`.

    Args:
        path: The table's file.
        places: The labels of the arena's places.

    Returns:
        A float32 array `[places, features]`, in the order of `places`.

    Raises:
        InputError: If the table cannot be read, has duplicate columns or too many, has a feature that is not a number,
            or does not have exactly one row for each place.
    """
    # Imported here because it imports pandas, which a run without embeddings does not need.
    from gemjax.storage.tables.table import read_table

    table = read_table(path, ["place"])
    column_names = [name.casefold() for name in table.names]
    feature_indices = _find_feature_columns(path, column_names)

    row_labels = table.cells[:, column_names.index("place")]
    row_index_by_place: dict[str, int] = {}
    for row_index, (label, line_number) in enumerate(zip(row_labels, table.line_numbers, strict=True)):
        location = f"{path}, line {line_number}"
        place = _match_place(label, places, location)
        if place in row_index_by_place:
            raise InputError(f"{location}: a second row for the place {place!r}. Each place must have one row.")
        row_index_by_place[place] = row_index
    for place in places:
        if place not in row_index_by_place:
            raise InputError(f"{path}: no row for the place {place!r}. Each place must have one row.")

    row_indices = [row_index_by_place[place] for place in places]
    return table.parse_numbers(feature_indices)[row_indices].astype(np.float32)


def _find_feature_columns(path: Path, column_names: list[str]) -> list[int]:
    """Return the indices of the feature columns in order, and check that every column in use has a unique name."""
    feature_number_by_index = {}
    for index, name in enumerate(column_names):
        match = FEATURE_COLUMN_PATTERN.fullmatch(name)
        if match:
            feature_number_by_index[index] = int(match[1])
    if feature_number_by_index:
        feature_indices = sorted(feature_number_by_index, key=lambda index: feature_number_by_index[index])
    else:
        feature_indices = [index for index, name in enumerate(column_names) if name not in {"place", ""}]

    name_counts = Counter(column_names)
    feature_names = [column_names[index] for index in feature_indices]
    for name in ("place", *feature_names):
        if name_counts[name] > 1:
            raise InputError(f"{path}: two columns are named {name!r}.")
    if len(feature_indices) > MAX_FEATURES:
        raise InputError(f"{path}: {len(feature_indices):,} feature columns, and the limit is {MAX_FEATURES:,}.")
    return feature_indices


def _match_place(label: str, places: Sequence[str], location: str) -> str:
    """Return the place that equals `label`, or else the only one that equals it after normalisation."""
    if label in places:
        return label
    normalised_label = _normalise_label(label)
    matches = [place for place in places if _normalise_label(place) == normalised_label]
    if len(matches) != 1:
        quoted_label = label[:MAX_QUOTED_LABEL_LENGTH]
        suggestion = find_nearest_choice(quoted_label, places)
        raise InputError(f"{location}: the arena has no place {quoted_label!r}. Did you mean {suggestion!r}?")
    return matches[0]


def _normalise_label(label: str) -> str:
    """Return `label` without what spreadsheets alter: case, spacing, Unicode form, and the zeros in "007" or "7.0"."""
    words = unicodedata.normalize("NFC", label).casefold().split()
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", " ".join(words))
