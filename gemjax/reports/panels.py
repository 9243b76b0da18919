"""Animated panels that the task families share. Each function draws the static parts and returns an update function."""

from collections.abc import Callable, Sequence

import numpy as np
from matplotlib.axes import Axes

from gemjax.runtime.colours import BLUE

type PanelUpdateFn = Callable[[int], None]
"""A function that updates a panel to show the time step with the given index."""


def draw_trajectory_panel(axes: Axes, points: np.ndarray, colour: str) -> PanelUpdateFn:
    """Draw a path up to the current step, with a marker at its end.

    Args:
        axes: The panel.
        points: `[T, 2]`, the position at each step.
        colour: The colour of the path and the marker.

    Returns:
        A function that shows one time step.
    """
    (path,) = axes.plot([], [], color=colour, alpha=0.5)
    (marker,) = axes.plot([], [], "o", color=colour)

    def update_panel(time: int) -> None:
        path.set_data(*points[: time + 1].T)
        marker.set_data(*points[time : time + 1].T)

    return update_panel


def draw_bar_panel(axes: Axes, values: np.ndarray, bar_names: Sequence[str] = (), **labels: str) -> PanelUpdateFn:
    """Draw a vector as adjacent horizontal bars.

    Args:
        axes: The panel.
        values: `[T, bars]`, the vector at each step.
        bar_names: A name for each bar. By default the bars are numbered.
        **labels: `title`, `xlabel` and `ylabel`, for `Axes.set`.

    Returns:
        A function that shows one time step.
    """
    bar_count = values.shape[1]
    bars = axes.stairs(values[0], np.arange(bar_count + 1) - 0.5, fill=True, color=BLUE, orientation="horizontal")
    axes.set(xlim=(min(values.min(), 0), 1.05 * max(values.max(), 1e-3)), ylim=(bar_count - 0.5, -0.5), **labels)
    if bar_names:
        axes.set_yticks(range(bar_count), bar_names)
    else:
        axes.locator_params("y", integer=True, min_n_ticks=1)
    return lambda time: bars.set_data(values[time])
