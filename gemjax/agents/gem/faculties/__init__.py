"""The registry of GEM's faculties, and the functions that build them from settings."""

from collections.abc import Mapping
from typing import cast

from jax import Array

from gemjax.agents.gem.faculties.action_slots import ActionSlotsFaculty
from gemjax.agents.gem.faculties.content import ContentFaculty
from gemjax.agents.gem.faculties.episodic import EpisodicFaculty
from gemjax.agents.gem.faculties.items import ItemsFaculty
from gemjax.agents.gem.faculties.location import LocationFaculty
from gemjax.agents.gem.faculties.motivation.faculty import MotivationFaculty
from gemjax.agents.gem.faculties.practice import PracticeFaculty
from gemjax.agents.gem.faculties.relations import RelationsFaculty
from gemjax.agents.gem.faculties.space.faculty import SpaceFaculty
from gemjax.agents.gem.faculties.tallies import TalliesFaculty
from gemjax.agents.gem.faculties.templates import TemplateFaculty
from gemjax.agents.gem.faculties.timeline import TimelineFaculty
from gemjax.agents.gem.faculty import Faculty
from gemjax.runtime.types import PyTree
from gemjax.settings.agents import GEMSettings
from gemjax.settings.task_spec import TaskSpec

FACULTIES: dict[str, type[Faculty]] = {
    # Motivation runs first, so that the other faculties receive its `felt` value as `Inputs.reward`.
    "motivation": MotivationFaculty,
    "timeline": TimelineFaculty,
    "templates": TemplateFaculty,
    "space": SpaceFaculty,
    "location": LocationFaculty,
    "content": ContentFaculty,
    "relations": RelationsFaculty,
    "episodic": EpisodicFaculty,
    "tallies": TalliesFaculty,
    "action_slots": ActionSlotsFaculty,
    "items": ItemsFaculty,
    "practice": PracticeFaculty,
}
"""Faculty classes in execution order, by the name of their settings group. `register_faculty` appends to it."""


def create_faculties(
    settings: GEMSettings,
    spec: TaskSpec | None = None,
    lesions: frozenset[str] = frozenset(),
    lifetime: Mapping[str, PyTree] | None = None,
    trained_steps: float | Array = 0.0,
) -> dict[str, Faculty]:
    """Create each enabled faculty, and the fallback of each disabled faculty that has one.

    Args:
        settings: The agent's settings.
        spec: The task's specification. With None the faculties cannot run, and only support methods that depend on
            the settings alone, such as `lesion_names` and `code`.
        lesions: The names of the lesioned parts.
        lifetime: Each faculty's lifetime state by name, or None before training.
        trained_steps: The number of steps trained so far, for annealing schedules.

    Returns:
        The faculties by name, in execution order.
    """
    lifetime_states = lifetime or {}
    faculties = {}
    for name, faculty_class in _select_faculty_classes(settings).items():
        faculties[name] = faculty_class(
            name=name,
            width=settings.width,
            settings=getattr(settings, name),
            agent=settings,
            spec=cast(TaskSpec, spec),
            lesions=lesions,
            lifetime=lifetime_states.get(name),
            trained_steps=trained_steps,
        )
    return faculties


def has_faculty_method(settings: GEMSettings, method_name: str) -> bool:
    """Return whether any faculty that `settings` selects overrides an optional method of `Faculty`.

    Args:
        settings: The agent's settings.
        method_name: The name of the method, such as `blur`.
    """
    for faculty_class in _select_faculty_classes(settings).values():
        resolution_order = faculty_class.__mro__
        overriding_classes = resolution_order[: resolution_order.index(Faculty)]
        if any(method_name in vars(overriding_class) for overriding_class in overriding_classes):
            return True
    return False


def _select_faculty_classes(settings: GEMSettings) -> dict[str, type[Faculty]]:
    """Return the class of each enabled faculty, and the `fallback_class` of each disabled one that has one."""
    enabled_names = settings.get_enabled_faculties()
    selected_classes = {}
    for name, faculty_class in FACULTIES.items():
        if name in enabled_names:
            selected_classes[name] = faculty_class.select_variant(getattr(settings, name))
        elif faculty_class.fallback_class is not None:
            selected_classes[name] = faculty_class.fallback_class
    return selected_classes
