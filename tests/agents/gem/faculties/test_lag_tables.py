"""Episodic memory with `addressing: tables`, against a loop that follows its equation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from general_faculties import build_first_mask, build_sequence_inputs, create_faculty

from gemjax.settings.task_spec import TaskSpec

SPEC = TaskSpec(observation_size=3, fovea_size=3, periphery_size=3, action_size=2, discrete=True)
STEP_COUNT = 24
HEAD_COUNT = 2
EPISODE_STARTS = (0, 5, 6)
OBSERVATIONS = np.random.default_rng(0).normal(size=(STEP_COUNT, 3))


def get_episode_start(step):
    return max(start for start in EPISODE_STARTS if start <= step)


def compute_expected_recall(params):
    """Return `3 * sum over s of (back[t - s] + mirror[t + s]) * observation[s]` for each step t."""
    span = params["back"].shape[1]
    recalled = np.zeros((STEP_COUNT, HEAD_COUNT, SPEC.fovea_size))
    for step in range(STEP_COUNT):
        start = get_episode_start(step)
        for stored_step in range(max(start, step - span + 1), step + 1):
            lag = step - stored_step
            weights = params["back"][:, span - 1 - lag]
            mirror_index = (step - start) + (stored_step - start)
            if mirror_index < 2 * span:
                weights = weights + params["mirror"][:, mirror_index]
            recalled[step] += 3 * np.outer(weights, OBSERVATIONS[stored_step])
    return recalled.reshape(STEP_COUNT, -1)


def scan_twice_then_step(faculty):
    """Return the outputs `[T, ...]` of two calls of `scan` and one step, each from the state that the last one left."""
    sequence = (build_sequence_inputs(OBSERVATIONS), build_first_mask(STEP_COUNT, EPISODE_STARTS))

    def select_steps(index):
        return jax.tree.map(lambda leaf: leaf[index], sequence)

    def join_outputs(early, late, last):
        return jnp.concatenate([early, late, last[None]])[:, 0]

    state, early_outputs = faculty.scan(faculty.initial_state(1), *select_steps(slice(8)))
    state, late_outputs = faculty.scan(state, *select_steps(slice(8, -1)))
    _, last_output = faculty(state, *select_steps(-1))
    return jax.tree.map(join_outputs, early_outputs, late_outputs, last_output)


@pytest.fixture(scope="module", params=[3, 7, 30], ids="span={}".format)
def params(request):
    rng = np.random.default_rng(1)
    span = request.param
    return {
        "back": rng.standard_normal((HEAD_COUNT, span), np.float32),
        "mirror": rng.standard_normal((HEAD_COUNT, 2 * span), np.float32),
    }


@pytest.fixture(scope="module")
def outputs(params):
    faculty = create_faculty(
        "episodic", SPEC, addressing="tables", heads=HEAD_COUNT, channels=16, span=params["back"].shape[1]
    )
    return jax.jit(lambda: faculty.apply({"params": params}, method=scan_twice_then_step))()


def test_recalled_follows_equation(params, outputs):
    np.testing.assert_allclose(outputs["recalled"], compute_expected_recall(params), atol=1e-4)


def test_opening_is_first_observation_of_episode(outputs):
    expected = [OBSERVATIONS[get_episode_start(step)] for step in range(STEP_COUNT)]
    np.testing.assert_allclose(outputs["opening"], expected, atol=1e-6)
