"""Annotations for finished figures: the chance level and the phases of a trial."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gemjax.analysis.behaviour import require_variables
from gemjax.runtime.colours import GREY, SERIES_COLOURS

NO_PHASE = -1


def draw_chance_line(axes: Axes, level: float, is_vertical: bool = False) -> Line2D:
    """Draw a dashed grey line across a panel.

    Args:
        axes: The panel.
        level: The line's position, in data coordinates.
        is_vertical: Whether `level` is on the x axis instead of the y axis.

    Returns:
        The line, for use in a legend.
    """
    draw_line = axes.axvline if is_vertical else axes.axhline
    return draw_line(level, color=GREY, linestyle="dashed", linewidth=1, zorder=3)


def mark_chance_level(figure: Figure, level: float) -> bool:
    """Draw the chance level in each panel that has an axis labelled `accuracy`.

    Args:
        figure: The figure to annotate.
        level: The accuracy of guessing.

    Returns:
        Whether any panel was annotated.
    """
    panels = [axes for axes in figure.axes if "accuracy" in (axes.get_xlabel(), axes.get_ylabel())]
    for axes in panels:
        draw_chance_line(axes, level, is_vertical=axes.get_xlabel() == "accuracy")
    return bool(panels)


def mark_phases(figure: Figure, data: xr.Dataset) -> bool:
    """Draw a coloured strip of the most common phase above each panel whose x axis is labelled `step`.

    Args:
        figure: The figure to annotate. It also gets a legend of the phases.
        data: The recording that the figure shows.

    Returns:
        Whether any panel was annotated. None is if the task has no named phases.
    """
    phase_names = data.attrs["phases"].split()
    panels = [axes for axes in figure.axes if axes.get_xlabel() == "step"]
    if not (phase_names and panels):
        return False
    spans = _find_phase_spans(data, len(phase_names))
    strips = {}
    for axes in panels:
        left, right = axes.get_xlim()
        for phase, start, end in spans:
            if phase != NO_PHASE and start < right and end > left:
                strips[phase_names[phase]] = axes.axvspan(
                    max(start, left),
                    min(end, right),
                    ymin=1.0,
                    ymax=1.04,
                    color=SERIES_COLOURS[phase % len(SERIES_COLOURS)],
                    alpha=0.5,
                    linewidth=0,
                    clip_on=False,
                )
        axes.set_xlim(left, right)
        axes.set_title(axes.get_title() or " ", pad=12)  # the title's padding reserves space for the strip
    legend = figure.legend(strips.values(), strips, loc="outside lower center", ncols=len(strips), frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    return True


def _find_phase_spans(data: xr.Dataset, phase_count: int) -> list[tuple[int, float, float]]:
    """Return `(phase, start, end)` for each run of steps with the same most common phase. Step t spans t +/- 0.5."""
    phases = require_variables(data, "phase").phase.values
    episode_counts = (phases[..., None] == np.arange(phase_count)).sum(0)
    modal_phases = np.where(episode_counts.any(1), episode_counts.argmax(1), NO_PHASE)
    starts = np.flatnonzero(np.diff(modal_phases, prepend=NO_PHASE - 1))
    ends = np.append(starts[1:], len(modal_phases))
    return list(zip(modal_phases[starts], starts - 0.5, ends - 0.5, strict=True))
