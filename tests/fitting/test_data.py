"""Trials as counts by fold, subject, condition and outcome."""

import numpy as np
import pytest
from trial_tables import DELAY_TRIALS

from gemjax.fitting.data import ERROR_BIN_WIDTHS, TrialData


def test_counts_do_not_depend_on_row_order():
    columns = dict(zip(("subject", "delay", "correct"), np.array(DELAY_TRIALS).T, strict=True))
    reversed_columns = {name: values[::-1] for name, values in columns.items()}
    expected = TrialData.from_columns(columns).counts_by_fold
    np.testing.assert_array_equal(TrialData.from_columns(reversed_columns).counts_by_fold, expected)


def test_mean_score_of_errors_is_in_degrees():
    assert TrialData.from_columns({"error": np.deg2rad([-10, 30] * 10)}).mean_score == pytest.approx(20)


def test_error_bins_cover_the_circle():
    assert ERROR_BIN_WIDTHS.sum() == pytest.approx(2 * np.pi)
