"""A recall task that asks when items were shown, and not what they were."""

from typing import override

import jax
import jax.numpy as jnp
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.settings.recall_tasks import RecencyJudgementSettings
from gemjax.tasks.base import Params
from gemjax.tasks.recall.base import RecallState, RecallTask, sample_distinct_indices, sample_distinct_pairs


class RecencyJudgement(RecallTask):
    """Each question shows two studied symbols side by side. The answer is the side of the one that came later.

    The observation is two one-hot symbols, which are equal in the study phase. `RecallState.items` has the two symbols
    of each step.
    """

    settings: RecencyJudgementSettings

    name = "RecencyJudgement-gemjax"
    action_names = ("left", "right")

    @override
    def sample_episode(self, key: PRNGKey) -> tuple[Array, Array]:
        settings = self.settings
        list_key, question_key = jax.random.split(key)
        symbols = sample_distinct_indices(list_key, settings.items, settings.symbols)
        positions = sample_distinct_pairs(question_key, settings.questions, settings.items)
        shown_symbols = jnp.concatenate([jnp.stack([symbols, symbols], -1), symbols[positions]])
        return shown_symbols, jnp.int32(positions[:, 1] > positions[:, 0])

    @override
    def render_step(self, key: PRNGKey, state: RecallState, params: Params) -> Array:
        return jax.nn.one_hot(state.items.at[state.time].get(mode="clip"), self.settings.symbols).ravel()
