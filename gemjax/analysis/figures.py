"""Figures of learning, behaviour and neural coding.

An interval table is a `pandas.DataFrame` with the columns `mean`, `low` and `high`. Its index gives the x values.
"""

import math
from collections.abc import Mapping, Sequence
from typing import TypedDict

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from gemjax.analysis.behaviour import build_interval_table
from gemjax.analysis.tuning import autocorrelograms, gridness
from gemjax.config.formatting import format_yaml_value
from gemjax.evaluation.formatting import EvaluationResult
from gemjax.runs.run import Run
from gemjax.runtime.colours import BLUE, GREY, ORANGE, SERIES_COLOURS
from gemjax.runtime.errors import InputError

LINE_STYLES = ("solid", "dashed", "dotted", "dashdot")
MAX_MARKED_POINTS = 29  # a curve with more points is drawn without markers
MIN_PLOTTED_ATTENTION = 0.02
MIN_SACCADE_RATE = 0.02  # per episode; a saccade must exceed this rate to get an arrow


class SeriesStyle(TypedDict):
    """The keyword arguments of `Axes.plot` that distinguish one curve from the others.

    Attributes:
        color: A Matplotlib colour.
        linestyle: One of `LINE_STYLES`.
    """

    color: str
    linestyle: str


def create_panels(count: int, height: float = 3.0) -> tuple[Figure, list[Axes]]:
    """Return a figure and its one row of panels.

    Args:
        count: The number of panels.
        height: The figure's height, in inches.
    """
    width = 6 if count == 1 else min(4.4 * count, 11)
    figure = Figure(figsize=(width, height), layout="constrained")
    panels = list(figure.subplots(1, count, squeeze=False)[0])
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def add_legend(figure: Figure, lines: Mapping[str, Artist]) -> None:
    """Add a legend to the right of the panels.

    Args:
        figure: The figure.
        lines: The artist for each label. A label can be a user's text, so it is not parsed as mathematics.
    """
    legend = figure.legend(lines.values(), lines, loc="outside right upper", frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)


def get_series_style(series_index: int) -> SeriesStyle:
    """Return the style of a curve. The line style changes each time that the colours repeat.

    Args:
        series_index: The index of the curve in its figure.
    """
    cycle_index, colour_index = divmod(series_index, len(SERIES_COLOURS))
    return {"color": SERIES_COLOURS[colour_index], "linestyle": LINE_STYLES[cycle_index % len(LINE_STYLES)]}


def plot_curves(tables: Mapping[str, pd.DataFrame], xlabel: str) -> Figure:
    """Return a figure with one curve and its shaded interval in each panel.

    Args:
        tables: For each panel's y label, a table of `mean`, `low` and `high`.
        xlabel: The x label of all panels.
    """
    figure, panels = create_panels(len(tables))
    for axes, (ylabel, table) in zip(panels, tables.items(), strict=True):
        _draw_interval_curve(axes, table)
        axes.set(xlabel=xlabel, ylabel=ylabel)
        _set_y_limits(axes)
    return figure


def plot_families(families: Mapping[str, Mapping[str, pd.DataFrame]], ylabel: str) -> Figure:
    """Return a figure with several named curves in each panel.

    Args:
        families: For each panel's x label, the tables of `mean`, `low` and `high` by curve name. The legend shows
            the names of the last panel.
        ylabel: The y label of all panels.
    """
    figure, panels = create_panels(len(families))
    for axes, (xlabel, tables) in zip(panels, families.items(), strict=True):
        lines = {name: _draw_interval_curve(axes, table, index) for index, (name, table) in enumerate(tables.items())}
        axes.set(xlabel=xlabel, ylabel=ylabel)
        _set_y_limits(axes)
        axes.locator_params("x", integer=all(table.index.dtype.kind == "i" for table in tables.values()))
    add_legend(figure, lines)
    return figure


