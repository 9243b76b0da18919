"""Plotting the fitted models' predictions with the observed trials."""

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gemjax.analysis.annotations import draw_chance_line
from gemjax.analysis.behaviour import build_interval_table
from gemjax.analysis.figures import add_legend, create_panels, get_series_style
from gemjax.evaluation.intervals import compute_clustered_interval, compute_t_interval, compute_wilson_interval
from gemjax.fitting.data import ERROR_BIN_ANGLES, ERROR_BIN_WIDTHS, TrialData
from gemjax.fitting.result import Fit
from gemjax.runtime.types import JSONObject

ERROR_BINS_PER_BAR = 5  # error bins that are merged into one point of the histogram
CHANCE_ERROR_DEGREES = 90  # the mean absolute error of a uniform guess
OBSERVED_LABEL = "your trials"


def plot_fit(fit: Fit, unit: str = "delay") -> Figure:
    """Plot the observed trials and each model's prediction.

    There is one panel for each condition that varies (set size and delay). It shows the accuracy or the mean absolute
    error, with 95% intervals over subjects, or over trials if there is one subject. Angular errors get another panel
    with their distribution.

    Args:
        fit: The result of `gemjax.fit` or `fit_forgetting`.
        unit: The label of the delay axis.

    Returns:
        The figure.
    """
    data = fit.data
    panel_count = len(data.varied_conditions)
    if data.is_circular:
        panel_count += 1
    figure, panels = create_panels(panel_count)
    legend_entries: dict[str, Artist] = {}
    for axes, condition in zip(panels, data.varied_conditions, strict=False):
        legend_entries |= _plot_scores(axes, fit, condition, delay_label=unit)
    if data.is_circular:
        legend_entries |= _plot_error_density(panels[-1], fit)
    add_legend(figure, legend_entries)
    return figure


def _plot_scores(axes: Axes, fit: Fit, condition: str, delay_label: str) -> dict[str, Artist]:
    """Return the legend entries, after plotting the mean score against `condition`."""
    data = fit.data
    lines: dict[str, Artist] = {}
    observed = _estimate_by_condition(data, data.counts, condition)
    axes.vlines(observed.index, observed.low, observed.high, "black")
    lines[OBSERVED_LABEL] = axes.plot(observed["mean"], "o", color="black")[0]
    for index, (name, estimate) in enumerate(fit.models.items()):
        predicted = _estimate_by_condition(data, estimate.expected_counts, condition)
        lines[name] = axes.plot(predicted["mean"], **get_series_style(index))[0]
    lines["chance"] = draw_chance_line(axes, CHANCE_ERROR_DEGREES if data.is_circular else fit.chance)
    axes.set_xlabel(delay_label if condition == "delay" else "set size", parse_math=False)
    axes.set_ylabel("mean error (degrees)" if data.is_circular else "accuracy")
    axes.locator_params("x", integer=condition == "set_size")
    return lines


def _plot_error_density(axes: Axes, fit: Fit) -> dict[str, Artist]:
    """Return the legend entries, after plotting the density of absolute errors over all subjects and conditions."""
    bar_starts = np.arange(0, len(ERROR_BIN_ANGLES) - 1, ERROR_BINS_PER_BAR)
    bar_widths = np.add.reduceat(ERROR_BIN_WIDTHS, bar_starts)
    bar_centres = np.rad2deg(np.add.reduceat(ERROR_BIN_ANGLES * ERROR_BIN_WIDTHS, bar_starts) / bar_widths)

    def compute_density(counts: np.ndarray) -> np.ndarray:
        bar_counts = np.add.reduceat(counts.sum(axis=(0, 1)), bar_starts)
        return bar_counts / counts.sum() / bar_widths

    lines: dict[str, Artist] = {}
    lines[OBSERVED_LABEL] = axes.plot(bar_centres, compute_density(fit.data.counts), "o", color="black")[0]
    for index, (name, estimate) in enumerate(fit.models.items()):
        lines[name] = axes.plot(bar_centres, compute_density(estimate.expected_counts), **get_series_style(index))[0]
    axes.set(xlabel="absolute error (degrees)", ylabel="density, per radian", yscale="log")
    return lines


def _estimate_by_condition(data: TrialData, counts: np.ndarray, condition: str) -> pd.DataFrame:
    """Return the mean score of `counts` `[subjects, conditions, outcomes]` at each level of `condition`."""
    levels = np.unique(data.conditions[condition])
    intervals = []
    for level in levels:
        level_counts = counts[:, data.conditions[condition] == level].sum(axis=1)
        intervals.append(_estimate_mean_score(data, level_counts))
    return build_interval_table(intervals, pd.Index(levels))


def _estimate_mean_score(data: TrialData, counts: np.ndarray) -> JSONObject | None:
    """Return the mean score of `counts` `[subjects, outcomes]`, with the `low` and `high` ends of its interval."""
    scores = data.outcome_scores
    if len(counts) > 1:
        return compute_clustered_interval(counts @ scores, counts.sum(axis=-1))
    trial_scores = np.repeat(scores, np.int32(counts[0].round()))
    interval = compute_t_interval(trial_scores) if data.is_circular else compute_wilson_interval(trial_scores, 1)
    # A model's expected counts are fractional, so compute the mean from the unrounded counts.
    return (interval or {}) | {"mean": counts[0] @ scores / counts.sum()}
