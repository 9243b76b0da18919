"""Analyses of what a layer's activity encodes. Each takes a dataset from `gemjax.record` and includes a control."""

import numpy as np
import pandas as pd
import xarray as xr
from sklearn.linear_model import Ridge
from sklearn.metrics import mutual_info_score
from sklearn.model_selection import cross_val_predict

from gemjax.analysis import tuning
from gemjax.analysis.behaviour import require_variables
from gemjax.runtime.errors import InputError

FOLD_COUNT = 5
RELATIVE_RIDGE_PENALTY = 0.01  # as a fraction of the units' mean variance
MIN_TIME_CELL_CORRELATION = 0.9  # between a unit's time courses in two sets of episodes
MAX_DECODING_SAMPLES = 5000  # the nearest-neighbour search is slow for layers with many units


def decode(data: xr.Dataset, layer: str, target: str = "sample", least: int = 200) -> xr.Dataset:
    """Decode a variable from a layer's activity at each time step, by cross-validated ridge regression.

    Args:
        data: A recording from `gemjax.record`.
        layer: The name of the layer to decode from.
        target: The name of the variable to decode.
        least: The minimum number of episodes that must still be running at a time step for it to be decoded.

    Returns:
        A dataset with the held-out R squared `r2` and the control `shuffled`, for which the targets are permuted
        across episodes. Both have the dimensions `[time, feature]`.

    Raises:
        InputError: The recording has no variable `layer` or `target`.
    """
    activity = _get_unit_activity(data, layer)
    targets = _get_unit_activity(data, target)
    is_live = data.live.values
    times = np.flatnonzero(is_live.sum(0) >= max(least, FOLD_COUNT))
    rng = np.random.default_rng(0)

    scores = np.zeros((len(times), 2, targets.shape[-1]))
    for index, time in enumerate(times):
        step_activity = activity[is_live[:, time], time]
        step_targets = targets[is_live[:, time], time]
        true_and_shuffled_targets = np.hstack([step_targets, rng.permutation(step_targets)])
        scores[index] = _compute_held_out_r2(step_activity, true_and_shuffled_targets).reshape(2, -1)
    dims = ("time", "feature")
    return xr.Dataset({"r2": (dims, scores[:, 0]), "shuffled": (dims, scores[:, 1])}, coords={"time": times})


def time_cells(data: xr.Dataset, layer: str = "timeline", least: int = 20) -> xr.DataArray:
    """Find the units whose time course is the same in different episodes.

    The units are selected and sorted on the even episodes, and the result is computed from the odd episodes.
    Noise therefore cannot produce a diagonal in the plot.

    Args:
        data: A recording from `gemjax.record`.
        layer: The name of the layer to search.
        least: The minimum number of running episodes at a time step. Each quarter of the episodes needs `least / 4`.

    Returns:
        The mean activity `[unit, time]`, with each unit scaled to the range 0 to 1. The units are sorted by the
        coordinate `peak`, the time of their highest activity.

    Raises:
        InputError: The recording has no such layer, or too few episodes.
    """
    activity = _get_unit_activity(data, layer)
    is_live = data.live.values
    folds = np.s_[::4, 2::4, 1::2]  # two halves of the even episodes, and the odd episodes
    min_fold_size = max(least / 4, 1)
    smallest_fold_sizes = np.min([is_live[fold].sum(0) for fold in folds], axis=0)
    times = np.flatnonzero(smallest_fold_sizes >= min_fold_size)
    if not len(times):
        raise InputError(
            f"least: {len(is_live):,} episodes are too few for time cells with least={least}, which needs "
            f"{min_fold_size:g} in each quarter of the episodes. Record more episodes."
        )

    def compute_time_courses(fold: slice) -> np.ndarray:
        return activity[fold][:, times].mean(0, where=is_live[fold][:, times, None]).T

    first_half, second_half, held_out = map(compute_time_courses, folds)
    is_reliable = _correlate_rows(first_half, second_half) > MIN_TIME_CELL_CORRELATION
    peak_times = times[(first_half + second_half).argmax(1)]
    units = np.flatnonzero(is_reliable)[np.argsort(peak_times[is_reliable], kind="stable")]
    scaled = (held_out - held_out.min(1, keepdims=True)) / (np.ptp(held_out, axis=1, keepdims=True) + 1e-12)
    coords = {"unit": units, "time": times, "peak": ("unit", peak_times[units])}
    return xr.DataArray(scaled[units], coords=coords, dims=("unit", "time"))