def plot_learning_by_task(curves: Mapping[str, Mapping[str, pd.DataFrame]], ylabel: str) -> Figure:
    """Return a figure with a panel for each task and a learning curve for each agent.

    Args:
        curves: Tables of `mean`, `low` and `high` over training steps, by task and then by agent.
        ylabel: The y label of all panels.
    """
    agents = list(dict.fromkeys(agent for tables in curves.values() for agent in tables))
    column_count = min(len(curves), 3)
    row_count = math.ceil(len(curves) / column_count)
    figure = Figure(figsize=(3.2 * column_count + 1.5, 2.2 * row_count), layout="constrained")
    lines = {}
    for panel_number, (task_id, tables) in enumerate(curves.items(), start=1):
        axes = figure.add_subplot(row_count, column_count, panel_number, xlabel="training steps", ylabel=ylabel)
        axes.set_title(task_id.rpartition("/")[2][:48], fontsize=8, parse_math=False)
        for agent, table in tables.items():
            lines[agent] = _draw_interval_curve(axes, table, agents.index(agent))
        axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(4))
    add_legend(figure, lines)
    return figure


def plot_bars(table: pd.DataFrame, label: str) -> Figure:
    """Return a horizontal bar chart with interval lines.

    Args:
        table: A row of `mean`, `low` and `high` for each bar. The index names the bars.
        label: The label of the value axis.
    """
    figure, (axes,) = create_panels(1, height=1 + 0.32 * len(table))
    bar_positions = np.arange(len(table))
    axes.barh(bar_positions, table["mean"], color=BLUE)
    axes.hlines(bar_positions, table.low, table.high, colors="black")
    axes.set_yticks(bar_positions, [str(name)[:60] for name in table.index], parse_math=False)
    axes.set(xlabel=label, ylabel=table.index.name, ylim=(len(table) - 0.5, -0.5))
    return figure


def plot_varied(results: Sequence[EvaluationResult], metric: str = "accuracy") -> Figure:
    """Plot a metric at each point of a grid of evaluations.

    Args:
        results: The result of `gemjax.vary`.
        metric: The name of the metric.

    Returns:
        A figure of curves over the grid's last key if its values are numbers, with one curve for each combination
        of the other keys. Otherwise, a bar chart.
    """
    *other_keys, last_key = results[0]["values"]
    is_numeric = all(type(result["values"][last_key]) in (int, float) for result in results)  # excludes bool
    if not is_numeric:
        names = [_format_grid_point(result, [*other_keys, last_key]) for result in results]
        index = pd.Index(names, name=None if other_keys else last_key)
        return plot_bars(build_interval_table((result[metric] for result in results), index), metric)

    results_by_curve: dict[str, list[EvaluationResult]] = {}
    for result in results:
        results_by_curve.setdefault(_format_grid_point(result, other_keys), []).append(result)
    figure, (axes,) = create_panels(1)
    lines = {}
    for series_index, (name, points) in enumerate(results_by_curve.items()):
        index = pd.Index([point["values"][last_key] for point in points])
        table = build_interval_table((point[metric] for point in points), index)
        lines[name] = _draw_interval_curve(axes, table.sort_index(), series_index)
    axes.set(xlabel=last_key.replace(",", " = "), ylabel=metric)
    _set_y_limits(axes)
    if other_keys:
        add_legend(figure, lines)
    return figure


def plot_learning(runs: Mapping[str, Run], metrics: Sequence[str]) -> Figure:
    """Return a figure of learning curves. Each is a run's mean over members, shaded from the minimum to the maximum.

    Args:
        runs: The runs, by their names in the legend.
        metrics: Keys of the training log. Each gets a panel.
    """
    figure, panels = create_panels(len(metrics))
    lines = {}
    for series_index, (name, run) in enumerate(runs.items()):
        log = pd.DataFrame(run.metrics)
        for axes, metric in zip(panels, metrics, strict=True):
            if metric in log:
                table = log[metric].astype(float).groupby(log.step).agg(mean="mean", low="min", high="max").dropna()
                lines[name] = _draw_interval_curve(axes, table, series_index)
            axes.set(xlabel="training steps", ylabel=metric)
            _set_y_limits(axes)
            axes.xaxis.set(major_formatter=EngFormatter(sep=""), major_locator=MaxNLocator(5))
    if len(runs) > 1:
        add_legend(figure, lines)
    return figure


