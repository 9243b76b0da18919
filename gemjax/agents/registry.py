"""The registries through which a config selects an agent, a memory or a faculty by name.

A name can be registered once. The exceptions are the built-in memories in `REPLACEABLE_MEMORY_NAMES`, each of which one
plugin may replace.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import flax.linen as nn
from pydantic import create_model

from gemjax.agents.gem import GEM
from gemjax.agents.gem.faculties import FACULTIES
from gemjax.agents.gem.faculties.sequence import MemoryFaculty
from gemjax.agents.gem.faculty import Faculty
from gemjax.agents.interface import Agent
from gemjax.agents.recurrent import RecurrentAgent
from gemjax.memory import GRU, LRU, LSTM, S5, Attention, Cell, DeltaNet, Memory, MinGRU
from gemjax.settings.agents import AGENT_SETTINGS, EXTRA_FACULTY_SETTINGS, GEMSettings, register_memory_schemas
from gemjax.settings.base import Settings
from gemjax.settings.memories import REPLACEABLE_MEMORY_NAMES, REPLACED_MEMORY_NAMES

AGENTS: dict[str, type[Agent]] = {"gem": GEM, "mlp": RecurrentAgent}
"""The class of each `agent.kind`. `register`, `register_memory` and `register_cell` add to it."""

BUILT_IN_MEMORIES: dict[str, type[Memory]] = {
    "gru": GRU,
    "lstm": LSTM,
    "s5": S5,
    "lru": LRU,
    "attention": Attention,
    "mingru": MinGRU,
    "deltanet": DeltaNet,
}
"""The memories whose settings `gemjax.settings` already declares, so that configs load without importing jax."""


def register(kind: str, agent: type[Agent]) -> None:
    """Register an agent, which the setting `agent.kind=KIND` then selects.

    Args:
        kind: The agent's name in configs.
        agent: A subclass of `Agent`. The fields of its `schema` become the settings `agent.*`.

    Raises:
        ValueError: If `kind` is already registered.
    """
    if _is_taken(kind, AGENTS):
        raise ValueError(f"the agent kind {kind!r} is already registered")
    _add_class(AGENTS, kind, agent)
    AGENT_SETTINGS[kind] = agent.schema


def register_faculty(name: str, faculty: type[Faculty]) -> None:
    """Register a faculty of GEM, which the setting `agent.NAME.enabled=true` then enables.

    Faculties run in the order of their registration, so this one runs after all the built-in ones.

    Args:
        name: The name of the faculty's group of settings. It must be an identifier that starts with a letter.
        faculty: A subclass of `Faculty`. The fields of its `schema` become the settings `agent.NAME.*`.

    Raises:
        ValueError: If `name` is invalid or taken, or if `faculty.reads` names a faculty that is not yet registered.
    """
    _check_name(name, other_registry={})
    for dependency in faculty.reads:
        if dependency not in FACULTIES:
            raise ValueError(f"the faculty {name!r} reads {dependency!r}, which must be registered before it")
    _add_class(FACULTIES, name, faculty)
    EXTRA_FACULTY_SETTINGS[name] = faculty.schema


def register_memory(name: str, memory: type[Memory]) -> None:
    """Register a memory both as a baseline (`agent.kind=NAME`) and as a faculty of GEM (`agent.NAME.enabled=true`).

    The name `mingru` or `deltanet` replaces the built-in memory. The other built-in names are taken.

    Args:
        name: The memory's name in configs. It must be an identifier that starts with a letter.
        memory: A subclass of `Memory`. Each field whose default is a number, a boolean or a string becomes a setting.

    Raises:
        ValueError: If `name` is invalid or taken.
    """
    _check_name(name, other_registry=AGENTS)
    register_memory_schemas(name, _create_memory_schema(name, memory), memory.__module__)
    _add_memory_classes(name, memory)


def register_cell(name: str, make: Callable[[int], nn.RNNCellBase]) -> None:
    """Register a Flax RNN cell as a memory, as `register_memory` does.

    Args:
        name: The memory's name in configs. It must be an identifier that starts with a letter.
        make: A function from the width to the cell, such as `lambda width: nn.MGUCell(width)`.

    Raises:
        ValueError: If `name` is invalid or taken.
    """
    memory = type(name, (Cell,), {"make": staticmethod(make)})
    register_memory(name, memory)


def _is_taken(name: str, registry: Mapping[str, type]) -> bool:
    """Return whether `registry` has a class under `name` that a plugin may not replace."""
    return name in registry and registry[name] not in _REPLACEABLE_CLASSES


def _add_class[Class](registry: dict[str, Class], name: str, new_class: Class) -> None:
    """Append `new_class` to `registry`. A replacement is appended too, because faculties run in the dict's order."""
    if name in registry:
        del registry[name]
        REPLACED_MEMORY_NAMES.add(name)
    registry[name] = new_class


def _check_name(name: str, other_registry: Mapping[str, type]) -> None:
    """Raise ValueError unless `name` can be a new group of GEM's settings and is not taken in `other_registry`."""
    if not (name.isidentifier() and name[0].isalpha()):
        raise ValueError(
            f"{name!r} cannot name a group of settings: use a letter, then letters, digits and underscores"
        )
    is_used_by_gem = _is_taken(name, FACULTIES) or name in GEMSettings.model_fields or hasattr(GEMSettings, name)
    if _is_taken(name, other_registry) or is_used_by_gem:
        raise ValueError(f"the name {name!r} is already taken")


def _create_memory_schema(name: str, memory: type[Memory]) -> type[Settings]:
    """Return a settings class with a setting for each field of `memory` that has a scalar default."""
    definitions: dict[str, Any] = {}
    for field in dataclasses.fields(memory):
        # Every memory's schema already has `width`, and `name` belongs to Flax.
        if field.name in ("width", "name") or not isinstance(field.default, int | float | str):
            continue
        # A field such as `rate: float = 1` is a float setting, although its default is an int.
        setting_type = float if field.type in (float, "float") else type(field.default)
        definitions[field.name] = (setting_type, field.default)
    return create_model(name, __base__=Settings, **definitions)


def _add_memory_classes(name: str, memory: type[Memory]) -> None:
    """Register the baseline agent and the faculty that wrap `memory`."""
    _add_class(AGENTS, name, type(name, (RecurrentAgent,), {"memory_class": memory, "__module__": __name__}))
    _add_class(FACULTIES, name, type(name, (MemoryFaculty,), {"memory_class": memory, "__module__": __name__}))


for _name, _memory in BUILT_IN_MEMORIES.items():
    _add_memory_classes(_name, _memory)
FACULTIES["episodic"] = FACULTIES.pop("episodic")  # it reads the GRU, so it must run after the memories

_REPLACEABLE_CLASSES = {registry[name] for registry in (AGENTS, FACULTIES) for name in REPLACEABLE_MEMORY_NAMES}
