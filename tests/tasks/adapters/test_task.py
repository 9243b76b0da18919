"""The adapter for gymnax environments: its types, its episode ends and its errors."""

import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import TOY_TASKS_PLUGIN

import gemjax
from gemjax.tasks.adapters.factory import create_task
from gemjax.tasks.adapters.packing import unpack_observation
from gemjax.tasks.adapters.spaces import flatten_observation

# MNIST would need a download.
TASK_IDS = [name for name in gymnax.registered_envs if "MNIST" not in name and not name.endswith("-toy")]


def load_task_settings(task_id, *overrides):
    return gemjax.load_config("gymnax", f"task.id={task_id}", overrides, plugins=[TOY_TASKS_PLUGIN]).task


def load_task(task_id, *overrides):
    return create_task(load_task_settings(task_id, *overrides))


def play_steps(task, step_count, select_action=lambda state: 0, env_count=2):
    """Return the outcomes `[B, T]`. `select_action` maps an environment's state to an action index."""

    def run_step(state, key):
        return task.step_environment(key, state, jax.nn.one_hot(select_action(state), task.spec.action_size))

    def run_environment(key):
        state, _ = task.reset_environment(key)
        _, outcomes = jax.lax.scan(run_step, state, jax.random.split(key, step_count))
        return outcomes

    return jax.device_get(jax.jit(jax.vmap(run_environment))(jax.random.split(jax.random.key(0), env_count)))


@pytest.mark.parametrize("task_id", TASK_IDS)
def test_step_with_traced_params_has_expected_types(task_id):
    settings = load_task_settings(task_id)
    task = create_task(settings)

    def reset_and_step(key, traced_values):
        traced_task = task.replace_params(traced_values)
        state, observation = traced_task.reset_environment(key)
        _, outcome = traced_task.step_environment(key, state, jnp.zeros(task.spec.action_size))
        return observation, outcome

    first_observation, outcome = jax.eval_shape(reset_and_step, jax.random.key(0), settings.get_traced_values())
    for observation in (first_observation, outcome.observation, outcome.final_observation):
        unpacked = jax.eval_shape(lambda packed: unpack_observation(packed, task.spec), observation)
        assert (unpacked.shape, unpacked.dtype) == ((task.spec.observation_size,), jnp.float32)
    assert outcome.reward.dtype == jnp.float32
    for flag in (outcome.done, outcome.terminated, outcome.trial_end, outcome.correct):
        assert (flag.shape, flag.dtype) == ((), bool)


def test_image_is_flattened_and_discrete_entry_is_one_hot():
    outcomes = play_steps(load_task("Clock-toy"), 1)
    assert outcomes.observation[0, 0].tolist() == [1, 1, 1, 1, 0, 1, 0]


def test_fovea_and_periphery_default_to_whole_observation():
    spec = load_task("Clock-toy").spec
    assert (spec.fovea, spec.periphery) == (slice(0, 7), slice(0, 7))


def test_fovea_entry_is_separate_from_periphery():
    spec = load_task("DMS-gemjax").spec
    assert (spec.fovea, spec.periphery) == (slice(0, 16), slice(16, 41))


def test_fovea_entry_is_flattened_first():
    observation = {"drives": np.zeros(1), "fovea": np.ones(2), "periphery": np.full(1, 2)}
    assert flatten_observation(observation, None).tolist() == [1, 1, 0, 2]


@pytest.mark.parametrize(
    ("vector", "expected"),
    [pytest.param([0.0, 0.5], [0.5, -1], id="scaled"), pytest.param([7.0, -7.0], [1, -4], id="clipped")],
)
def test_continuous_action_is_mapped_to_bounds(vector, expected):
    assert load_task("Clock-toy").unflatten_action(np.float32(vector)).tolist() == expected


@pytest.mark.parametrize(
    ("task_id", "message"), [("TwoHands-toy", "Declare the range"), ("Outdated-toy", "gymnax 0.x")]
)
def test_error_states_how_to_fix_unsupported_environment(task_id, message):
    with pytest.raises(gemjax.InputError, match=message):
        load_task(task_id)


def test_long_memory_chain_is_not_truncated():
    task = load_task("MemoryChain-bsuite", "task.memory_length=1200")
    outcomes = play_steps(task, 1201, lambda state: state.context[0], env_count=4)
    assert not outcomes.done[:, :-1].any()
    assert outcomes.done[:, -1].all()
    assert outcomes.correct[:, -1].all()
    assert outcomes.correct.sum() == 4


@pytest.mark.parametrize(
    ("task_id", "time_limit", "is_terminated"), [("Steady-toy", 5, False), ("BernoulliBandit-misc", 100, True)]
)
def test_time_limit_terminates_only_task_without_bootstrap(task_id, time_limit, is_terminated):
    outcomes = play_steps(load_task(task_id), time_limit)
    assert outcomes.done[:, -1].all()
    np.testing.assert_array_equal(outcomes.terminated[:, -1], is_terminated)
