"""The report sections and the animation panels of foraging."""

from collections.abc import Iterator
from typing import cast

import xarray as xr
from matplotlib.axes import Axes
from matplotlib.patches import Circle

from gemjax.analysis import coding, figures
from gemjax.analysis.trajectories import compute_frame_origins, track
from gemjax.reports.page import ReportSection
from gemjax.reports.panels import PanelUpdateFn, draw_trajectory_panel
from gemjax.reports.tasks.foraging_rendering import draw_walls, plot_episode
from gemjax.reports.tasks.interface import ReportContext
from gemjax.runtime.colours import BLUE, GREEN, ORANGE
from gemjax.tasks.adapters.task import Task
from gemjax.tasks.foraging.env import Foraging


def draw_scene(axes: Axes, episode: xr.Dataset, task: Task) -> PanelUpdateFn:
    """Draw the arena, the food sites and the agent's path.

    Args:
        axes: The panel.
        episode: One episode of a recording.
        task: The run's task.

    Returns:
        A function that shows one time step.
    """
    env = cast(Foraging, task.env)
    draw_walls(axes, env.arena)
    for site in episode.sites.values:
        axes.add_patch(Circle(site, env.site_radius, color=GREEN, alpha=0.3))
    axes.set_title("path and hidden sites")
    return draw_trajectory_panel(axes, episode.position.values, BLUE)


def draw_belief(axes: Axes, episode: xr.Dataset, task: Task) -> PanelUpdateFn | None:
    """Draw the agent's estimate of its path, if it has one. Otherwise, draw nothing and return None.

    Args:
        axes: The panel.
        episode: One episode of a recording.
        task: The run's task.

    Returns:
        A function that shows one time step.
    """
    if "estimate" not in episode:
        return None
    arena = cast(Foraging, task.env).arena
    draw_walls(axes, arena)
    axes.set_title("estimated position")
    origins = compute_frame_origins(arena, episode.position.values[:1], episode.anchored.values > 0)
    return draw_trajectory_panel(axes, origins + task.params.speed * episode.estimate.values, ORANGE)


def build_sections(report: ReportContext) -> Iterator[ReportSection]:
    """Yield the section on one episode's path, and the section on spatial tuning if a suitable layer was recorded.

    Args:
        report: The run, its task and its recording.
    """
    figure = plot_episode(track(report.run, episodes=1, member=report.member))
    yield ReportSection("A whole path", "One episode, with the graph of places if the agent builds one.", figure)
    layers = [name for name in ("location", "hidden") if name in report.recording]
    if layers:
        yield _build_tuning_section(report.recording, layers[0])


def _build_tuning_section(data: xr.Dataset, layer: str) -> ReportSection:
    tuning = coding.spatial_tuning(data, layer, shuffles=4)
    significant_count = int((tuning.gridness > tuning.null).sum())
    caption = (
        f"The units of the layer {layer} with the highest gridness. {significant_count} of {tuning.sizes['unit']} "
        f"exceed the shuffled null of {float(tuning.null):.2f}. The error in decoding position from the layer is "
        f"{100 * float(tuning.error):.0f} cm, and {100 * float(tuning.shuffled):.0f} cm after shuffling."
    )
    if "grid_cells" in data:
        caption += " GEM's grid cells are built in, not learned."
    return ReportSection("Spatial tuning", caption, figures.plot_tuning(tuning.rate_map.values, most=6))
