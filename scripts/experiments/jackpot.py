"""A plugin that registers `Jackpot-check`: the standard task, plus one huge reward in a few environments."""

from typing import override

import gymnax
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.runtime.types import PRNGKey, PyTree
from gemjax.tasks.base import create_params_class
from gemjax.tasks.dms import DMS, DMSState

JACKPOT_PROBABILITY = 1 / 16

type JackpotState = tuple[DMSState, Array]
"""The task's state, and the number of steps until the jackpot. That number is negative if no jackpot is due."""


@struct.dataclass
class JackpotParams(create_params_class(DMS.name)):  # type: ignore[misc]
    """The task's parameters, and those of the jackpot.

    Attributes:
        max_steps_in_episode: One more than the length of the longest trial.
        jackpot: The size of the reward.
        after: The number of steps that an environment takes before the reward, counted across episodes.
    """

    max_steps_in_episode: int = 23
    jackpot: float = 1e6
    after: float = 40.0


class Jackpot(DMS):
    """Match-to-sample with a countdown to the jackpot. The end of an episode does not reset the countdown."""

    @property
    @override
    def default_params(self) -> JackpotParams:
        return JackpotParams()

    @override
    def reset(self, key: PRNGKey, params: JackpotParams) -> tuple[dict[str, Array], JackpotState]:
        observation, task_state = super().reset(key, params)
        has_jackpot = jax.random.uniform(jax.random.fold_in(key, 7)) < JACKPOT_PROBABILITY
        return observation, (task_state, jnp.where(has_jackpot, params.after, -1.0))

    @override
    def step(self, key: PRNGKey, state: JackpotState, action: Array, params: JackpotParams) -> tuple[PyTree, ...]:
        task_state, countdown = state
        observation, task_state, reward, *flags_and_info = super().step(key, task_state, action, params)
        reward = reward + (countdown == 0) * params.jackpot
        return observation, (task_state, countdown - 1), reward, *flags_and_info


gymnax.register("Jackpot-check", Jackpot)
