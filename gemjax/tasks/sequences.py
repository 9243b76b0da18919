"""The sequence task: predict the next symbol in a stream of three-symbol words."""

from typing import override

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment, spaces
from jax import Array

from gemjax.runtime.types import PRNGKey
from gemjax.settings.tasks import SequenceSettings
from gemjax.tasks.base import BaseEnvironment, Observation, Params, StepResult, create_dict_space

WORD_LENGTH = 3
SYMBOLS_PER_PAIR = 5  # Two first symbols, one shared middle symbol, and two last symbols.


@struct.dataclass
class SequenceState(environment.EnvState):
    """The state of a `Sequences` episode.

    Attributes:
        symbol_sort_keys: `[2, A]`. For each half of the episode, a random number for each role in a word. The rank of
            that number is the symbol that fills the role.
        word_index: The word that is being shown. Words `2 * n` and `2 * n + 1` are pair `n`.
    """

    symbol_sort_keys: Array
    word_index: Array


class Sequences(BaseEnvironment):
    """A stream of words in random order, in which the action is a prediction of the next symbol.

    The words are new in each episode, and are replaced halfway through it. They come in pairs that share their middle
    symbol, such as A-B-C and D-B-E, so the last symbol can be predicted only by remembering the first. The first symbol
    of a word is unpredictable, so it is neither rewarded nor scored.
    """

    settings: SequenceSettings

    name = "Sequences-gemjax"
    phase_names = ("first", "second")

    @override
    @property
    def num_actions(self) -> int:
        return SYMBOLS_PER_PAIR * self.settings.pairs

    @property
    def chance(self) -> float:
        """The accuracy of random guessing."""
        return 1 / self.num_actions

    @override
    def observation_space(self, params: Params = None) -> spaces.Dict:
        return create_dict_space({"fovea": self.num_actions, "periphery": WORD_LENGTH}, low=0, high=1)

    def get_current_symbol(self, state: SequenceState, params: Params) -> Array:
        """Return the index of the symbol that is shown in `state`.

        Args:
            state: The environment's state.
            params: The task's traced settings.
        """
        pair_index, index_in_pair = jnp.divmod(state.word_index, 2)
        # Within a pair, roles 0 and 1 are the first symbols, role 2 is the middle, and roles 3 and 4 are the last.
        word_roles = jnp.stack([index_in_pair, 2, 3 + index_in_pair])
        role = SYMBOLS_PER_PAIR * pair_index + word_roles[state.time % WORD_LENGTH]
        is_first_half = state.time < WORD_LENGTH * params.showings
        sort_keys = jnp.where(is_first_half, state.symbol_sort_keys[0], state.symbol_sort_keys[1])
        # Ties are broken by the role's index, so that no two roles have the same rank.
        lower_role_mask = jnp.arange(self.num_actions) < role
        return jnp.where(lower_role_mask, sort_keys <= sort_keys[role], sort_keys < sort_keys[role]).sum()

    @override
    def reset_env(self, key: PRNGKey, params: Params) -> tuple[Observation, SequenceState]:
        noise = jax.random.uniform(key, (1 + 2 * self.num_actions,))
        state = SequenceState(
            time=jnp.int32(0),
            symbol_sort_keys=noise[1:].reshape(2, -1),
            word_index=self._sample_word_index(noise[0]),
        )
        return self.observe(key, state, None, params), state

    @override
    def step_env(
        self, key: PRNGKey, state: SequenceState, action: Array, params: Params
    ) -> StepResult[Observation, SequenceState]:
        next_time = state.time + 1
        is_same_word = next_time % WORD_LENGTH > 0
        word_index = jnp.where(is_same_word, state.word_index, self._sample_word_index(jax.random.uniform(key)))
        next_state = state.replace(time=next_time, word_index=word_index)

        is_correct = is_same_word & (action == self.get_current_symbol(next_state, params))
        info = {
            "trial_end": is_same_word,
            "correct": is_correct,
            "phase": state.time // (WORD_LENGTH * params.showings),
        }
        is_done = next_time >= 2 * WORD_LENGTH * params.showings
        return self.observe(key, next_state, action, params), next_state, jnp.float32(is_correct), is_done, info

    @override
    def observe(self, key: PRNGKey, state: SequenceState, action: Array | None, params: Params) -> Observation:
        return {
            "fovea": jax.nn.one_hot(self.get_current_symbol(state, params), self.num_actions),
            "periphery": jax.nn.one_hot(state.time % WORD_LENGTH, WORD_LENGTH),
        }

    def _sample_word_index(self, noise: Array) -> Array:
        """Return a uniformly distributed word index, given `noise` that is uniform in [0, 1)."""
        return jnp.int32(noise * 2 * self.settings.pairs)
