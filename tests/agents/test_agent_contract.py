"""What every agent and faculty must do: learning reproduces acting, and only lifetime state outlasts an episode."""

import functools
from typing import NamedTuple

import jax
import numpy as np
import pytest
from helpers import EXAMPLE_PLUGINS, SMALL_OVERRIDES, TOY_TASKS_PLUGIN
from random_agents import create_random_agent

import gemjax
from gemjax.agents import AGENTS
from gemjax.agents.gem.faculties import FACULTIES
from gemjax.config.plugins import load_plugins
from gemjax.modules.recurrence import select_by_mask
from gemjax.runtime.xla_hints import compile_with_hints
from gemjax.training.agent_runner import AgentRunner, split_step_keys
from gemjax.training.normaliser import ObservationMoments
from gemjax.training.rollout import collect_rollout, compute_targets
from gemjax.training.shard import Shard

load_plugins([*EXAMPLE_PLUGINS, TOY_TASKS_PLUGIN])

ENV_COUNT = 8
STEP_COUNT = 17  # not a multiple of any episode length, so that a rollout ends in mid-episode
PIXEL_OVERRIDES = [
    "task={pixels: true, colours: 3, shapes: 3, resolution: 7}",
    "agent.vision={enabled: true, channels: 2}",
]

# Each case is a preset and its overrides. The episodes are short, so that some end within STEP_COUNT steps.
GEM_CASES = {
    "pixels": [
        "dms",
        *PIXEL_OVERRIDES,
        "task={trials: 2, feedback_steps: 1, delay_max: 2}",
        "agent.deliberation.depth=2",
        "agent.timeline.associations=true",
        "agent.primacy.units=3",
    ],
    "continuous_actions": [
        "dms",
        "task.id=Clock-toy",
        "train.normalise=true",
        "agent.episodic={enabled: true, addressing: tables}",
    ],
    "memory_faculties": [
        "dms",
        "task={delay_max: 2, target_steps: 2}",
        *(f"agent.{name}.enabled=false" for name in ("location", "content", "timeline")),
        *(f"agent.{name}={{width: 4}}" for name in FACULTIES if name in AGENTS),
        "agent.episodic={enabled: true, span: 3}",
    ],
    "space": ["foraging", "task={steps: 9, site_radius: 0.3}", "agent.space.graph.nodes=4"],
    "space_and_motivation": [
        "dms",
        "task.id=Foraging-gemjax",
        "task={steps: 9, drives: true, regrow: 1, site_radius: 0.3}",
        "agent.space={enabled: true, cells: beside}",
        "agent.motivation.enabled=true",
    ],
    "goal_gate": [
        "dms",
        "task.id=ChoiceMaze-gemjax",
        "task={steps: 9, pairings: 2}",
        "agent.motivation={enabled: true, gate.enabled: true}",
        "agent.templates={enabled: true, pool: 4}",
    ],
    "general": [
        "general",
        "task.id=Routes-gemjax",
        "agent.episodic={enabled: true, span: 5}",
        "agent.action_slots.enabled=true",
        "agent.tallies.enabled=true",
        "agent.relations={enabled: true, channels: 2}",
    ],
    "items": ["change_detection"],
}
BASELINE_CASES = {
    "gru_pixels": ["dms", "agent.kind=gru", *PIXEL_OVERRIDES],
    "lstm": ["dms", "agent.kind=lstm"],
    "mingru": ["dms", "agent.kind=mingru", "agent.layers=1"],
    "deltanet": ["dms", "agent.kind=deltanet", "agent.layers=1", "agent.heads=2"],
    "mlp": ["dms", "agent.kind=mlp"],
}
CASES = GEM_CASES | BASELINE_CASES
DELIBERATING_CASES = ["pixels", "memory_faculties", "space_and_motivation", "goal_gate", "general"]


class StepOutputs(NamedTuple):
    """An agent's outputs `[T, B, ...]`. `features` has those of GEM's hidden state, and is empty for a baseline."""

    log_prob: np.ndarray
    value: np.ndarray
    features: dict


class FacultyStates(NamedTuple):
    """States of GEM's faculties by name: new, after a rollout and a reset, and the lasting parts around that reset."""

    initial: dict
    after_reset: dict
    lasting_before_reset: dict
    lasting_after_reset: dict


