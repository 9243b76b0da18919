"""Playing batches of a built-in task's episodes with scripted policies.

A policy maps a batch of observations and states, as numpy arrays, to a batch of actions. It runs outside the compiled
step, so tests with the same environment and episode count share one compilation.
"""

import functools
import itertools
from typing import NamedTuple

import jax
import numpy as np

import gemjax
from gemjax.runtime.types import PyTree
from gemjax.tasks.adapters.factory import create_task
from gemjax.tasks.adapters.schema import create_environment
from gemjax.tasks.dms import IdealPlayer


class Episodes(NamedTuple):
    """Arrays `[B, T, ...]`. `observation` and `state` precede each step, and `live_mask` is false after the end."""

    observation: PyTree
    state: PyTree
    labels: dict[str, np.ndarray]
    reward: np.ndarray
    done: np.ndarray
    live_mask: np.ndarray

    @property
    def returns(self):
        return (self.reward * self.live_mask).sum(1)

    def select_trials(self):
        """Return the labels and the reward on the last step of each trial, `[trials, ...]`, ordered by episode."""
        trial_end_mask = self.labels["trial_end"] & self.live_mask
        return {name: values[trial_end_mask] for name, values in (self.labels | {"reward": self.reward}).items()}


@functools.cache
def load_environment(preset, *overrides):
    """Return the environment and the params of a config."""
    return create_environment(gemjax.load_config(preset, overrides).task)


@functools.partial(jax.jit, static_argnums=0)
def _reset_batch(env, params, keys):
    return jax.vmap(env.reset_env, (0, None))(keys, params)


@functools.partial(jax.jit, static_argnums=0)
def _step_batch(env, params, keys, state, action):
    return jax.vmap(env.step_env, (0, 0, 0, None))(keys, state, action, params)


def _generate_keys(episode_count, seed):
    """Yield raw random keys `[B, 2]`: first for the reset, and then for each step."""
    for step_index in itertools.count():
        yield np.random.default_rng([seed, step_index]).integers(2**32, size=(episode_count, 2), dtype=np.uint32)


def reset_episodes(env, params, episode_count):
    """Return the first observations and states, `[B, ...]`."""
    return jax.device_get(_reset_batch(env, params, next(_generate_keys(episode_count, seed=0))))


def play_episodes(env, params, policy, episode_count, *, seed=0, keys=None, step_count=None):
    """Play for `step_count` steps, or by default until all episodes end, which must be within the declared length.

    `keys`, `[T + 1, B, 2]`, replaces the raw random keys that `seed` would give for the reset and the steps.
    """
    key_iterator = _generate_keys(episode_count, seed) if keys is None else iter(keys)
    observation, state = jax.device_get(_reset_batch(env, params, next(key_iterator)))
    live_mask = np.ones(episode_count, bool)
    steps = []
    for step_index in itertools.count(1):
        results = _step_batch(env, params, next(key_iterator), state, policy(observation, state))
        next_observation, next_state, reward, done, labels = jax.device_get(results)
        steps.append(Episodes(observation, state, labels, reward, done, live_mask))
        observation, state = next_observation, next_state
        live_mask = live_mask & ~done
        if step_index == step_count or not live_mask.any():
            return jax.tree.map(lambda *leaves: np.stack(leaves, 1), *steps)
        assert step_index < env.settings.get_max_episode_steps(), "An episode exceeds the task's declared length."


def create_constant_policy(action):
    return lambda observation, state: jax.tree.map(
        lambda leaf: np.full((len(state.time), *np.shape(leaf)), leaf), action
    )


def create_sequence_policy(actions):
    """Return a policy that takes `actions[t]` on step `t`. `actions` is `[T]` or `[T, B]`."""
    return lambda observation, state: np.full(len(state.time), actions[state.time[0]])


@functools.partial(jax.jit, static_argnums=0)
def _select_ideal_dms_actions(env, players, observation):
    return jax.vmap(lambda player, observation: player.select_action(env, observation))(players, observation)


def play_ideal_dms_episodes(env, params, episode_count, hidden_sense=None, keys=None):
    """Play match-to-sample with `IdealPlayer`, which observes zeros in `hidden_sense`."""
    players = jax.tree.map(
        lambda leaf: np.broadcast_to(np.asarray(leaf), (episode_count, *leaf.shape)), IdealPlayer.from_env(env)
    )

    def select_actions(observation, state):
        nonlocal players
        if hidden_sense:
            observation = observation | {hidden_sense: np.zeros_like(observation[hidden_sense])}
        players, actions = jax.device_get(_select_ideal_dms_actions(env, players, observation))
        return actions

    return play_episodes(env, params, select_actions, episode_count, keys=keys)


def play_first_episode(config):
    """Return the length of a short episode of any gymnax task, and the adapter's outcome for its last step."""
    task = create_task(config.task)
    key = jax.random.key(0)
    state, _ = task.reset_environment(key)
    step_environment = jax.jit(task.step_environment)
    for length in range(1, 10):
        state, outcome = step_environment(key, state, np.zeros(task.spec.action_size, np.float32))
        if outcome.done:
            return length, outcome
    raise AssertionError("The episode did not end within 9 steps.")
