"""The base class of the recall suite: a study phase, followed by one question on each step."""

from typing import override

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import PRNGKey, PyTree
from gemjax.settings.recall_tasks import RecallSettings
from gemjax.tasks.base import BaseEnvironment, Params, StepResult

NO_TARGET = -1
"""The value of `info["target"]` in the study phase."""


@struct.dataclass
class RecallState(environment.EnvState):
    """The state of an episode of a `RecallTask`.

    Attributes:
        items: The task's own description of what the episode shows.
        answers: `[questions]` The correct action for each question.
    """

    items: PyTree
    answers: Array


class RecallTask(BaseEnvironment):
    """A task in which actions never affect what is shown. Each question is a trial.

    A correct answer pays `1 / question_count`, so an episode's return is its accuracy. A subclass defines
    `num_actions`, `sample_episode` and `render_step`.
    """

    settings: RecallSettings

    phase_names = ("study", "question")

    @property
    def chance(self) -> float:
        """The accuracy of random answers."""
        return 1 / self.num_actions

    def sample_episode(self, key: PRNGKey) -> tuple[PyTree, Array]:
        """Sample the contents of an episode.

        Args:
            key: The random key.

        Returns:
            The fields `items` and `answers` of the state.
        """
        raise NotImplementedError

    def render_step(self, key: PRNGKey, state: RecallState, params: Params) -> PyTree:
        """Compute the observation of the step `state.time`.

        Args:
            key: A random key for this step alone.
            state: The episode's state.
            params: The task's traced settings.

        Returns:
            An array, or a dict of arrays. An image is uint8, and any other array is float32.
        """
        raise NotImplementedError

    def is_question(self, state: RecallState) -> Array:
        """Return whether the step `state.time` is a question.

        Args:
            state: The episode's state.
        """
        return state.time >= self.settings.study_step_count

    @override
    def observation_space(self, params: Params = None) -> spaces.Space:
        def create_box(shape: jax.ShapeDtypeStruct) -> spaces.Box:
            if shape.dtype == jnp.uint8:
                return spaces.Box(0, 255, shape.shape, jnp.uint8)
            return spaces.Box(-jnp.inf, jnp.inf, shape.shape)

        shapes, _ = jax.eval_shape(lambda: self.reset_env(jax.random.key(0), params or self.default_params))
        boxes = jax.tree.map(create_box, shapes)
        return spaces.Dict(boxes) if isinstance(boxes, dict) else boxes

    @override
    def reset_env(self, key: PRNGKey, params: Params) -> tuple[PyTree, RecallState]:
        episode_key, step_key = jax.random.split(key)
        items, answers = self.sample_episode(episode_key)
        state = RecallState(time=jnp.int32(0), items=items, answers=answers)
        return self.render_step(step_key, state, params), state

    @override
    def step_env(
        self, key: PRNGKey, state: RecallState, action: Array, params: Params
    ) -> StepResult[PyTree, RecallState]:
        question_count = self.settings.question_count
        question_index = state.time - self.settings.study_step_count
        is_question = self.is_question(state)
        target = jnp.where(is_question, state.answers[jnp.maximum(question_index, 0)], NO_TARGET)
        is_correct = action == target
        info = {"trial_end": is_question, "correct": is_correct, "phase": jnp.int32(is_question), "target": target}
        next_state = state.replace(time=state.time + 1)
        is_last_question = question_index == question_count - 1
        observation = self.render_step(key, next_state, params)
        return observation, next_state, is_correct / question_count, is_last_question, info

    @override
    def observe(self, key: PRNGKey, state: RecallState, action: Array | None, params: Params) -> PyTree:
        return self.render_step(key, state, params)


def sample_symbols(key: PRNGKey, shape: tuple[int, ...], symbol_count: int) -> Array:
    """Sample independent, uniform symbols. This takes half the random bits of `jax.random.randint`.

    Args:
        key: The random key.
        shape: The shape of the result.
        symbol_count: The number of different symbols.

    Returns:
        Integers from 0 to `symbol_count - 1`.
    """
    return jnp.int32(jax.random.uniform(key, shape) * symbol_count)


def sample_distinct_indices(key: PRNGKey, count: int, size: int) -> Array:
    """Sample indices without replacement, in random order. The cost does not depend on `size`.

    Args:
        key: The random key.
        count: The number of indices.
        size: The number of indices to choose from.

    Returns:
        `[count]` different integers from 0 to `size - 1`.
    """
    # Each draw is a rank among the indices that remain, as in a Lehmer code, which is decoded from its end.
    positions = jnp.arange(count)
    ranks = jnp.int32(jax.random.uniform(key, (count,)) * (size - positions))

    def skip_index(indices: Array, position: Array) -> tuple[Array, None]:
        return indices + ((positions > position) & (indices >= indices[position])), None

    indices, _ = jax.lax.scan(skip_index, ranks, positions, reverse=True)
    return indices


def sample_distinct_pairs(key: PRNGKey, pair_count: int, size: int) -> Array:
    """Sample independent ordered pairs of different indices.

    Args:
        key: The random key.
        pair_count: The number of pairs.
        size: The number of indices to choose from.

    Returns:
        `[pair_count, 2]` integers from 0 to `size - 1`.
    """
    return jax.vmap(lambda pair_key: sample_distinct_indices(pair_key, 2, size))(jax.random.split(key, pair_count))
