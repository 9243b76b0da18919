"""The report sections and the animation panels of the working-memory paradigms."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes

from gemjax.analysis import annotations, behaviour, figures
from gemjax.reports.behaviour import build_condition_section
from gemjax.reports.page import ReportSection
from gemjax.reports.panels import PanelUpdateFn, draw_bar_panel
from gemjax.reports.tasks.interface import ReportContext
from gemjax.reports.tasks.paradigms_rendering import draw_paradigm_screen
from gemjax.runtime.colours import BLUE
from gemjax.tasks.adapters.task import Task

CONDITION_AXIS_LABELS = {
    "set_size": "set size",
    "delay": "delay (steps)",
    "position": "position in the list (0 is a new probe)",
    "interval": "interval (steps)",
    "trial": "trial",
}
SUMMARISED_CONDITIONS = ("set_size", "delay")
FLAG_VALUE_LABELS = {  # the text for False and for True
    "cued": ("no cue", "a cue"),
    "lure": ("no lure", "a lure"),
    "distracted": ("no distractor", "a distractor"),
}


def draw_scene(axes: Axes, episode: xr.Dataset, task: Task) -> PanelUpdateFn:
    """Draw the screen that the agent observes.

    Args:
        axes: The panel.
        episode: One episode of a recording.
        task: The run's task.

    Returns:
        A function that shows one time step.
    """
    update_screen = draw_paradigm_screen(axes)
    axes.set_title("screen")
    observations = episode.observation.values

    def update_panel(time: int) -> None:
        update_screen({name: observations[time, task.spec.get_entry_slice(name)] for name, _ in task.spec.entry_sizes})

    return update_panel


def draw_belief(axes: Axes, episode: xr.Dataset, task: Task) -> PanelUpdateFn | None:
    """Draw each trace's share of the memory resource. For an agent without traces, draw nothing and return None.

    Args:
        axes: The panel.
        episode: One episode of a recording.
        task: The run's task.

    Returns:
        A function that shows one time step.
    """
    if "shares" not in episode:
        return None
    title = "each trace's share of the resource"
    return draw_bar_panel(axes, episode.shares.values, title=title, xlabel="share", ylabel="trace")


def build_sections(report: ReportContext) -> Iterator[ReportSection]:
    """Yield a section for each condition that varies between trials, and one on angular errors if the task has them.

    Args:
        report: The run, its task and its recording.
    """
    data = report.recording
    for name, xlabel in CONDITION_AXIS_LABELS.items():
        if _is_varied(data, name):
            yield build_condition_section(data, name, xlabel, has_summary=name in SUMMARISED_CONDITIONS)
    for name in FLAG_VALUE_LABELS:
        if _is_varied(data, name):
            yield _build_flag_section(data, name)
    if "error" in data.coords and data.answered.any():
        yield _build_error_section(data)


def _is_varied(data: xr.Dataset, name: str) -> bool:
    """Return whether the recording has the label `name`, with more than one value at the ends of trials."""
    return name in data.coords and len(np.unique(data[name].values[data.trial_end.values])) > 1


def _build_flag_section(data: xr.Dataset, name: str) -> ReportSection:
    """Return the section that compares accuracy between the two values of the boolean label `name`."""
    value_labels = FLAG_VALUE_LABELS[name]
    table = behaviour.by_label(data, name).set_axis(pd.Index(value_labels))
    accuracies = " and ".join(f"{accuracy:.0%} with {label}" for label, accuracy in table["mean"].items())
    return ReportSection(
        title=f"With {value_labels[1]}",
        caption="Lines are 95% intervals over episodes.",
        body=figures.plot_bars(table, "accuracy"),
        summary_sentence=f"Accuracy is {accuracies}.",
    )


def _build_error_section(data: xr.Dataset) -> ReportSection:
    """Return the section with a histogram of the angular errors of all answers."""
    errors = np.rad2deg(data.error.values[data.answered.values])
    figure, (axes,) = figures.create_panels(1)
    axes.hist(errors, bins=range(-180, 181, 10), density=True, color=BLUE)
    annotations.draw_chance_line(axes, 1 / 360)
    axes.set(xlabel="error (degrees)", ylabel="density", xticks=np.arange(-180, 181, 90))
    return ReportSection(
        title="Errors",
        caption="The errors of all answers. Guessing would give the dashed line.",
        body=figure,
        summary_sentence=f"The mean error is {np.abs(errors).mean():.0f} degrees.",
    )
