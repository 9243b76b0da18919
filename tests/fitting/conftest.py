"""Fixtures that write and read tables of trials."""

import pytest

from gemjax.fitting.reading import read_trial_columns


@pytest.fixture
def write_file(tmp_path):
    """A function that writes text to a file in `tmp_path`, and returns its path."""

    def write_text(text, name="trials.csv", encoding="utf-8"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return path

    return write_text


@pytest.fixture
def read_trials(write_file):
    """A function that returns the columns that `read_trial_columns` reads from a table's text."""

    def read_columns(text, circular=False, **options):
        columns, _ = read_trial_columns(write_file(text), circular, **options)
        return columns

    return read_columns
