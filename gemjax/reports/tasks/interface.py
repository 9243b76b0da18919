"""The interface between a run's report and the code for one task family."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Protocol

import xarray as xr
from matplotlib.axes import Axes

from gemjax.reports.page import ReportSection
from gemjax.reports.panels import PanelUpdateFn
from gemjax.runs.run import Run
from gemjax.tasks.adapters.task import Task


class ReportContext(Protocol):
    """The data from which a task family builds its sections. `RunReport` implements it."""

    @property
    def run(self) -> Run:
        """The run, fixed at one checkpoint."""

    @property
    def member(self) -> int:
        """The index of the member that the report shows."""

    @property
    def task(self) -> Task:
        """The run's task."""

    @property
    def recording(self) -> xr.Dataset:
        """A recording of that member."""


@dataclass(frozen=True)
class FamilyReport:
    """The parts of a report that are specific to one task family.

    Attributes:
        build_sections: Yields the family's sections.
        draw_scene: Draws the animation's panel of the task. If None, the panel shows the observation.
        draw_belief: Draws the animation's panel of the agent's state. If it is None or returns None, the panel is
            chosen from the recorded layers.
        is_scored: Whether actions affect the score. If not, learning curves, lesions and time courses are omitted.
    """

    build_sections: Callable[[ReportContext], Iterator[ReportSection]]
    draw_scene: Callable[[Axes, xr.Dataset, Task], PanelUpdateFn] | None = None
    draw_belief: Callable[[Axes, xr.Dataset, Task], PanelUpdateFn | None] | None = None
    is_scored: bool = True