class RolloutResult(NamedTuple):
    """One rollout, as the agent acted it and as `unroll` recomputes it. `faculty_states` is None for a baseline."""

    first: np.ndarray
    extras: dict
    acted: StepOutputs
    unrolled: StepOutputs
    faculty_states: FacultyStates | None


class CaseResult(NamedTuple):
    """A rollout that starts in mid-episode, and two that start new episodes from a used and from a cleared memory."""

    rollout: RolloutResult
    from_used_memory: RolloutResult
    from_cleared_memory: RolloutResult


def load_case_config(case_name):
    return gemjax.load_config(*CASES[case_name], SMALL_OVERRIDES, "train.stagger=false")


def reset_faculties(gem, memory):
    all_first = np.ones(ENV_COUNT, bool)
    after_reset = {name: faculty.reset(memory[name], all_first) for name, faculty in gem.faculties.all.items()}
    return FacultyStates(gem.initial_memory(ENV_COUNT), after_reset, gem.lasting(memory), gem.lasting(after_reset))


def unroll_segment(runner, memory, segment, keys):
    """Return the outputs of `unroll`, with the features that it computes on the way."""
    unrolled, variables = runner.agent.apply(
        {"params": runner.agent_state.params},
        memory,
        segment,
        keys,
        method="unroll",
        capture_intermediates=lambda module, method_name: method_name == "scan_sequence",
    )
    features = {}
    if runner.config.agent.kind == "gem":
        (hidden,) = variables["intermediates"]["faculties"]["scan_sequence"]
        features = hidden.features.blocks
    return StepOutputs(unrolled.policy.log_prob(segment.action), unrolled.value, features)


def act_and_unroll(runner, envs, keys):
    """Return the environments after one rollout, and a `RolloutResult`."""
    next_envs, rollout = collect_rollout(runner, envs, split_step_keys(keys, STEP_COUNT))
    segment = runner.agent_state.normaliser.normalise_segment(rollout.segment, runner.task.spec)
    unrolled = unroll_segment(runner, envs.memory, segment, keys)

    targets, _ = compute_targets(runner, rollout, Shard())
    decision = rollout.transitions.decision
    acted_features = {name: decision.activity[name] for name in unrolled.features}
    acted = StepOutputs(targets.log_prob, decision.appraisal.value, acted_features)

    is_gem = runner.config.agent.kind == "gem"
    faculty_states = runner.call_agent(reset_faculties, next_envs.memory) if is_gem else None
    return next_envs, RolloutResult(segment.percept.first, decision.extras, acted, unrolled, faculty_states)


def clear_episode_memory(config, memory):
    """Return zeros in place of `memory`, except for the parts that are documented to persist across episodes."""
    cleared = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), memory)
    faculty_names = config.agent.get_enabled_faculties()
    if "timeline" in faculty_names:
        cleared["timeline"] = cleared["timeline"].replace(associations=memory["timeline"].associations)
    if "space" in faculty_names:
        cleared["space"] = cleared["space"].replace(atlas=memory["space"].atlas)
    if "motivation" in faculty_names:
        cleared["motivation"] = memory["motivation"].replace(pursuit=cleared["motivation"].pursuit)
    return cleared


def run_case(case_name):
    config = load_case_config(case_name)
    task, agent_state = create_random_agent(config)
    if config.train.normalise:
        ones = np.ones(task.spec.observation_size, np.float32)
        moments = ObservationMoments(batch_count=np.float32(1), mean=0.5 * ones, variance=2 * ones)
        agent_state = agent_state.replace(normaliser=agent_state.normaliser.replace(moments=moments))
    keys = jax.random.split(jax.random.key(0), ENV_COUNT)

    @jax.jit
    def start_episodes(agent_state, keys):
        runner = AgentRunner.from_config(config, task, {}, agent_state)
        envs = runner.start_episodes(keys)
        return envs, runner.compute_lifetime(envs.memory, Shard())

    initial_envs, lifetime = start_episodes(agent_state, keys)
    agent_state = agent_state.replace(lifetime=lifetime)

    def run_rollout(agent_state, envs, keys):
        return act_and_unroll(AgentRunner.from_config(config, task, {}, agent_state), envs, keys)

    program = compile_with_hints(run_rollout).lower(agent_state, initial_envs, keys).compile()
    envs, _ = program(agent_state, initial_envs, keys)
    # Restarting two of the environments makes episodes end on different steps.
    envs = jax.jit(select_by_mask)(np.arange(ENV_COUNT) < 2, initial_envs, envs)
    envs, rollout = program(agent_state, envs, keys)

    cleared_memory = clear_episode_memory(config, envs.memory)
    _, from_used_memory = program(agent_state, initial_envs.replace(memory=envs.memory), keys)
    _, from_cleared_memory = program(agent_state, initial_envs.replace(memory=cleared_memory), keys)
    return jax.device_get(CaseResult(rollout, from_used_memory, from_cleared_memory))


