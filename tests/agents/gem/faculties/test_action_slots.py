"""The features of each action's slot, and the links between actions."""

import jax
import numpy as np
import pytest
from general_faculties import build_sequence_inputs, create_faculty, scan_faculty

from gemjax.modules.layers import Features
from gemjax.settings.task_spec import TaskSpec

FEATURE_NAMES = ("is_untried", "uncertainty", "reward", "is_last", "outcome_similarity", "square_similarity")
GRID_SPEC = TaskSpec(2, 2, 2, action_size=12, discrete=True, choice_counts=(3, 4))


def run_actions(spec, observations, action_indices, rewards=None):
    """Return the faculty's initial params, and its output after the last action."""
    faculty = create_faculty("action_slots", spec)
    params = faculty.init(jax.random.key(0), 1, method="initial_state")["params"]
    inputs = build_sequence_inputs(observations, np.eye(spec.action_size)[action_indices], rewards)
    outputs = scan_faculty(faculty, params, inputs)
    return params, jax.tree.map(lambda leaf: leaf[-1], outputs)


@pytest.fixture(scope="module")
def features():
    """The features of four actions, which were taken twice, once, once and never."""
    spec = TaskSpec(2, 2, 2, action_size=4, discrete=True)
    rewards = np.array([0.02, -0.01, 0.02, 0.01])
    _, output = run_actions(spec, np.eye(2)[[1, 0, 1, 1]], [0, 0, 1, 2], rewards)
    return dict(zip(FEATURE_NAMES[:5], output.action_features, strict=True))


def test_slot_flags_untried_action(features):
    assert features["is_untried"].tolist() == [0, 0, 0, 1]


def test_slot_flags_last_action(features):
    assert features["is_last"].tolist() == [0, 0, 1, 0]


def test_slot_compares_mean_outcome_with_latest_outcome(features):
    assert features["outcome_similarity"].tolist() == [0.5, 1, 1, 0]


def test_uncertainty_falls_with_try_count(features):
    try_counts = np.array([2, 1, 1, 0])
    np.testing.assert_allclose(features["uncertainty"], (try_counts + 1) ** -0.5, rtol=1e-6)


def test_reward_estimate_is_relative_to_largest_reward(features):
    np.testing.assert_allclose(features["reward"], [0.5 / 4, 1 / 3, 0.5 / 3, 0], rtol=1e-6)


def test_board_slot_takes_outcome_from_its_own_square():
    spec = TaskSpec(12, 12, 12, action_size=4, discrete=True, symbol_counts=(3, 3, 3, 3))
    symbols = [[0, 2, 2, 2], [2, 1, 2, 2], [2, 1, 0, 2]]  # 2 is a card that is face down
    _, output = run_actions(spec, np.eye(3)[symbols].reshape(3, -1), [0, 1, 2])
    features = dict(zip(FEATURE_NAMES, output.action_features, strict=True))
    assert features["outcome_similarity"].tolist() == [1, 0, 1, 0]
    assert features["square_similarity"].tolist() == [0, 1, 1, 0]


@pytest.fixture(scope="module")
def grid_params_and_output():
    """On a grid of 3 x 4 actions, the outcome was 1 at (1, 1), (1, 2) and (0, 3), and 0 at (2, 0)."""
    return run_actions(GRID_SPEC, np.eye(2)[[1, 1, 1, 0]], [5, 6, 3, 8])


def compute_link_logits(params, output, lesions=()):
    """Return the logits `[3, 4]` from one link, which leads from outcome 1 to the next column of the same row."""
    links = np.zeros((2, 5, 7), np.float32)  # by outcome, row offset + 2 and column offset + 3
    links[1, 2, 4] = 1
    context_params = {"kernel": {"constant": np.zeros((1, 5), np.float32)}}
    params = params | {"links": links.reshape(2, -1), "context": context_params}
    faculty = create_faculty("action_slots", GRID_SPEC, lesions)
    logits = faculty.apply({"params": params}, output, Features({"constant": np.ones(1)}), np.zeros(12), method="bias")
    return np.reshape(logits, (3, 4))


def test_link_biases_untried_action_at_its_offset_without_wrapping(grid_params_and_output):
    logits = compute_link_logits(*grid_params_and_output)
    assert np.argwhere(logits).tolist() == [[1, 3]]


@pytest.mark.parametrize("lesion", ["links", "action_slots"])
def test_lesion_removes_link_bias(grid_params_and_output, lesion):
    logits = compute_link_logits(*grid_params_and_output, lesions=[lesion])
    assert not logits.any()
