"""The standard working-memory paradigms, and the components for defining new ones.

A paradigm defines each trial as a sequence of screens. docs/reference/paradigms.md describes the built-in ones.
"""

import gymnax

from gemjax.runtime.errors import InputError
from gemjax.settings.paradigms import RING_POSITION_COUNT, ParadigmSettings, SetSettings
from gemjax.settings.tasks import TASK_SETTINGS
from gemjax.tasks.paradigms.arrays import ChangeDetection, DelayedEstimation, RetroCue
from gemjax.tasks.paradigms.bisection import Bisection
from gemjax.tasks.paradigms.components import CENTRE_PLACE, Draws, Screen, Trial, screen
from gemjax.tasks.paradigms.env import Paradigm
from gemjax.tasks.paradigms.lists import NBack, SerialRecognition

__all__ = [
    "CENTRE_PLACE",
    "RING_POSITION_COUNT",
    "Draws",
    "Paradigm",
    "ParadigmSettings",
    "Screen",
    "SetSettings",
    "Trial",
    "screen",
]

BUILT_IN_PARADIGMS = (ChangeDetection, DelayedEstimation, SerialRecognition, RetroCue, NBack, Bisection)


def register_paradigm(paradigm: type[Paradigm], settings: type[ParadigmSettings]) -> None:
    """Register a paradigm as a task, whose `task.id` is the paradigm's `name`.

    Args:
        paradigm: The subclass of `Paradigm` that defines the trials.
        settings: The subclass of `ParadigmSettings` that declares the task's settings.

    Raises:
        InputError: If a task with the same name is already registered.
    """
    if paradigm.name in gymnax.registered_envs:
        raise InputError(f"a task named {paradigm.name} is already registered. Change your paradigm's `name`.")
    TASK_SETTINGS[paradigm.name] = settings
    gymnax.register(paradigm.name, paradigm)
