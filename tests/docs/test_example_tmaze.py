"""The example task in docs/examples/tmaze.py."""

from typing import NamedTuple

import gymnax
import jax
import pytest
from helpers import REPOSITORY_DIRECTORY

from gemjax.config.plugins import load_plugins

CORRIDOR_LENGTH = 4
FORWARD = 0
TURNS = {1: 1, -1: 3}  # the action that turns to each side

# The number of steps that are lost at the start, and the side of the final turn relative to the cue.
STRATEGIES = {"cued_arm": (0, 1), "other_arm": (0, -1), "late_start": (1, 1)}


class Step(NamedTuple):
    cue: float
    reward: float
    is_terminated: bool


def run_episode(strategy):
    load_plugins([REPOSITORY_DIRECTORY / "docs" / "examples" / "tmaze.py"])
    env, params = gymnax.make("TMaze-example", length=CORRIDOR_LENGTH)
    (_, cue), state = env.reset_env(jax.random.key(0), params)
    lost_step_count, relative_side = STRATEGIES[strategy]
    actions = [TURNS[1]] * lost_step_count + [FORWARD] * CORRIDOR_LENGTH + [TURNS[relative_side * int(cue)]]
    steps = []
    for action in actions[: CORRIDOR_LENGTH + 1]:
        (_, cue), state, reward, is_terminated, _ = env.step_env(None, state, action, params)
        steps.append(Step(float(cue), float(reward), bool(is_terminated)))
    return steps


@pytest.mark.parametrize(("strategy", "expected_return"), [("cued_arm", 1), ("other_arm", 0), ("late_start", -1)])
def test_return_rewards_cued_arm_and_penalises_lost_steps(strategy, expected_return):
    assert sum(step.reward for step in run_episode(strategy)) == expected_return


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_cue_is_hidden_after_first_step(strategy):
    assert not any(step.cue for step in run_episode(strategy))


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_episode_terminates_one_step_after_corridor_length(strategy):
    assert [step.is_terminated for step in run_episode(strategy)] == [False] * CORRIDOR_LENGTH + [True]