def plot_gaze(paths: pd.DataFrame, phases: Sequence[str]) -> Figure:
    """Return a figure of the gaze in each phase. Disc area shows dwell time, and arrow width shows saccade rate.

    Args:
        paths: The result of `gaze_paths`.
        phases: The names of the task's phases, in order.
    """
    figure, panels = create_panels(len(phases))
    max_offset = int(paths[["row", "column", "to_row", "to_column"]].abs().to_numpy().max(initial=0))
    limit = max(max_offset, 1) + 0.5
    for phase, (axes, name) in enumerate(zip(panels, phases, strict=True)):
        transitions = paths[paths.phase == phase]
        dwell_times = transitions.groupby(["row", "column"]).rate.sum().reset_index()
        areas = 1500 * dwell_times.rate / dwell_times.rate.sum()
        axes.scatter(dwell_times.column, dwell_times.row, s=areas, c=BLUE, alpha=0.4, linewidths=0)
        for transition in transitions[transitions.rate > MIN_SACCADE_RATE].itertuples():
            start = (transition.column, transition.row)
            end = (transition.to_column, transition.to_row)
            if start != end:
                width = 3 * min(transition.rate, 1)
                style = {"arrowstyle": "-|>", "color": ORANGE, "connectionstyle": "arc3,rad=0.2", "lw": width}
                axes.annotate("", xy=end, xytext=start, arrowprops=style)
        axes.set(title=name, xlabel="column", ylabel="row", xlim=(-limit, limit), ylim=(limit, -limit), aspect="equal")
        axes.locator_params(integer=True)
    return figure


def plot_decoding(layers: Mapping[str, xr.Dataset], groups: Mapping[str, slice]) -> Figure:
    """Return a figure of decoding accuracy over time, with a curve and a shuffled control for each layer.

    Args:
        layers: The result of `decode` for each layer, by name.
        groups: For each panel's title, the features of the target to average over.
    """
    figure, panels = create_panels(len(groups))
    lines = {}
    for axes, (title, features) in zip(panels, groups.items(), strict=True):
        for series_index, (name, scores) in enumerate(layers.items()):
            means = scores.isel(feature=features).mean("feature")
            (control_line,) = axes.plot(means.time, means.shuffled, color=GREY, linestyle="dotted")
            (lines[name],) = axes.plot(means.time, means.r2, **get_series_style(series_index))
        axes.set(title=title, xlabel="step", ylabel="held-out R²", ylim=(-0.2, 1))
        axes.locator_params("x", integer=True)
    add_legend(figure, lines | {"shuffled": control_line})
    return figure


def plot_time_cells(cells: xr.DataArray) -> Figure:
    """Return a heat map of activity over time, with a row for each unit in order of peak time.

    Args:
        cells: The result of `time_cells`.

    Raises:
        InputError: `cells` is empty.
    """
    if not len(cells):
        raise InputError("cells: there is nothing to plot, since `time_cells` found no unit.")
    figure, (axes,) = create_panels(1)
    mesh = axes.pcolormesh(cells.time, np.arange(len(cells)), cells, vmin=0, vmax=1, rasterized=True)
    figure.colorbar(mesh, label="scaled activity")
    axes.set(xlabel="step", ylabel="unit, by peak time")
    axes.locator_params(integer=True)
    axes.invert_yaxis()
    return figure


def plot_recall(data: xr.Dataset, episode: int = 0) -> Figure:
    """Return a panel for each head of episodic memory, which shows the earlier steps that it read on each step.

    Args:
        data: A recording of GEM with episodic memory.
        episode: The index of the episode in `data`.

    Raises:
        InputError: `data` has no attention.
    """
    if "recall_attention" not in data:
        raise InputError("data: the recording has no `recall_attention`, which needs episodic memory.")
    steps = data.isel(episode=episode)
    is_live = steps.live.values
    attention, lags = steps.recall_attention.values[is_live], steps.recall_lag.values[is_live]
    step_count, head_count, _ = attention.shape
    limits = (-0.5, step_count - 0.5)
    figure, panels = create_panels(head_count)
    for head, axes in enumerate(panels):
        # Weaker entries are drawn first, so that they do not cover stronger ones.
        weights = attention[:, head]
        step_indices, ranks = np.unravel_index(weights.argsort(None), weights.shape)
        is_shown = weights[step_indices, ranks] >= MIN_PLOTTED_ATTENTION
        step_indices, ranks = step_indices[is_shown], ranks[is_shown]
        points = axes.scatter(
            step_indices,
            step_indices - lags[step_indices, head, ranks],
            c=weights[step_indices, ranks],
            s=np.clip((150 / step_count) ** 2, 6, 150),
            marker="s",
            cmap="Blues",
            vmin=0,
            vmax=1,
            linewidths=0,
            rasterized=True,
        )
        axes.set(title=f"head {head}", xlabel="step", ylabel="step that is recalled", xlim=limits, ylim=limits)
        axes.locator_params(integer=True)
    figure.colorbar(points, ax=panels, label="attention")
    return figure