def location_map(data: xr.Dataset, least: int = 30) -> pd.DataFrame:
    """Compute the mean place code for each view, which is a combination of a phase and a gaze position.

    Args:
        data: A recording from `gemjax.record`.
        least: The minimum number of steps with a view for it to be listed.

    Returns:
        A table indexed by `phase`, `row` and `column`, with a column for each slot. `attrs["bits"]` is the mutual
        information between the most active slot and the view. `attrs["shuffled"]` is the same after permuting steps.

    Raises:
        InputError: The recording has no `gaze` or no `place_code`.
    """
    data = require_variables(data, "gaze", "place_code")
    is_live = data.live.values
    place_codes = pd.DataFrame(data.place_code.values[is_live])
    gaze_rows, gaze_columns = data.gaze.values[is_live].T
    views = place_codes.groupby([data.phase.values[is_live], gaze_rows, gaze_columns])
    table = views.mean()[views.size() >= least].rename_axis(["phase", "row", "column"])

    active_slots = place_codes.to_numpy().argmax(1)
    shuffled_slots = np.random.default_rng(0).permutation(active_slots)
    view_indices = views.ngroup().to_numpy()
    table.attrs = {
        "bits": _compute_mutual_information(active_slots, view_indices),
        "shuffled": _compute_mutual_information(shuffled_slots, view_indices),
    }
    return table


def spatial_tuning(data: xr.Dataset, layer: str, shuffles: int = 10) -> xr.Dataset:
    """Measure how a layer's units are tuned to the agent's position.

    Args:
        data: A recording from `gemjax.record`.
        layer: The name of the layer.
        shuffles: The number of time shifts in the null distribution of gridness.

    Returns:
        A dataset with `rate_map` `[unit, y, x]`, `gridness` `[unit]`, the 95th percentile `null` of the null
        distribution, and the values `error` and `shuffled` from `decoding_error`.

    Raises:
        InputError: The recording has no `position`, no such layer, or too few steps.
    """
    require_variables(data, "position")
    is_live = data.live.values
    position = data.position.values[is_live]
    activity = _get_unit_activity(data, layer)[is_live]
    maps = tuning.rate_maps(position, activity)
    null_scores = tuning.shuffled(tuning.gridness, position, activity, shuffles)
    stride = 1 + len(position) // MAX_DECODING_SAMPLES
    return xr.Dataset(
        {
            "rate_map": (("unit", "y", "x"), maps),
            "gridness": ("unit", tuning.gridness(maps)),
            **tuning.decoding_error(position[::stride], activity[::stride]),
            "null": np.nanpercentile(np.append(null_scores, 0), 95),  # the 0 gives a result if all scores are NaN
        }
    )


def _get_unit_activity(data: xr.Dataset, name: str) -> np.ndarray:
    """Return the variable `name` as `[episode, time, unit]`. A per-episode label is repeated along the time axis."""
    require_variables(data, name)
    values = data[name].broadcast_like(data.live).transpose("episode", "time", ...).values
    return values.reshape(*data.live.shape, -1).astype(float)


def _compute_held_out_r2(inputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """Return the cross-validated R squared of a ridge regression for each target, or NaN for a constant target."""
    penalty = RELATIVE_RIDGE_PENALTY * len(inputs) * (1 - 1 / FOLD_COUNT) * inputs.var(0).mean() + 1e-9
    errors = targets - cross_val_predict(Ridge(penalty), inputs, targets, cv=FOLD_COUNT)
    variances = targets.var(0)
    return 1 - (errors**2).mean(0) / np.where(variances > 0, variances, np.nan)


def _correlate_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return Pearson's r between each row of `first` and the same row of `second`, or 0 for a constant row."""
    first = first - first.mean(1, keepdims=True)
    second = second - second.mean(1, keepdims=True)
    return (first * second).sum(1) / np.sqrt((first * first).sum(1) * (second * second).sum(1) + 1e-20)


def _compute_mutual_information(first_labels: np.ndarray, second_labels: np.ndarray) -> float:
    """Return the mutual information between two sequences of discrete labels, in bits."""
    return float(mutual_info_score(first_labels, second_labels) / np.log(2))
