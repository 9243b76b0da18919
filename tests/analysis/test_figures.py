"""The figure of what episodic memory recalled."""

import numpy as np
import pytest
import xarray as xr

import gemjax
from gemjax import study


def test_recall_figure_marks_attended_steps_of_live_steps():
    dims = ("episode", "time", "head", "rank")
    attention = np.array([[0, 0], [1, 0], [0.7, 0.3], [np.nan, np.nan]])[None, :, None]
    lags = np.array([[0, 0], [1, 0], [2, 1], [np.nan, np.nan]])[None, :, None]
    live = (dims[:2], [[True, True, True, False]])
    data = xr.Dataset({"recall_attention": (dims, attention), "recall_lag": (dims, lags)}, {"live": live})
    (points,) = study.plot_recall(data).axes[0].collections
    np.testing.assert_array_equal(points.get_offsets(), [[2, 1], [2, 0], [1, 0]])
    np.testing.assert_array_equal(points.get_array(), [0.3, 0.7, 1])


def test_recall_figure_needs_recorded_attention():
    with pytest.raises(gemjax.InputError, match="needs episodic memory"):
        study.plot_recall(xr.Dataset())
