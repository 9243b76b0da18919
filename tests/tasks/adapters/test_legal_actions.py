"""Agents take only legal actions in each kind of action space. `Strict` raises an exception for any other action."""

import functools

import gymnasium as gym
import jax
import numpy as np
import pytest
import toy_gymnasium  # noqa: F401 (registers the environments)
from gymnasium_runs import load_gymnasium_config
from helpers import train_quietly

import gemjax

GEM_OVERRIDES = ["agent.kind=gem", "agent.replay.enabled=true"]
OVERRIDES_BY_ACTION_SPACE = {
    "discrete": [*GEM_OVERRIDES, "agent.deliberation={cycles: 6, depth: 2}"],
    "multi_discrete": ["agent.kind=gru", "task.mask=observation"],
    "multi_binary": ["agent.kind=mlp"],
    "mixed": GEM_OVERRIDES,
}

pytestmark = [pytest.mark.long, pytest.mark.usefixtures("shared_gymnasium_programs")]


@pytest.fixture(scope="module")
def get_run(tmp_path_factory):
    """A function that returns the run for an action space, which it trains on the first call."""

    @functools.cache
    def train_run(action_space):
        overrides = OVERRIDES_BY_ACTION_SPACE[action_space]
        config = load_gymnasium_config("Strict-v0", f"task.actions={action_space}", overrides)
        return train_quietly(config, tmp_path_factory.mktemp(action_space))

    return train_run


@pytest.mark.parametrize("action_space", OVERRIDES_BY_ACTION_SPACE)
def test_training_finishes_with_finite_entropy(get_run, action_space):
    run = get_run(action_space)
    assert run.info["status"] == "finished"
    assert np.isfinite([line["entropy"] for line in run.metrics]).all()


@pytest.mark.parametrize("action_space", OVERRIDES_BY_ACTION_SPACE)
def test_greedy_evaluation_takes_legal_actions(get_run, action_space):
    assert gemjax.evaluate(get_run(action_space), episodes=30, greedy=True)["return"]["mean"] > 0


@pytest.mark.parametrize("action_space", OVERRIDES_BY_ACTION_SPACE)
def test_policy_returns_legal_actions_in_environment_format(get_run, action_space):
    run = get_run(action_space)
    env = gym.make("Strict-v0", **run.config.task.get_arguments())
    policy = run.policy()
    observation, info = env.reset(seed=0)
    state = policy.reset(jax.random.key(0))
    for _ in range(10):
        action, state = policy(state, observation, 0.0, info.get("action_mask"))
        action = jax.device_get(action)
        assert env.action_space.contains(action)
        observation, *_, info = env.step(action)


def test_deliberation_evaluates_only_legal_actions(get_run):
    run = get_run("discrete")
    recording = gemjax.record(run, episodes=20, steps=5)
    mask_slice = run.initialiser.task.spec.get_entry_slice("action_mask")
    illegal_mask = recording.observation.values[..., mask_slice] == 0
    assert illegal_mask.any()
    assert not recording.trace.values[illegal_mask].any()
    assert recording.trace.values[~illegal_mask].any()