def plot_location_map(table: pd.DataFrame, phases: Sequence[str]) -> Figure:
    """Return a heat map of the mean place code, with a row for each view and a column for each slot.

    Args:
        table: The result of `location_map`.
        phases: The names of the task's phases, in order.

    Raises:
        InputError: `table` is empty.
    """
    if table.empty:
        raise InputError("table: there is nothing to plot, since `location_map` found no view with `least` visits.")
    figure, (axes,) = create_panels(1, height=max(1.2 + 0.18 * len(table), 2.2))
    image = axes.imshow(table, vmin=0, vmax=1, aspect="auto")
    figure.colorbar(image, label="mean place code")
    axes.set_yticks(range(len(table)), [f"{phases[phase]} ({row}, {column})" for phase, row, column in table.index])
    axes.set(xlabel="slot", ylabel="phase and gaze")
    axes.locator_params("x", integer=True)
    return figure


def plot_tuning(maps: np.ndarray, most: int = 12) -> Figure:
    """Return a figure of the units with the highest gridness, with each rate map above its autocorrelogram.

    Args:
        maps: `[units, rows, columns]`, from `rate_maps`.
        most: The maximum number of units to show.
    """
    scores = gridness(maps)
    units = np.argsort(-np.nan_to_num(scores, nan=-np.inf))[:most]
    column_count = min(len(units), 6)
    row_count = math.ceil(len(units) / column_count)
    figure = Figure(figsize=(max(1.6 * column_count, 5), 3.4 * row_count + 0.4), layout="constrained")
    figure.suptitle("Unit and gridness, rate map, autocorrelogram")
    grid = figure.add_gridspec(2 * row_count, column_count)
    for index, (unit, correlogram) in enumerate(zip(units, autocorrelograms(maps[units]), strict=True)):
        row, column = divmod(index, column_count)
        map_axes = figure.add_subplot(grid[2 * row, column], xticks=[], yticks=[])
        map_axes.imshow(maps[unit], origin="lower", cmap="viridis")
        map_axes.set_title(f"{unit}: {scores[unit]:.2f}", fontsize=10)
        correlogram_axes = figure.add_subplot(grid[2 * row + 1, column], xticks=[], yticks=[])
        correlogram_axes.imshow(correlogram, origin="lower", cmap="RdBu_r", vmin=-1, vmax=1)
    return figure


def _format_grid_point(result: EvaluationResult, keys: list[str]) -> str:
    """Return the values of `keys` in a result of `gemjax.vary`, as a label. A lesion alone is given without its key."""
    values = result["values"]
    if keys == ["lesion"]:
        return format_yaml_value(values["lesion"])
    return ", ".join(f"{key} {format_yaml_value(values[key])}" for key in keys)


def _set_y_limits(axes: Axes) -> None:
    """Show accuracy from 0 to 1, and include 0 on any other y axis, so that small variations are not magnified."""
    if axes.get_ylabel() == "accuracy":
        axes.set_ylim(0, 1.02)
    else:
        axes.update_datalim([(0, 0)], updatex=False)
        axes.autoscale_view()


def _draw_interval_curve(axes: Axes, table: pd.DataFrame, series_index: int = 0) -> Line2D:
    """Return the line of an interval table's `mean`, after drawing it over a band from `low` to `high`."""
    style = get_series_style(series_index)
    axes.fill_between(table.index, table.low, table.high, color=style["color"], alpha=0.2, linewidth=0)
    if table.index.dtype.kind == "i":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    marker = "o" if len(table) <= MAX_MARKED_POINTS else ""
    (line,) = axes.plot(table.index, table["mean"], marker=marker, markersize=3, **style)
    return line
