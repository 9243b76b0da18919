"""Datasets in the form that `gemjax.record` returns, with contents that a test chooses."""

import numpy as np
import xarray as xr

EPISODE_COUNT = 600
STEP_COUNT = 12
RECORDING_SHAPE = (EPISODE_COUNT, STEP_COUNT)


def build_recording(**arrays):
    """Return a recording of arrays `[episode]`, `[episode, time]` or `[episode, time, unit]`."""
    arrays.setdefault("live", np.ones(RECORDING_SHAPE, bool))
    variables = {name: (["episode", "time", f"{name}_unit"][: array.ndim], array) for name, array in arrays.items()}
    return xr.Dataset(variables, attrs={"phases": "sample delay targets"})


def build_trial_recording(conditions, step_count=3):
    """Return one trial for each of `conditions`. The layer `code` equals the condition, and every phase is 0."""
    conditions = np.asarray(conditions, float)
    is_live = np.ones((len(conditions), step_count), bool)
    is_trial_end = is_live & (np.arange(step_count) == step_count - 1)
    return build_recording(
        condition=conditions,
        code=conditions[:, None] * is_live,
        phase=np.zeros(is_live.shape, int),
        live=is_live,
        trial_end=is_trial_end,
        correct=is_trial_end,
        answered=is_trial_end,
    )
