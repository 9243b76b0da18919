"""The report section and the animation panel of the choice maze."""

from collections.abc import Iterator
from typing import cast

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from gemjax.analysis import behaviour, figures
from gemjax.evaluation.intervals import compute_wilson_interval
from gemjax.reports.page import ReportSection
from gemjax.reports.panels import PanelUpdateFn, draw_trajectory_panel
from gemjax.reports.tasks.interface import ReportContext
from gemjax.runtime.colours import BLUE, GREEN, GREY
from gemjax.tasks.adapters.task import Task
from gemjax.tasks.maze import ARM_KINDS, ChoiceMaze

# Distances in the drawing, in steps along an arm.
HUB_RADIUS = 10
LABEL_OFFSET = 5  # from the end of an arm to its label
PANEL_MARGIN = 7  # from the end of the longest arm to the edge of the panel


def draw_scene(axes: Axes, episode: xr.Dataset, task: Task) -> PanelUpdateFn:
    """Draw the arms of the maze and the agent's path.

    Args:
        axes: The panel.
        episode: One episode of a recording.
        task: The run's task.

    Returns:
        A function that shows one time step.
    """
    angles = np.linspace(0, 2 * np.pi, cast(ChoiceMaze, task.env).arm_count, endpoint=False)
    directions = np.stack([np.sin(angles), np.cos(angles)], axis=-1)
    kinds = episode.kinds.values
    end_radii = HUB_RADIUS + np.where(kinds == ARM_KINDS.index("long"), task.params.long, task.params.length)
    arms = zip(directions, kinds, end_radii, episode.wanted_arms.values, strict=True)
    for direction, kind, end_radius, is_goal in arms:
        end_points = np.outer(direction, [HUB_RADIUS, end_radius])
        axes.plot(*end_points, color=GREEN if is_goal else GREY, linewidth=3 if is_goal else 1)
        axes.annotate(ARM_KINDS[kind], direction * (end_radius + LABEL_OFFSET), ha="center", va="center", fontsize=8)
    limit = end_radii.max() + PANEL_MARGIN
    axes.set(title="thick arms satisfy the drive", aspect="equal", xlim=(-limit, limit), ylim=(-limit, limit))
    axes.set_axis_off()
    positions = directions[episode.arm.values] * (HUB_RADIUS + episode.depth.values[:, None])
    return draw_trajectory_panel(axes, positions, BLUE)


def choices(data: xr.Dataset) -> pd.DataFrame:
    """Compute how often the agent first tries each kind of arm that satisfies its current drive.

    Args:
        data: A recording of the choice maze, from `gemjax.record`.

    Returns:
        A table of `mean`, `low` and `high`, indexed by `kind`. Each row is a fraction of the episodes in which that
        kind of arm is available.

    Raises:
        InputError: The recording is not of the choice maze.
    """
    behaviour.require_variables(data, "offer")
    is_first_choice = (data.trial_end & data.tries & data.wanted).values
    estimates = []
    for kind, is_available in enumerate(data.offer.values.T):
        is_chosen = (is_first_choice & (data.kind.values == kind)).any(1)
        estimates.append(compute_wilson_interval(is_chosen[is_available], 1))
    return behaviour.build_interval_table(estimates, pd.Index(ARM_KINDS[: len(estimates)], name="kind"))


def build_sections(report: ReportContext) -> Iterator[ReportSection]:
    """Yield the section on the agent's choices of arm.

    Args:
        report: The run, its task and its recording.
    """
    caption = "How often each kind of arm that satisfies the current drive is tried first, when it is available."
    yield ReportSection("Choices", caption, figures.plot_bars(choices(report.recording), "fraction of episodes"))
