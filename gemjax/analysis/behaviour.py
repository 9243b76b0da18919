"""Measures of behaviour, computed from a dataset from `gemjax.record`.

Most functions return an interval table: a `pandas.DataFrame` with the columns `mean`, `low` and `high`, where the
last two bound a 95% confidence interval.
"""

from collections.abc import Callable, Iterable, Mapping

import numpy as np
import pandas as pd
import xarray as xr

from gemjax.evaluation.intervals import compute_clustered_interval, compute_t_interval, compute_wilson_interval
from gemjax.runtime.errors import InputError

INTERVAL_COLUMNS = ["mean", "low", "high"]

type IntervalEstimate = Mapping[str, object] | None
"""A mapping with the keys `mean`, `low` and `high`, or None if there were no samples."""


def require_variables(data: xr.Dataset, *names: str) -> xr.Dataset:
    """Check that a recording has some variables, and restore the dtypes of its integer variables.

    xarray reads a file's integer variables as floats, with NaN after the end of an episode. An in-memory recording
    has integers, with -1 there.

    Args:
        data: A recording from `gemjax.record`.
        *names: The names of the required variables.

    Returns:
        The recording, with its integer variables in the in-memory form.

    Raises:
        InputError: A required variable is missing.
    """
    for name in names:
        if name not in data.variables:
            raise InputError(f"the recording has no {name!r}. It has {', '.join(map(str, data.variables))}.")
    integer_variables = {}
    for variable_name, variable in data.variables.items():
        stored_dtype = np.dtype(variable.encoding.get("dtype", variable.dtype))
        if stored_dtype.kind == "i" and variable.dtype.kind == "f":
            integer_variables[variable_name] = variable.fillna(-1).astype(stored_dtype)
    return data.assign(integer_variables)


def get_scalar_label(data: xr.Dataset, name: str) -> np.ndarray:
    """Return a label's value at each step, as `[episode, time]`.

    Args:
        data: A recording from `gemjax.record`.
        name: The name of the label.

    Raises:
        InputError: The label has more than one number for each step.
    """
    label = data[name].broadcast_like(data.live).values
    if label.shape != data.live.shape:
        raise InputError(f"{name!r} must be one number for each trial, but has the dimensions {data[name].dims}.")
    return label


def build_interval_table(estimates: Iterable[IntervalEstimate], index: pd.Index) -> pd.DataFrame:
    """Return a table with the columns `mean`, `low` and `high`.

    Args:
        estimates: One estimate for each row. None gives a row of NaN.
        index: The table's index.
    """
    rows = [estimate or {} for estimate in estimates]
    return pd.DataFrame(rows, index=index, columns=INTERVAL_COLUMNS).astype(float)


def by_delay(data: xr.Dataset) -> pd.DataFrame:
    """Return accuracy and response time for each delay, as `by_condition(data, "delay")` does.

    Args:
        data: A recording from `gemjax.record`.
    """
    return by_condition(data, "delay")


def by_condition(data: xr.Dataset, name: str) -> pd.DataFrame:
    """Compute accuracy and response time for each value of a label.

    Args:
        data: A recording from `gemjax.record`.
        name: The name of a scalar label, such as `set_size`.

    Returns:
        A table indexed by the label's values, with the column groups `accuracy` and `response_time`. Each group has
        `mean`, `low` and `high`. Response times are in steps, and only answered trials count towards them.

    Raises:
        InputError: The recording has no `answered`, or no scalar label `name`.
    """
    data = require_variables(data, name, "answered")
    is_answered = data.answered.values
    # A response phase is any phase in which a trial ends. The step count restarts outside those phases.
    is_response_phase = np.isin(data.phase.values, data.phase.values[data.trial_end.values])
    cumulative_steps = is_response_phase.cumsum(1)
    steps_before_phase = np.maximum.accumulate(cumulative_steps * ~is_response_phase, axis=1)
    response_times = is_answered * (cumulative_steps - steps_before_phase)

    trials = _build_trial_table(data, label=get_scalar_label(data, name), total=response_times, count=is_answered)
    response_time_table = _estimate_by_label(trials, name, compute_clustered_interval)
    return pd.concat({"accuracy": by_label(data, name), "response_time": response_time_table}, axis=1)


