"""The base class and the type aliases of gemjax's built-in environments."""

import functools
from typing import Any, override

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import SettingValue
from gemjax.settings.base import INT32_MAX, TRACED, build_from_settings
from gemjax.settings.tasks import TASK_SETTINGS

MIN_UNIFORM_NOISE = 2**-23
"""The lower bound of uniform noise. At 0, its conversion to Gaussian noise by `erf_inv` would be infinite."""

Params = Any
"""A task's traced settings, as attributes. The class is generated from the task's settings at run time."""

type Observation = dict[str, Array]
"""An observation that consists of named senses."""

type Labels = dict[str, Array]
"""Named variables that a task reports for analysis. The agent does not see them."""

type StepResult[ObservationT, StateT] = tuple[ObservationT, StateT, Array, Array, Labels]
"""The result of `step_env`: the observation, the next state, the reward, whether the episode ended, and `info`."""


@functools.cache
def create_params_class(task_id: str) -> type:
    """Create the `EnvParams` subclass of a task.

    Args:
        task_id: A key of `TASK_SETTINGS`.

    Returns:
        A Flax dataclass with one field for each traced setting. Its `max_steps_in_episode` is `INT32_MAX`, because the
        built-in tasks end their own episodes and need no time limit.
    """
    default_settings = TASK_SETTINGS[task_id](id=task_id)
    traced_values = default_settings.get_traced_values()
    field_defaults = {
        name: value
        for name, value, field in default_settings.iterate_leaves()
        if name in traced_values or TRACED in field.metadata
    }
    field_defaults["max_steps_in_episode"] = INT32_MAX
    annotations = {name: type(value) for name, value in field_defaults.items()}
    namespace = field_defaults | {"__annotations__": annotations}
    return struct.dataclass(type("Params", (environment.EnvParams,), namespace))


def create_dict_space(sizes: dict[str, int], low: float = -np.inf, high: float = np.inf) -> spaces.Dict:
    """Create an observation space of named vectors.

    Args:
        sizes: The length of each vector, by name.
        low: The lower bound of every element.
        high: The upper bound of every element.

    Returns:
        A `Dict` space with one `Box` for each entry of `sizes`.
    """
    return spaces.Dict({name: spaces.Box(low, high, (size,)) for name, size in sizes.items()})


def select_state[StateT](condition: Array, true_state: StateT, false_state: StateT) -> StateT:
    """Return `true_state` if `condition` holds, and otherwise `false_state`.

    Args:
        condition: A boolean scalar, which may be traced.
        true_state: A pytree of arrays.
        false_state: A pytree with the same structure and shapes.
    """
    return jax.tree.map(functools.partial(jnp.where, condition), true_state, false_state)


class BaseEnvironment(environment.Environment):
    """A gymnax environment that is built from a task's settings. By default its actions are discrete.

    Attributes:
        name: The task's id, which is its key in `TASK_SETTINGS`. Each subclass defines it.
        bootstrap: Whether a truncated episode is bootstrapped from the critic's value.
        action_names: The name of each action, in the order of the action indices.
        settings: The validated settings, as an instance of `TASK_SETTINGS[name]`.
    """

    bootstrap = False
    action_names: tuple[str, ...] = ()

    def __init__(self, **options: SettingValue) -> None:
        """Validate the task's settings.

        Args:
            **options: The task's settings, by name. Those that are omitted take their defaults.
        """
        settings_class = TASK_SETTINGS[self.name]
        # The class depends on `name`, so each subclass declares the type of `settings`.
        self.settings: Any = settings_class(**{"id": self.name, **options})

    @override
    @property
    def default_params(self) -> Params:
        return build_from_settings(create_params_class(self.name), self.settings)

    @override
    @property
    def num_actions(self) -> int:
        return len(self.action_names)

    @override
    def action_space(self, params: Params = None) -> spaces.Discrete:
        return spaces.Discrete(self.num_actions)
