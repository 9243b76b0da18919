"""The report sections and the animation panel of delayed match-to-sample."""

from collections.abc import Iterator
from typing import cast

import xarray as xr
from matplotlib.axes import Axes

from gemjax.analysis import behaviour, coding, figures
from gemjax.reports.behaviour import build_condition_section
from gemjax.reports.page import ReportSection
from gemjax.reports.panels import PanelUpdateFn
from gemjax.reports.tasks.dms_rendering import draw_dms_screen
from gemjax.reports.tasks.interface import ReportContext
from gemjax.settings.tasks import DMSSettings
from gemjax.tasks.adapters.task import Task
from gemjax.tasks.dms import DMS

DECODED_LAYERS = ("slots", "hidden", "location", "timeline", "gaze")


def draw_scene(axes: Axes, episode: xr.Dataset, task: Task) -> PanelUpdateFn:
    """Draw the screen and the gaze.

    Args:
        axes: The panel.
        episode: One episode of a recording.
        task: The run's task.

    Returns:
        A function that shows one time step.
    """
    axes.set(title="screen and gaze", xlabel="column", ylabel="row")
    axes.locator_params(integer=True)
    update_screen = draw_dms_screen(axes, cast(DMS, task.env))
    return lambda time: update_screen(episode.isel(time=time))


def build_sections(report: ReportContext) -> Iterator[ReportSection]:
    """Yield the sections on accuracy, the gaze, decoding of the sample and the place code.

    Args:
        report: The run, its task and its recording.
    """
    data = report.recording
    settings = cast(DMSSettings, report.run.config.task)
    phase_names = report.task.phase_names
    yield build_condition_section(data, "delay", "delay (steps)")
    if settings.trials > 1:
        caption = "Accuracy on each trial of an episode. Earlier trials can teach a rule, or interfere."
        figure = figures.plot_curves({"accuracy": behaviour.by_label(data, "trial")}, "trial")
        yield ReportSection("By trial", caption, figure)
    caption = "Disc area shows the time that the gaze spends at a position. Arrow width shows the rate of a saccade."
    yield ReportSection("Gaze", caption, figures.plot_gaze(behaviour.gaze_paths(data), phase_names))
    yield from _build_decoding_sections(data, cast(DMS, report.task.env), settings)
    yield from _build_location_sections(data, phase_names)


def _build_decoding_sections(data: xr.Dataset, env: DMS, settings: DMSSettings) -> Iterator[ReportSection]:
    """Yield the section on decoding, unless the trials are so long that the recording has too few for a decoder."""
    scores = {name: coding.decode(data, name) for name in DECODED_LAYERS if name in data.variables}
    if scores["gaze"].sizes["time"]:
        feature_groups = {name: env.display.attribute_slices[name] for name in ("colour", "shape")}
        caption = f"How well a linear decoder recovers the sample from each layer. The task's rule is {settings.rule}."
        yield ReportSection("Where the sample is kept", caption, figures.plot_decoding(scores, feature_groups))


def _build_location_sections(data: xr.Dataset, phase_names: tuple[str, ...]) -> Iterator[ReportSection]:
    """Yield the section on the place code, if the agent has several slots and any view has enough visits."""
    if data.sizes.get("place_code_unit", 1) <= 1:
        return
    table = coding.location_map(data)
    if len(table):
        caption = (
            "The mean place code for each phase and gaze (row, column). The most active slot carries "
            f"{table.attrs['bits']:.2f} bits about the view, and {table.attrs['shuffled']:.2f} after shuffling."
        )
        yield ReportSection("The map of locations", caption, figures.plot_location_map(table, phase_names))
