"""The files that a finished sweep writes for its user: CSV tables, best.yaml and plots."""

import io
from collections.abc import Sequence

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from gemjax.config.formatting import format_yaml_value, to_csv, to_yaml
from gemjax.runtime.colours import BLUE, GREY, ORANGE
from gemjax.runtime.types import JSONObject, SettingValue
from gemjax.storage.atomic_writes import write_file_atomically
from gemjax.sweeps.benchmark import Benchmark
from gemjax.sweeps.results import Sweep
from gemjax.sweeps.space import ChoiceParameter, RangeParameter

STYLE_BY_STATUS = {"finished": (BLUE, "o"), "stopped": (GREY, "s")}
MAX_LABEL_LENGTH = 40
MAX_HORIZONTAL_LABEL_CHARACTERS = 50


def write_sweep_outputs(sweep: Sweep) -> None:
    """Write results.csv, and either the benchmark's tables or the winner's config and the plots.

    Args:
        sweep: The finished sweep. The files go in its directory.
    """
    write_file_atomically(sweep.path / "results.csv", to_csv(sweep.rows))
    if sweep.plan.is_benchmark:
        _write_benchmark_tables(sweep)
    best_config = sweep.best
    if best_config:
        write_file_atomically(sweep.path / "best.yaml", to_yaml(best_config))
        _write_parameter_plots(sweep)


def plot_parameter_scores(sweep: Sweep, key: str) -> Figure:
    """Plot each point's score, with its interval over seeds, against one parameter.

    Args:
        sweep: The sweep.
        key: The parameter's dotted key.

    Returns:
        The figure. Failed points are marked on the horizontal axis.
    """
    parameter = sweep.plan.space[key]
    options = parameter.boundary_values
    is_numeric = all(type(value) in (int, float) for value in options)
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.add_subplot(xlabel=key, ylabel=f"held-out {sweep.metric}")
    if not is_numeric:
        _set_categorical_axis(figure, axes, options)
    elif _needs_log_axis(parameter):
        _set_log_axis(axes, options)

    for status in (*STYLE_BY_STATUS, "failed"):
        results = [result for result in sweep.ranking if result.status == status]
        values = [result.values[key] for result in results]
        positions = values if is_numeric else [options.index(value) for value in values]
        scores = [result.score for result in results if result.score]
        if scores:
            colour, marker = STYLE_BY_STATUS[status]
            axes.plot(positions, [score["mean"] for score in scores], marker, color=colour, label=status, markersize=4)
            if scores[0]["low"] is not None:
                lows = [score["low"] for score in scores]
                highs = [score["high"] for score in scores]
                axes.vlines(positions, lows, highs, colour, alpha=0.4)
        elif results:
            on_axis = axes.get_xaxis_transform()
            axes.plot(positions, [0] * len(results), "x", color=ORANGE, label=status, transform=on_axis, clip_on=False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    return figure


def _write_benchmark_tables(sweep: Sweep) -> None:
    benchmark = Benchmark(sweep)
    profile_rows = []
    for agent, table in benchmark.compute_performance_profiles().items():
        profile_rows += _convert_to_rows(table, agent=agent)
    curve_rows = []
    for task, tables in benchmark.load_learning_curves().items():
        for agent, table in tables.items():
            curve_rows += _convert_to_rows(table, task=task, agent=agent)
    for name, rows in {"benchmark": benchmark.rows, "profiles": profile_rows, "curves": curve_rows}.items():
        write_file_atomically(sweep.path / f"{name}.csv", to_csv(rows) if rows else "")


def _convert_to_rows(table: pd.DataFrame, **labels: str) -> list[JSONObject]:
    """Return each row of `table`, with its index, after the constant columns `labels`."""
    return [labels | row for row in table.reset_index().to_dict("records")]


def _write_parameter_plots(sweep: Sweep) -> None:
    (sweep.path / "plots").mkdir(exist_ok=True)
    for key in sweep.plan.space:
        image = io.BytesIO()
        plot_parameter_scores(sweep, key).savefig(image, format="png", dpi=130)
        write_file_atomically(sweep.path / "plots" / f"{key}.png", image.getvalue())


def _needs_log_axis(parameter: ChoiceParameter | RangeParameter) -> bool:
    """Return whether a range is logarithmic, or a list of positive numbers spans a factor of 10."""
    if isinstance(parameter, RangeParameter):
        return parameter.is_logarithmic
    return min(parameter.values) > 0 and max(parameter.values) >= 10 * min(parameter.values)


def _set_log_axis(axes: Axes, values: Sequence[float]) -> None:
    multiples = (1, 3) if max(values) < 1e4 * min(values) else (1,)
    axes.set_xscale("log")
    axes.xaxis.set_major_locator(LogLocator(subs=multiples))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.xaxis.set_minor_formatter("")


def _set_categorical_axis(figure: Figure, axes: Axes, options: Sequence[SettingValue]) -> None:
    labels = [format_yaml_value(value)[:MAX_LABEL_LENGTH] for value in options]
    if sum(map(len, labels)) > MAX_HORIZONTAL_LABEL_CHARACTERS:
        axes.set_xticks(range(len(options)), labels, parse_math=False, rotation=40, ha="right")
        figure.set_figheight(figure.get_figheight() + 1.5)
    else:
        axes.set_xticks(range(len(options)), labels, parse_math=False)
    axes.set_xlim(-0.5, len(options) - 0.5)
