"""The registry of the task families that have their own report sections."""

from gemjax.reports.tasks import conditioning, dms, foraging, maze, paradigms
from gemjax.reports.tasks.interface import FamilyReport
from gemjax.tasks.adapters.task import Task
from gemjax.tasks.conditioning import Conditioning
from gemjax.tasks.dms import DMS
from gemjax.tasks.foraging.env import Foraging
from gemjax.tasks.maze import ChoiceMaze
from gemjax.tasks.paradigms import Paradigm

FAMILY_REPORTS: dict[type, FamilyReport] = {
    Conditioning: FamilyReport(conditioning.build_sections, is_scored=False),
    DMS: FamilyReport(dms.build_sections, dms.draw_scene),
    Foraging: FamilyReport(foraging.build_sections, foraging.draw_scene, foraging.draw_belief),
    ChoiceMaze: FamilyReport(maze.build_sections, maze.draw_scene),
    Paradigm: FamilyReport(paradigms.build_sections, paradigms.draw_scene, paradigms.draw_belief),
}
DEFAULT_REPORT = FamilyReport(build_sections=lambda _report: iter(()))


def get_family_report(task: Task) -> FamilyReport:
    """Return the entry for the class of a task's environment, or a default that adds no sections or panels.

    Args:
        task: The run's task.
    """
    for env_class, family_report in FAMILY_REPORTS.items():
        if isinstance(task.env, env_class):
            return family_report
    return DEFAULT_REPORT