def by_label(data: xr.Dataset, name: str) -> pd.DataFrame:
    """Compute accuracy for each value that a label has at the end of a trial.

    Args:
        data: A recording from `gemjax.record`.
        name: The name of a scalar label, such as `trial` or `familiar`.

    Returns:
        A table of `mean`, `low` and `high`, indexed by the label's values.

    Raises:
        InputError: The recording has no scalar label `name`.
    """
    data = require_variables(data, name)
    label = get_scalar_label(data, name)
    trials = _build_trial_table(data, label=label, total=data.correct.values, count=data.trial_end.values)
    return _estimate_by_label(trials, name, compute_wilson_interval)


def gaze_paths(data: xr.Dataset) -> pd.DataFrame:
    """Count the transitions between gaze positions in each phase, including steps on which the gaze does not move.

    Args:
        data: A recording from `gemjax.record`.

    Returns:
        A table with the columns `phase`, `row`, `column`, `to_row`, `to_column` and `rate`, which is the mean number
        of such transitions per episode.

    Raises:
        InputError: The recording has no `gaze`.
    """
    data = require_variables(data, "gaze")
    is_live = data.live.values
    gaze = data.gaze.values
    has_next_step = np.pad(is_live[:, 1:], ((0, 0), (0, 1)))
    # On the last step of an episode, the gaze counts as not moving.
    next_gaze = np.where(has_next_step[..., None], np.roll(gaze, -1, axis=1), gaze)
    transitions = np.column_stack([data.phase.values[is_live], gaze[is_live], next_gaze[is_live]])
    counts = pd.DataFrame(transitions, columns=["phase", "row", "column", "to_row", "to_column"]).value_counts()
    return (counts / data.sizes["episode"]).reset_index(name="rate")


def through_trial(data: xr.Dataset, name: str, least: int = 20) -> pd.DataFrame:
    """Compute the mean of a scalar variable over episodes, at each time step.

    Args:
        data: A recording from `gemjax.record`.
        name: The name of the variable. `correct` is counted only on steps that end a trial.
        least: The minimum number of episodes that must contribute to a time step for it to be listed.

    Returns:
        A table of `mean`, `low` and `high`, indexed by `time`.

    Raises:
        InputError: The recording has no variable `name`.
    """
    require_variables(data, name)
    is_counted = data["trial_end" if name == "correct" else "live"].values
    values = data[name].values
    times = pd.Index(np.flatnonzero(is_counted.sum(0) >= least), name="time")

    def estimate_mean(time: int) -> IntervalEstimate:
        samples = values[is_counted[:, time], time]
        return compute_wilson_interval(samples, 1) if samples.dtype == bool else compute_t_interval(samples)

    return build_interval_table(map(estimate_mean, times), times)


def _build_trial_table(data: xr.Dataset, **columns: np.ndarray) -> pd.DataFrame:
    """Return a row for each trial, with its `episode` and the values of `columns` `[episode, time]` at its end."""
    is_trial_end = data.trial_end.values
    final_values = {name: values[is_trial_end] for name, values in columns.items()}
    return pd.DataFrame({"episode": np.nonzero(is_trial_end)[0]} | final_values)


def _estimate_by_label(
    trials: pd.DataFrame, label_name: str, estimate_ratio: Callable[[pd.Series, pd.Series], IntervalEstimate]
) -> pd.DataFrame:
    """Return an interval table of the ratio of the columns `total` and `count`, for each value of the column `label`.

    The trials of one episode may be correlated, so `estimate_ratio` receives the sums of each episode.
    """
    episode_sums = trials.groupby(["label", "episode"]).sum()
    estimates = {label: estimate_ratio(sums["total"], sums["count"]) for label, sums in episode_sums.groupby("label")}
    dtype = None if estimates else float  # an empty index would default to the dtype object
    return build_interval_table(estimates.values(), pd.Index(list(estimates), dtype=dtype, name=label_name))
