"""Episodic memory with hand-set params: each kind of query selects the expected step, in acting and in learning."""

import jax
import numpy as np
import pytest
from general_faculties import build_first_mask, build_sequence_inputs, create_faculty

import gemjax
from gemjax.memory.episodic_buffer import PHASE_COUNT, STEP_PERIODS
from gemjax.settings.task_spec import TaskSpec

SIZE = 6
SPEC = TaskSpec(observation_size=SIZE, fovea_size=SIZE, periphery_size=SIZE, action_size=1, discrete=True)
STEP_COUNT = 40
EVENT_STEPS = [4, 11, 13, 30]
CUE_STEP = 17
FREQUENCIES = 2 * np.pi / np.array([*STEP_PERIODS, 3, 7, 13, 29])
IS_STEP_PHASE = np.arange(PHASE_COUNT) < len(STEP_PERIODS)


def create_observations():
    """Return noise of constant norm with a few events. The last step repeats `CUE_STEP`."""
    observations = np.random.default_rng(0).normal(size=(STEP_COUNT, SIZE))
    observations *= 2 / np.linalg.norm(observations, axis=1, keepdims=True)
    observations[EVENT_STEPS, 0] = 4
    observations[:, 0] *= np.isin(np.arange(STEP_COUNT), EVENT_STEPS)
    observations[-1] = observations[CUE_STEP]
    return observations


INPUTS = build_sequence_inputs(create_observations())


def create_zero_params(faculty):
    step_inputs = jax.tree.map(lambda leaf: leaf[0], INPUTS)
    shapes = jax.eval_shape(
        lambda: faculty.init(jax.random.key(0), faculty.initial_state(1), step_inputs, np.ones(1, bool))
    )
    return jax.tree.map(lambda shape: np.zeros(shape.shape, np.float32), shapes["params"])


def set_content_query(reader, is_successor):
    reader["similarity"][0, int(is_successor), 1:] = 30


def set_phase_query(reader, layer_name, cosine_weights, sine_weights, phase_mask):
    reader[layer_name]["bias"][:] = 2 * np.concatenate([cosine_weights * phase_mask, sine_weights * phase_mask])


def set_lag_query(reader, lag):
    """Score cos(w (s - (t - lag))), expanded in the cosines and sines of w s and w t."""
    cosines, sines = np.cos(FREQUENCIES * lag), np.sin(FREQUENCIES * lag)
    set_phase_query(reader, "phase_cosine", cosines, -sines, IS_STEP_PHASE)
    set_phase_query(reader, "phase_sine", sines, cosines, IS_STEP_PHASE)


def set_mirror_query(reader, step_sum):
    """Score cos(w (s + t - step_sum)), for step indices from 0."""
    cosines, sines = np.cos(FREQUENCIES * (step_sum + 2)), np.sin(FREQUENCIES * (step_sum + 2))
    set_phase_query(reader, "phase_cosine", cosines, sines, IS_STEP_PHASE)
    set_phase_query(reader, "phase_sine", sines, -cosines, IS_STEP_PHASE)


def set_order_query(reader, event_number):
    """Score the event count's match to `event_number`, and prefer a percept of high energy."""
    phases = FREQUENCIES * event_number
    set_phase_query(reader, "phase_constant", np.cos(phases), np.sin(phases), ~IS_STEP_PHASE)
    reader["salience"]["bias"][0] = 2


def set_time_cell_query(reader, peak_lag):
    """Score k log(lag) - k lag / peak_lag, which peaks at `peak_lag`."""
    reader["time_cell"]["bias"][:] = [300, -300 * 8 / peak_lag]


QUERY_CASES = {
    "content": (lambda reader: set_content_query(reader, is_successor=False), CUE_STEP, "content_query"),
    "successor": (lambda reader: set_content_query(reader, is_successor=True), CUE_STEP + 1, "content_query"),
    "lag": (lambda reader: set_lag_query(reader, 31), STEP_COUNT - 1 - 31, "lag_query"),
    "mirror": (lambda reader: set_mirror_query(reader, 45), 45 - (STEP_COUNT - 1), "lag_query"),
    "time_cell": (lambda reader: set_time_cell_query(reader, 5), STEP_COUNT - 1 - 5, "lag_query"),
    "order": (lambda reader: set_order_query(reader, 3), EVENT_STEPS[2], "order_query"),
}


