"""Computing forgetting curves at several noise levels, and fitting such curves to trials given as arrays."""

from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.interpolate import interpn

from gemjax.fitting.arguments import ColumnReference
from gemjax.fitting.data import TrialData
from gemjax.fitting.models import BehaviourModel, ParameterRange, ParameterValues
from gemjax.fitting.reading import read_trial_columns
from gemjax.fitting.result import Fit, check_fit_inputs
from gemjax.runs.evaluation import vary
from gemjax.runs.run import Run

DELAY_GRID = (0, 1, 2, 4, 8, 16, 32, 64, 128)
NOISE_GRID = (0.0, 0.1, 0.17, 0.3, 0.5, 0.85, 1.4, 2.4, 4.0)
PARAMETER_RANGE_RATIO = 100  # upper bound / lower bound, for `noise` and `scale`


def read_trials(
    path: str | Path, delay: ColumnReference = "delay", correct: ColumnReference = "correct"
) -> tuple[np.ndarray, np.ndarray]:
    """Read the two arrays that `fit_forgetting` needs from a table of trials.

    Args:
        path: The file. Rows with a missing value are skipped.
        delay: The name of the delay column, or its number counted from 1.
        correct: The name or number of the column that says whether a trial was correct.

    Returns:
        Each trial's delay, and whether it was correct. Both are `[trials]`.

    Raises:
        InputError: If the file is invalid or ambiguous.
    """
    columns, _ = read_trial_columns(path, circular=False, delay=delay, correct=correct)
    return columns["delay"], columns["correct"]


def forgetting_curves(run: Run | str | Path, episodes: int = 500, **options: Any) -> xr.DataArray:
    """Measure accuracy on match-to-sample on a grid of noise levels (0 to 4) and delays (0 to 128 steps).

    Args:
        run: A run, or its directory.
        episodes: The number of episodes to evaluate at each grid point.
        **options: Other keyword arguments of `gemjax.vary`.

    Returns:
        The mean accuracy, with the dimensions `[noise, delay]`.
    """
    grid = {"noise": NOISE_GRID, "task.delay_min,task.delay_max": DELAY_GRID}
    results = vary(run, grid, episodes=episodes, **options)
    accuracy = np.reshape([result["accuracy"]["mean"] for result in results], (len(NOISE_GRID), len(DELAY_GRID)))
    return xr.DataArray(accuracy, [("noise", list(NOISE_GRID)), ("delay", list(DELAY_GRID))])


def fit_forgetting(
    curves: xr.DataArray, delays: np.ndarray, correct: np.ndarray, chance: float = 0.5, subjects: ArrayLike = "all"
) -> Fit:
    """Fit your own forgetting curves to trials, by the method of `gemjax.fit`.

    The curves are interpolated linearly in `noise` and `log(1 + delay)`, and become the model `gem`. Its parameters are
    `noise`, `lapse` and `scale`, which converts the trials' delays to the curves' delays.

    Args:
        curves: Accuracy with the dimensions `[noise, delay]` and a chance level of 0.5, as from `forgetting_curves`.
        delays: Each trial's delay, in any unit, `[trials]`.
        correct: Whether each trial was correct, `[trials]`.
        chance: The accuracy of a guess in your experiment. The curves are rescaled so that 0.5 maps to this value.
        subjects: Each trial's subject, `[trials]`, or one label for all trials.

    Returns:
        The trials, and each model's parameters and held-out likelihood.

    Raises:
        InputError: If there are too few trials or too many subjects, all delays are equal, or `chance` is invalid.
    """
    data = TrialData.from_columns({"subject": subjects, "delay": delays, "correct": correct})
    check_fit_inputs(data, chance)
    condition_delays = data.conditions.delay.to_numpy()
    noise_levels = curves.noise.values
    grid = (noise_levels, np.log1p(curves.delay.values))

    def predict_without_lapses(parameters: ParameterValues) -> np.ndarray:
        log_delays = np.log1p(parameters["scale"] * condition_delays)
        points = np.stack(np.broadcast_arrays(parameters["noise"], log_delays), axis=-1)
        accuracy = interpn(grid, curves.values, points, bounds_error=False, fill_value=None)
        return 2 * accuracy - 1

    max_noise = noise_levels[-1]
    max_scale = float(curves.delay.max()) / condition_delays.max()
    ranges = {
        "noise": ParameterRange(max_noise / PARAMETER_RANGE_RATIO, max_noise, is_log_scale=True),
        "scale": ParameterRange(max_scale / PARAMETER_RANGE_RATIO, max_scale, is_log_scale=True),
    }
    return Fit.from_agent_model(BehaviourModel(ranges, predict_without_lapses), data, chance)
