"""The item memory of the subject-like GEM, against closed forms."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gemjax
from gemjax.agents import Inputs
from gemjax.agents.gem.faculties.items import ItemsFaculty
from gemjax.settings.task_spec import TaskSpec

PLACE_COUNT = 8
ENTRY_SIZES = (("fovea", 18), ("cue", PLACE_COUNT), ("fixation", 1), ("prompt", 1))
SPEC = TaskSpec(28, 18, 10, action_size=3, discrete=True, entry_sizes=ENTRY_SIZES)
EQUAL_ENCODING = {"spread": 0, "variability": 0, "overwriting": 0}


def build_observation(colour_angles=None, cued_place=None, has_prompt=False):
    """Return one step's observation. `colour_angles` maps the index of a place to its colour in radians."""
    fovea = np.zeros((PLACE_COUNT + 1, 2))
    for place, angle in (colour_angles or {}).items():
        fovea[place] = np.cos(angle), np.sin(angle)
    cue = np.arange(PLACE_COUNT) == cued_place
    return np.float32([*fovea.ravel(), *cue, 0, has_prompt])


BLANK = build_observation()


def compile_items(env_count=1, **setting_values):
    """Return a function from observations `[T, O]` to the faculty's last state and its outputs `[T, B, ...]`."""
    agent = gemjax.load_config("change_detection", {"agent.items": EQUAL_ENCODING | setting_values}).agent
    faculty = ItemsFaculty(width=4, name="items", settings=agent.items, agent=agent, spec=SPEC)

    def run_step(state, step_inputs):
        observation, key = step_inputs
        observation = jnp.tile(observation, (env_count, 1))
        fovea, periphery = jnp.split(observation, [SPEC.fovea_size], axis=1)
        inputs = Inputs(observation, fovea, periphery, action=None, reward=None, keys=jax.random.split(key, env_count))
        return faculty.apply({}, state, inputs, method="step")

    @jax.jit
    def run_steps(observations):
        initial_state = faculty.apply({}, env_count, method="initial_state")
        keys = jax.random.split(jax.random.key(0), len(observations))
        return jax.lax.scan(run_step, initial_state, (observations, keys))

    return lambda observations: jax.device_get(run_steps(np.stack(observations)))


@pytest.fixture(scope="module")
def get_drifted_traces():
    """A function from the set size to the traces of 3,000 environments, 5 steps after items of colour 1 were shown."""
    run_items = compile_items(env_count=3000, noise=0.1, sharing=0.5, encoding=3)

    @functools.cache
    def get_traces(set_size):
        sample = build_observation(dict.fromkeys(range(set_size), 1.0))
        state, _ = run_items([sample, *[BLANK] * 5])
        return state.traces

    return get_traces


@pytest.mark.parametrize("set_size", [1, 4])
def test_drift_is_unbiased(get_drifted_traces, set_size):
    assert get_drifted_traces(set_size).colour[:, 0].mean() == pytest.approx(1, abs=0.04)


@pytest.mark.parametrize("set_size", [1, 4])
def test_drift_variance_is_proportional_to_time_and_set_size(get_drifted_traces, set_size):
    traces = get_drifted_traces(set_size)
    colour_variance = 0.1**2 * set_size * (5 + 3)  # encoding adds the variance of 3 steps
    np.testing.assert_allclose(traces.colour[:, 0].var(), colour_variance, rtol=0.08)
    np.testing.assert_allclose(traces.place[:, 0].var(), 0.25 * colour_variance, rtol=0.08)


@pytest.fixture(scope="module")
def list_shares():
    """The resource shares `[T, traces]` for a list of three items, a blank, a cue to the second item and a blank."""
    run_items = compile_items(noise=0, uptake=0.5, refresh=9)
    item_list = [build_observation({place: place}) for place in range(3)]
    _, outputs = run_items([*item_list, BLANK, build_observation(cued_place=1), BLANK])
    return outputs["shares"][:, 0]


def test_first_and_last_list_items_have_largest_shares(list_shares):
    np.testing.assert_allclose(list_shares[3, :4], [4 / 9, 2 / 9, 1 / 3, 0], atol=1e-6)


def test_cue_moves_resource_to_cued_item(list_shares):
    assert list_shares[-1, 1] > 0.99


@pytest.fixture(scope="module")
def run_noiseless_retrieval():
    return compile_items(noise=0, retrieval_noise=0, sharing=1, bound=1.9, patience=1e6)


@pytest.mark.parametrize(("set_size", "latency"), [(1, 1), (3, 5)], ids=["one_item", "three_items"])
def test_cued_colour_is_retrieved_after_latency_that_grows_with_set_size(run_noiseless_retrieval, set_size, latency):
    sample = build_observation({place: 0.5 + place for place in range(set_size)})
    prompt = build_observation(cued_place=0, has_prompt=True)
    _, outputs = run_noiseless_retrieval([sample, BLANK, *[prompt] * 8])
    retrieved = outputs["retrieved"][2:, 0]
    assert not retrieved[:latency].any()
    np.testing.assert_allclose(retrieved[latency] / 3, [np.cos(0.5), np.sin(0.5)], atol=0.01)


def test_items_beyond_capacity_do_not_mix_with_stored_traces():
    run_items = compile_items(noise=0, traces=2)
    sample = build_observation({place: 0.1 * place for place in range(1, 6)})
    state, _ = run_items([sample, BLANK])
    np.testing.assert_allclose(state.traces.colour[0], [0.1, 0.2], atol=1e-6)