def create_episodic_faculty(lesions=(), span=STEP_COUNT, heads=1):
    return create_faculty("episodic", SPEC, lesions, span=span, heads=heads)


def scan_with_activity(faculty, inputs):
    _, outputs = faculty.scan(faculty.initial_state(1), inputs, build_first_mask(STEP_COUNT, ()))
    last_output = jax.tree.map(lambda leaf: leaf[-1], outputs)
    return last_output.recalled[0], faculty.activity(last_output)


@pytest.fixture(scope="module")
def read_last_step():
    """A function from a case and lesions to what the head recalls on the last step, and to the recorded activity."""
    programs = {}

    def read_with_lesions(case_name, lesions):
        faculty = create_episodic_faculty(lesions)
        if lesions not in programs:
            programs[lesions] = jax.jit(lambda params: faculty.apply(params, INPUTS, method=scan_with_activity))
        params = create_zero_params(faculty)
        QUERY_CASES[case_name][0](params["reader"])
        return programs[lesions]({"params": params})

    return read_with_lesions


def get_attention_to_step(activity, step):
    return activity["recall_attention"][activity["recall_lag"] == STEP_COUNT - 1 - step].sum()


@pytest.mark.parametrize("case_name", QUERY_CASES)
def test_query_recalls_expected_step(read_last_step, case_name):
    _, expected_step, _ = QUERY_CASES[case_name]
    recalled, activity = read_last_step(case_name, ())
    assert get_attention_to_step(activity, expected_step) > 0.99
    np.testing.assert_allclose(recalled[:SIZE] / 2, INPUTS.observation[expected_step, 0], atol=0.03)


@pytest.mark.parametrize("case_name", QUERY_CASES)
def test_lesion_removes_its_kind_of_query(read_last_step, case_name):
    _, expected_step, lesion = QUERY_CASES[case_name]
    _, activity = read_last_step(case_name, (lesion,))
    assert get_attention_to_step(activity, expected_step) < 0.5


@pytest.mark.parametrize("span", [1, 6, 50])
def test_learning_reproduces_acting_across_evictions_skipped_writes_and_resets(span):
    faculty = create_episodic_faculty(span=span, heads=3)
    rng = np.random.default_rng(span)
    params = jax.tree.map(lambda leaf: 0.1 * rng.standard_normal(leaf.shape, np.float32), create_zero_params(faculty))
    observations = create_observations() * rng.exponential(size=(STEP_COUNT, 1))
    observations[25:29] = 0  # the new episode starts with steps that are not surprising
    sequence = (build_sequence_inputs(observations), build_first_mask(STEP_COUNT, (25,)))
    early_steps, late_steps = (jax.tree.map(lambda leaf, part=part: leaf[part], sequence) for part in np.s_[:12, 12:])

    def act_then_recompute(module):
        state, _ = module.scan(module.initial_state(1), *early_steps)
        _, outputs = module.scan(state, *late_steps)
        return outputs, module.recompute_output(state, late_steps[0], module.stored(outputs))

    acted, recomputed = jax.jit(lambda: faculty.apply({"params": params}, method=act_then_recompute))()
    assert (acted.write.slot == span).any()
    np.testing.assert_allclose(recomputed.recalled, acted.recalled, atol=1e-4)


@pytest.mark.parametrize(
    ("overrides", "expected_span"),
    [
        (["task.id=PairedAssociates-gemjax"], 10),
        (["task.id=DistantCue-gemjax"], 64),
        (["task.id=gymnasium/Blackjack-v1"], 192),
        (["task.id=DistantCue-gemjax", "agent.episodic.addressing=tables"], 512),
    ],
)
def test_default_span_follows_task(overrides, expected_span):
    config = gemjax.load_config("general", overrides)
    assert config.derived_values["agent.episodic.span"] == expected_span
