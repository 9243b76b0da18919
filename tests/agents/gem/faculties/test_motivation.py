"""The motivation faculty in the choice maze, with a scripted policy in place of the actor."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import build_faculty_inputs, train_quietly
from long_scans import run_optimised, scan_in_chunks

import gemjax
from gemjax.agents.gem.faculties.motivation import MotivationFaculty
from gemjax.agents.interface import Percept
from gemjax.runtime.xla_hints import compile_with_hints
from gemjax.tasks import maze
from gemjax.tasks.adapters.factory import create_task
from gemjax.training.agent_runner import split_step_keys

ENV_COUNT = 16
STEP_COUNT = 4000
EMPTY_ARM_KIND = maze.ARM_KINDS.index("empty")


def select_scripted_action(output, is_at_site):
    """Return the action that turns until the goal is in view, then walks to its site and consumes the outcome."""
    is_goal_in_view = output.intent[:, 1] > 0
    approach_action = jnp.where(is_at_site, maze.CONSUME, maze.FORWARD)
    action = jnp.where(is_goal_in_view, approach_action, maze.LEFT)
    return jnp.where(output.is_deciding, maze.NO_ACTION, action)


def run_scripted_policy(*overrides):
    """Return the faculty's activity, the task's labels, `felt` and `reward`, as arrays `[T, B]` by name."""
    config = gemjax.load_config("choice_maze", overrides)
    task = create_task(config.task)
    spec = task.spec
    faculty = MotivationFaculty(settings=config.agent.motivation, agent=config.agent, spec=spec).bind({})

    def run_step(carry, keys):
        faculty_state, env_state, percept = carry
        faculty_state, output = faculty(faculty_state, build_faculty_inputs(percept, spec), percept.first)
        is_at_site = percept.observation[:, spec.get_entry_slice("site")][:, 0] > 0
        action = jax.nn.one_hot(select_scripted_action(output, is_at_site), spec.action_size)
        env_state, outcome = jax.vmap(task.step_environment)(keys, env_state, action)
        next_percept = Percept(outcome.observation, action, outcome.reward, outcome.done)
        recorded = output.activity | outcome.labels | {"felt": output.value, "reward": outcome.reward}
        return (faculty_state, env_state, next_percept), recorded

    @compile_with_hints
    def run_steps():
        keys = jax.random.split(jax.random.key(0), ENV_COUNT)
        env_state, observation = jax.vmap(task.reset_environment)(keys)
        no_action = jnp.zeros((ENV_COUNT, spec.action_size))
        percept = Percept(observation, no_action, jnp.zeros(ENV_COUNT), jnp.ones(ENV_COUNT, bool))
        carry = (faculty.initial_state(ENV_COUNT), env_state, percept)
        _, steps = scan_in_chunks(run_step, carry, split_step_keys(keys, STEP_COUNT)[..., 0])
        return steps

    return run_optimised(run_steps)


def select_abandonments_on_arrival(steps):
    """Return, for each arrival at the end of an arm, whether the goal was abandoned before any attempt to consume."""
    arrival_mask = steps["at_end"][1:] & ~steps["at_end"][:-1]
    return steps["gave_up"][1:][arrival_mask]


def count_empty_arm_attempts(steps):
    return (steps["kind"][steps["tries"]] == EMPTY_ARM_KIND).sum()


@pytest.fixture(scope="module")
def steps():
    return run_scripted_policy()


@pytest.fixture(scope="module")
def late_steps(steps):
    return {name: values[3000:] for name, values in steps.items()}


@pytest.mark.long
def test_chosen_arm_matches_drive(late_steps):
    assert late_steps["wanted"][late_steps["tries"]].mean() > 0.9


@pytest.mark.long
def test_felt_value_equals_task_reward(steps):
    np.testing.assert_allclose(steps["felt"][1:], steps["reward"][:-1], atol=1e-6)


@pytest.mark.long
def test_goal_is_not_abandoned_on_arrival(steps):
    assert not select_abandonments_on_arrival(steps).any()


@pytest.mark.long
def test_goal_is_abandoned_after_omitted_reward(late_steps):
    omission_mask = (late_steps["tries"] & late_steps["engaged"] & (late_steps["reward"] == 0))[:-1]
    assert omission_mask.sum() > 5
    assert late_steps["gave_up"][1:][omission_mask].mean() > 0.9


@pytest.mark.long
def test_attempts_at_empty_arm_decline_with_experience(steps, late_steps):
    early_steps = {name: values[:500] for name, values in steps.items()}
    assert count_empty_arm_attempts(early_steps) > count_empty_arm_attempts(late_steps)


@pytest.mark.long
def test_predictor_without_action_or_timeline_abandons_goals_on_arrival():
    steps = run_scripted_policy("agent.motivation.predictor={action: false, timeline: false}")
    assert select_abandonments_on_arrival(steps).mean() > 0.1


@pytest.mark.parametrize(
    ("preset", "override", "message"),
    [
        pytest.param("dms", "agent.motivation.enabled=true", "senses fovea, drives", id="task_without_drives"),
        pytest.param("hunger", "agent.motivation.gate.enabled=true", "sense `choice`", id="task_without_choice"),
        pytest.param("choice_maze", "train.normalise=true", "unnormalised observations", id="normalised_observations"),
    ],
)
def test_incompatible_config_is_rejected_before_run_is_created(preset, override, message, tmp_path):
    with pytest.raises(gemjax.InputError, match=message):
        train_quietly(gemjax.load_config(preset, override), tmp_path / "run")
    assert not (tmp_path / "run").exists()
