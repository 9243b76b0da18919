"""The words of the sequences task, and the steps on which it scores a prediction."""

from types import SimpleNamespace

import jax
import numpy as np
import pytest

from gemjax.tasks.sequences import Sequences

EPISODE_COUNT = 8
EPISODE_STEPS = 144
WORD_LENGTH = 3


@pytest.fixture(scope="module")
def episodes():
    """Arrays `[episodes, T]` from an agent that always predicts symbol 0."""
    env = Sequences()
    params = env.default_params

    def run_step(state, key):
        observation, next_state, _, _, info = env.step_env(key, state, 0, params)
        return next_state, {
            "symbol": env.get_current_symbol(state, params),
            "next_symbol": observation["fovea"].argmax(),
            "is_correct": info["correct"],
        }

    def run_episode(key):
        _, state = env.reset_env(key, params)
        _, steps = jax.lax.scan(run_step, state, jax.random.split(key, EPISODE_STEPS))
        return steps

    keys = jax.random.split(jax.random.key(0), EPISODE_COUNT)
    return SimpleNamespace(**jax.device_get(jax.jit(jax.vmap(run_episode))(keys)))


@pytest.fixture(scope="module")
def vocabularies(episodes):
    """The distinct words `[words, WORD_LENGTH]` in each half of each episode."""
    halves = episodes.symbol.reshape(2 * EPISODE_COUNT, -1, WORD_LENGTH)
    return [np.unique(words, axis=0) for words in halves]


def test_prediction_is_correct_only_within_a_word(episodes):
    is_within_word = np.arange(EPISODE_STEPS) % WORD_LENGTH < WORD_LENGTH - 1
    np.testing.assert_array_equal(episodes.is_correct, (episodes.next_symbol == 0) & is_within_word)


def test_four_words_share_two_middle_symbols(vocabularies):
    for words in vocabularies:
        assert [len(set(symbols)) for symbols in words.T] == [4, 2, 4]


def test_each_symbol_has_one_position_in_words(vocabularies):
    for words in vocabularies:
        assert len(np.unique(words)) == 4 + 2 + 4


def test_each_half_episode_has_new_vocabulary(vocabularies):
    assert len({words.tobytes() for words in vocabularies}) == 2 * EPISODE_COUNT
