"""Draw the two demonstrations of the timeline's authors, and check the timeline's scale invariance and cost."""

import argparse
import functools
import time
from collections.abc import Callable
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from matplotlib import colormaps
from matplotlib.figure import Figure

from gemjax.timeline import Associations, Timeline
from scripts.harness import MEASURE_COLUMNS, Checks, record_measurement
from scripts.result_records import REPOSITORY_ROOT, Quantity, Row, Table

EVENT_NAMES = "ABCD"
SEQUENCE_START_STEPS = np.array([10, 90, 150, 250])
EVENT_SPACING = 10
CELLS_PER_DECADE = 30
STREAM_LENGTHS = (10**4, 10**5, 10**6)


def _scan_steps(timeline: Timeline, events: Array) -> tuple[Array, Array]:
    """Return what `timeline.sequence` does for `events` `[T, 1]`, computed one step at a time."""

    def run_step(state: Array, event: Array) -> tuple[Array, Array]:
        state = timeline.step(state, event)
        return state, timeline.time_cells(state)

    return jax.lax.scan(run_step, timeline.empty((1,)), events)


def _plot_memory() -> Figure:
    """Return a figure of the response of 50 cells to two pulses that are 4,000 steps apart."""
    timeline = Timeline(cells=50, order=10, tau_min=1000, tau_max=10_000)
    events = jnp.zeros((10_000, 1)).at[jnp.array([4000, 8000])].set(1)

    def record_step(state: Array, event: Array) -> tuple[Array, tuple[Array, Array]]:
        state = timeline.step(state, event)
        return state, (timeline.laplace(state)[0], timeline.time_cells(state)[0])

    _, layers = jax.lax.scan(record_step, timeline.empty((1,)), events)
    laplace, time_cells = layers
    figure = Figure(figsize=(7, 6.5), layout="constrained")
    input_axes, laplace_axes, cell_axes, past_axes = figure.subplots(4, height_ratios=[1, 3, 3, 3])
    input_axes.plot(events, color="black")
    input_axes.set(ylabel="input")
    for axes, activity, label in ((laplace_axes, laplace, "Laplace layer"), (cell_axes, time_cells, "time cells")):
        axes.set_prop_cycle(color=colormaps["viridis"](np.linspace(0, 0.9, 10)))
        axes.plot(activity[:, ::5], linewidth=1)
        axes.set(ylabel=label, xlabel="step")
    past_axes.semilogx(timeline.tau, time_cells[-1], "k.-")
    past_axes.vlines([2000, 6000], 0, time_cells[-1].max(), "grey", ":")
    past_axes.set(xlabel="lag of the cell (dotted: the pulses' true lags)", ylabel="past, at the last step")
    return figure


def _learn_sequence(timeline: Timeline, scale: int = 1) -> tuple[Array, Array, Array]:
    """Return the events `[T, E]` of four showings of A-B-C-D, their predictions, and the future `[E, L]` after A."""
    event_indices = np.arange(len(EVENT_NAMES))
    event_steps = scale * (SEQUENCE_START_STEPS[:, None] + EVENT_SPACING * event_indices)
    events = jnp.zeros((300 * scale, len(EVENT_NAMES))).at[event_steps, event_indices].set(1)

    def learn_step(associations: Associations, inputs: tuple[Array, Array]) -> tuple[Associations, Array]:
        event, past = inputs
        return associations.learn(event, past), associations.predict(past)

    _, time_cells = timeline.sequence(events)
    initial_associations = Associations.empty((len(EVENT_NAMES),), timeline.cells)
    associations, predictions = jax.lax.scan(learn_step, initial_associations, (events, time_cells))
    return events, predictions, associations.future(jnp.eye(len(EVENT_NAMES))[0])


