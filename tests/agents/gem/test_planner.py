"""The planner's sampling of candidates, its stopping rule and its test for a habit."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gemjax.agents.gem import planner
from gemjax.modules.distributions import MIN_UNIFORM_NOISE

ACTION_COUNT = 3
ACTION_PROBABILITIES = np.array([0.7, 0.2, 0.1])
UNIFORM_AND_CONFIDENT_LOGITS = np.array([[0.0, 0, 0], [9, 0, 0]])

accumulate_advantages = jax.jit(planner.accumulate_advantages, static_argnames="is_averaged")


@pytest.fixture(scope="module")
def candidates():
    """One-hot candidates `[N, B, A]` for 5 cycles in 20,000 environments."""
    noise = np.random.default_rng(0).uniform(MIN_UNIFORM_NOISE, 1 - MIN_UNIFORM_NOISE, (5, 20_000, ACTION_COUNT))
    return np.asarray(jax.jit(planner.sample_candidates)(np.log(ACTION_PROBABILITIES), noise))


def test_each_cycle_has_one_candidate(candidates):
    assert (candidates.sum(-1) == 1).all()


def test_every_action_is_sampled_before_any_is_repeated(candidates):
    assert (candidates[:ACTION_COUNT].sum(0) == 1).all()


@pytest.mark.parametrize("cycle_index", [0, 4], ids=["without_replacement", "with_replacement"])
def test_candidates_follow_policy(candidates, cycle_index):
    np.testing.assert_allclose(candidates[cycle_index].mean(0), ACTION_PROBABILITIES, atol=0.015)


def run_cycles_sequentially(cycles, threshold, is_averaged):
    """Return each action's trace and the number of cycles that ran, for cycles of `(action, advantage)`."""
    advantages_by_action = {}
    cycle_count = 0
    for action, advantage in cycles:
        earlier_advantages = advantages_by_action.get(action, []) if is_averaged else []
        advantages_by_action[action] = [*earlier_advantages, advantage]
        cycle_count += 1
        if threshold is not None and np.mean(advantages_by_action[action]) >= threshold:
            break
    trace = [np.mean(advantages_by_action.get(action, 0)) for action in range(ACTION_COUNT)]
    return trace, cycle_count


@given(
    cycles=st.lists(
        st.tuples(st.integers(0, ACTION_COUNT - 1), st.sampled_from([-1, -0.25, 0, 0.25, 1])), min_size=6, max_size=6
    ),
    threshold=st.sampled_from([None, 0.3]),
    is_deliberating=st.booleans(),
    is_averaged=st.booleans(),
)
def test_batched_deliberation_matches_sequential_cycles(cycles, threshold, is_deliberating, is_averaged):
    actions, advantages = np.array(cycles, np.float32).T
    candidates = np.eye(ACTION_COUNT)[actions.astype(int)]
    output = accumulate_advantages(candidates, advantages, np.array(is_deliberating), threshold, is_averaged)
    expected_trace, expected_count = run_cycles_sequentially(cycles if is_deliberating else [], threshold, is_averaged)
    np.testing.assert_allclose(output.trace, expected_trace, atol=1e-6)
    assert int(output.cycle_count) == expected_count


def test_only_confident_policy_is_habit():
    assert jax.jit(planner.is_habit)(UNIFORM_AND_CONFIDENT_LOGITS, 0.6).tolist() == [False, True]


def test_no_policy_is_habit_without_entropy_threshold():
    assert planner.is_habit(UNIFORM_AND_CONFIDENT_LOGITS, None).tolist() == [False, False]