@pytest.fixture(scope="module")
def get_result():
    """A function that returns the `CaseResult` of a case, which it computes once."""
    return functools.cache(run_case)


def assert_trees_close(actual, expected):
    jax.tree.map(functools.partial(np.testing.assert_allclose, atol=3e-5, rtol=1e-5), actual, expected)


def count_changed_leaves(tree, other_tree):
    leaf_pairs = zip(jax.tree.leaves(tree), jax.tree.leaves(other_tree), strict=True)
    return sum(not np.array_equal(leaf, other_leaf) for leaf, other_leaf in leaf_pairs)


def test_cases_include_every_faculty():
    enabled_names = {name for case in GEM_CASES for name in load_case_config(case).agent.get_enabled_faculties()}
    assert enabled_names == FACULTIES.keys()


@pytest.mark.long
@pytest.mark.parametrize("case_name", CASES)
def test_checked_rollout_starts_in_mid_episode_and_crosses_episode_boundaries(get_result, case_name):
    first = get_result(case_name).rollout.first
    assert not first[0].all()
    assert first[1:].any()


@pytest.mark.long
@pytest.mark.parametrize("case_name", CASES)
def test_unroll_reproduces_acted_policy_and_value(get_result, case_name):
    rollout = get_result(case_name).rollout
    np.testing.assert_allclose(rollout.unrolled.log_prob, rollout.acted.log_prob, atol=2e-5, equal_nan=False)
    np.testing.assert_allclose(rollout.unrolled.value, rollout.acted.value, atol=2e-5, equal_nan=False)


@pytest.mark.long
@pytest.mark.parametrize("case_name", GEM_CASES)
def test_unroll_reproduces_acted_features(get_result, case_name):
    rollout = get_result(case_name).rollout
    assert_trees_close(rollout.unrolled.features, rollout.acted.features)


@pytest.mark.long
@pytest.mark.parametrize("case_name", DELIBERATING_CASES)
def test_deliberation_biases_logits(get_result, case_name):
    logit_bias = get_result(case_name).rollout.extras["deliberation"]
    assert np.abs(logit_bias).max() > 0.1


@pytest.mark.long
@pytest.mark.parametrize("case_name", CASES)
def test_new_episode_does_not_depend_on_previous_episode_memory(get_result, case_name):
    result = get_result(case_name)
    np.testing.assert_array_equal(result.from_used_memory.acted.log_prob, result.from_cleared_memory.acted.log_prob)
    np.testing.assert_array_equal(result.from_used_memory.acted.value, result.from_cleared_memory.acted.value)


@pytest.mark.long
@pytest.mark.parametrize("case_name", GEM_CASES)
def test_reset_keeps_lasting_state(get_result, case_name):
    states = get_result(case_name).rollout.faculty_states
    assert_trees_close(states.lasting_after_reset, states.lasting_before_reset)


@pytest.mark.long
@pytest.mark.parametrize("case_name", GEM_CASES)
def test_reset_restores_all_but_lasting_state(get_result, case_name):
    states = get_result(case_name).rollout.faculty_states
    for name, lasting_state in states.lasting_before_reset.items():
        changed_leaf_count = count_changed_leaves(states.initial[name], states.after_reset[name])
        assert changed_leaf_count <= len(jax.tree.leaves(lasting_state)), name
        assert (changed_leaf_count > 0) == (lasting_state is not None), name


@pytest.mark.long
def test_timeline_associations_persist_across_episodes(get_result):
    states = get_result("pixels").rollout.faculty_states
    assert states.after_reset["timeline"].associations.weights.any()