def _measure_prediction(checks: Checks, figure_path: Path) -> list[Row]:
    """Return the lags and the scale invariance of the predicted future, and plot it."""
    timeline = Timeline(cells=50, order=4, tau_min=5, tau_max=100)
    events, predictions, future = _learn_sequence(timeline)
    wide_timeline = Timeline(cells=3 * CELLS_PER_DECADE + 1, order=4, tau_min=2, tau_max=2000)
    _, _, short_future = _learn_sequence(wide_timeline)
    _, _, long_future = _learn_sequence(wide_timeline, scale=10)
    long_future = 10 * long_future

    figure = Figure(figsize=(7, 8), layout="constrained")
    prediction_axes, future_axes, scaling_axes = figure.subplots(3)
    for index, name in enumerate(EVENT_NAMES):
        colour = f"C{index}"
        prediction_axes.vlines(np.flatnonzero(events[:, index]), -0.15 * predictions.max(), 0, colour)
        prediction_axes.plot(predictions[:, index], colour, label=name)
        future_axes.semilogx(timeline.tau, future[index], colour)
        if index > 0:
            future_axes.vlines(EVENT_SPACING * index, 0, future.max(), colour, ":")
        scaling_axes.semilogx(wide_timeline.tau, short_future[index], colour)
        scaling_axes.semilogx(wide_timeline.tau, long_future[index], f"{colour}--")
    prediction_axes.set(xlabel="step (ticks: the stimuli)", ylabel="predicted now")
    prediction_axes.legend(ncols=4, loc="upper left")
    future_axes.set(xlabel="lag after A (dotted: the true lags)", ylabel="future")
    scaling_axes.set(
        xlabel="lag after A, in one wide bank (dashed: intervals ten times longer)", ylabel="future times scale"
    )
    figure.savefig(figure_path, dpi=90)

    peak_lags = np.asarray(timeline.tau)[np.argmax(future[1:], -1)]
    true_lags = EVENT_SPACING * np.arange(1, len(EVENT_NAMES))
    peaks = Quantity.from_values(peak_lags, 1)
    checks.check_bound(
        "after A, the predictions of B, C and D peak in order, within 25% of lags 10, 20 and 30",
        peaks,
        (np.diff(peak_lags) > 0).all() and (np.abs(peak_lags / true_lags - 1) <= 0.25).all(),
    )
    shift_difference = long_future[:, CELLS_PER_DECADE:] - short_future[:, :-CELLS_PER_DECADE]
    shift_error = float(np.abs(shift_difference).max() / short_future.max())
    checks.check_bound(
        "error of scale invariance relative to the peak, < 1e-3", f"{shift_error:.1e}", shift_error < 1e-3
    )
    return [
        ["Lags of the predicted peaks, for true lags of 10, 20 and 30", peaks],
        ["Error of scale invariance, relative to the peak", Quantity.from_values(shift_error, is_scientific=True)],
    ]


def _time_step_in_microseconds(run_stream: Callable[[Array], tuple[Array, Array]], events: Array) -> float:
    start_time = time.perf_counter()
    jax.block_until_ready(run_stream(events))
    return 1e6 * (time.perf_counter() - start_time) / len(events)


def _measure_scaling(checks: Checks) -> list[Row]:
    """Return the agreement of `Timeline.step` with `Timeline.sequence`, and the cost of each on long streams."""
    timeline = Timeline(cells=50, order=10, tau_min=10, tau_max=10_000)
    run_steps = jax.jit(functools.partial(_scan_steps, timeline))
    run_sequence = jax.jit(timeline.sequence)
    step_times = []
    sequence_times = []
    for length in STREAM_LENGTHS:
        events = jnp.float32(jax.random.bernoulli(jax.random.key(0), 0.01, (length, 1)))
        # These calls compile, and must finish before the timed calls start.
        state, step_cells = jax.block_until_ready(run_steps(events))
        _, sequence_cells = jax.block_until_ready(run_sequence(events))
        step_times.append(_time_step_in_microseconds(run_steps, events))
        sequence_times.append(_time_step_in_microseconds(run_sequence, events))
        error = float((jnp.abs(step_cells - sequence_cells).max(0) / step_cells.max(0)).max())
        checks.check_bound(
            f"{length:,} steps: relative difference of step and sequence, < 1e-4", f"{error:.1e}", error < 1e-4
        )

    growth = max(step_times[-1] / step_times[0], sequence_times[-1] / sequence_times[0])
    checks.check_bound("growth of the time per step from 10,000 to 1M steps, < 2", f"{growth:.2f}", growth < 2)
    return [
        [
            "Difference between `step` and `sequence` over 1M steps, relative to each cell's peak",
            Quantity.from_values(error, digits=1, is_scientific=True),
        ],
        [
            "Microseconds per step of `step`, over 10,000 and 1M steps",
            Quantity.from_values([step_times[0], step_times[-1]], 1),
        ],
        [
            "Microseconds per step of `sequence`, over 10,000 and 1M steps",
            Quantity.from_values([sequence_times[0], sequence_times[-1]], 2),
        ],
        ["Bytes of state, at any length", Quantity.from_values(state.nbytes)],
    ]


def measure_timeline(checks: Checks, figure_directory: Path) -> list[Table]:
    """Return the table of the timeline's accuracy and cost, and save both figures.

    Args:
        checks: Receives the bounds.
        figure_directory: Where to save `timeline-memory.png` and `timeline-prediction.png`.
    """
    figure_directory.mkdir(parents=True, exist_ok=True)
    _plot_memory().savefig(figure_directory / "timeline-memory.png", dpi=90)
    rows = _measure_prediction(checks, figure_directory / "timeline-prediction.png") + _measure_scaling(checks)
    return [Table(id="timeline", columns=MEASURE_COLUMNS, rows=rows)]


def main() -> None:
    """Run the experiment."""
    parser = argparse.ArgumentParser(description=__doc__)
    default_directory = REPOSITORY_ROOT / "docs" / "figures"
    parser.add_argument(
        "--out", type=Path, default=default_directory, help="where to save the figures (default: docs/figures)"
    )
    args = parser.parse_args()
    checks = Checks()
    record_measurement("timeline", functools.partial(measure_timeline, checks, args.out))
    checks.exit_with_status()


if __name__ == "__main__":
    main()
