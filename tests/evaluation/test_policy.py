"""`Run.policy`: a trained agent outside the trainer."""

import operator

import gymnax
import jax
import numpy as np
import pytest
from policy_loop import play_episodes
from stored_runs import load_stored_run

import gemjax

ENV_COUNT = 16
TWO_MEMBER_RUN_NAME = "9d23e11/gru"


@pytest.fixture(scope="module")
def policy():
    return load_stored_run(TWO_MEMBER_RUN_NAME).policy(member=1)


@pytest.fixture(scope="module")
def keys():
    return jax.random.split(jax.random.key(0), ENV_COUNT)


@pytest.fixture(scope="module")
def observation_batch(policy, keys):
    """The first observation of an episode for each key. Loading `policy` registers the task."""
    env, env_params = gymnax.make("DMS-gemjax")
    observations, _ = jax.vmap(env.reset, (0, None))(keys, env_params)
    return jax.device_get(observations)


def unflatten_observation(flat_observation, spec):
    if not spec.entry_sizes:
        return flat_observation
    return {name: flat_observation[spec.get_entry_slice(name)] for name, _ in spec.entry_sizes}


# None of these agents deliberates over discrete actions, so their values do not depend on the key.
@pytest.mark.long
@pytest.mark.parametrize("name", ["9d23e11/gem-box", "9d23e11/gem-map", "9d23e11/lstm"])
def test_policy_computes_same_values_as_recording(name):
    run = load_stored_run(name)
    recording = gemjax.record(run, episodes=1, greedy=True).isel(episode=0)
    step_count = int(recording.live.sum())
    assert step_count > 1

    greedy_policy = run.policy(greedy=True)
    decide = jax.jit(greedy_policy.decide)
    state = greedy_policy.reset(jax.random.key(0))
    reward = 0.0
    for step in range(step_count):
        observation = unflatten_observation(recording.observation.values[step], run.initialiser.task.spec)
        decision, state = decide(state, observation, reward)
        assert decision.appraisal.value == pytest.approx(recording.value.values[step], abs=1e-4)
        reward = float(recording.reward.values[step])


@pytest.mark.long
def test_deliberating_policy_solves_its_task_in_python_loop():
    # scripts/experiments/policy.py compares a far larger sample with the confidence interval of `gemjax.evaluate`.
    episodes = play_episodes(load_stored_run("format-1"), episode_count=60)
    assert np.mean([episode.episode_return for episode in episodes]) > 0.8


def test_policy_under_jit_and_vmap_matches_separate_calls(policy, keys, observation_batch):
    expected_actions = []
    for index, key in enumerate(keys):
        observation = jax.tree.map(operator.itemgetter(index), observation_batch)
        action, _ = policy(policy.reset(key), observation)
        expected_actions.append(action.tolist())
    assert len(set(expected_actions)) > 1

    states = jax.vmap(policy.reset)(keys)
    actions, _ = jax.jit(jax.vmap(policy))(states, observation_batch, np.zeros(ENV_COUNT))
    assert actions.tolist() == expected_actions


def test_batch_of_observations_is_rejected(policy, keys, observation_batch):
    state = policy.reset(keys[0])
    with pytest.raises(gemjax.InputError, match=r"one observation .* use jax\.vmap"):
        policy(state, observation_batch)


@pytest.mark.parametrize("member", [-1, 2])
def test_member_index_out_of_range_is_rejected(member):
    with pytest.raises(gemjax.InputError, match="member"):
        load_stored_run(TWO_MEMBER_RUN_NAME).policy(member)
