"""Play new match-to-sample trials and record every step, for experiments that inspect a trained agent."""

import operator
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.modules.distributions import Categorical, sample_uniform_noise
from gemjax.runtime.types import PRNGKey
from gemjax.runtime.xla_hints import compile_with_hints
from gemjax.tasks.dms import DMSPhase
from gemjax.training.agent_runner import AgentRunner, split_step_keys
from gemjax.training.state import AgentState, EnvBatch
from gemjax.training.trainer import Trainer

TRIAL_SEED = 2024

type Probe = Callable[[AgentRunner, EnvBatch, Array, PRNGKey], dict[str, Array]]
"""Maps the runner, the environments before a step, the action `[B, A]` and keys `[B]` to extra arrays `[B, ...]`."""

type Intervention = Callable[[AgentRunner, EnvBatch], EnvBatch]
"""Modifies the environments, or the agent's memory, before a step."""

type Trials = dict[str, np.ndarray]
"""One member's recorded arrays `[T, B, ...]`. The mask `is_live` marks each environment's first episode."""


def create_trial_recorder(
    trainer: Trainer,
    probe: Probe | None = None,
    intervention: Intervention | None = None,
    lesions: frozenset[str] = frozenset(),
    has_random_actions: bool = False,
    episode_count: int = 4000,
) -> Callable[[AgentState], list[Trials]]:
    """Create a function that records the same episodes for each member. It compiles once.

    Args:
        trainer: Provides the config and the task.
        probe: Computes extra arrays to record on each step.
        intervention: Is applied before each step.
        lesions: The parts of the agent to disable.
        has_random_actions: Whether to sample actions uniformly, instead of from the agent's policy.
        episode_count: The number of episodes, B.

    Returns:
        A function from agent states `[M, ...]` to each member's trials.
    """

    @compile_with_hints
    def play_episodes(agent_state: AgentState) -> dict[str, Array]:
        runner = AgentRunner.from_config(trainer.config, trainer.task, {}, agent_state, lesions)
        reset_keys, episode_keys = jax.random.split(jax.random.key(TRIAL_SEED), (2, episode_count))

        def run_step(envs: EnvBatch, keys: PRNGKey) -> tuple[EnvBatch, dict[str, Array]]:
            decision_keys, action_keys, env_keys = keys.T
            if intervention:
                envs = intervention(runner, envs)
            memory, decision = runner.decide_in_environments(envs, decision_keys)
            noise = sample_uniform_noise(action_keys, runner.task.spec.action_size)
            policy = Categorical(jnp.zeros_like(noise)) if has_random_actions else decision.policy
            action = policy.sample(noise)
            next_envs, outcome, _, _ = runner.step_environments(envs.replace(memory=memory), action, env_keys)
            recorded = {
                "action": action.argmax(-1),
                "fovea": envs.percept.observation[:, runner.task.spec.fovea],
                "gaze": envs.env_state.gaze,
                "sample": envs.env_state.stimuli[:, 0],
                "done": outcome.done,
                "correct": outcome.correct,
                "phase": outcome.labels["phase"],
                "side": outcome.labels["side"],
                "answered": outcome.labels["answered"],
            }
            if probe:
                recorded |= probe(runner, envs, action, decision_keys)
            return next_envs, recorded

        step_keys = split_step_keys(episode_keys, int(trainer.config.task.get_max_episode_steps()))
        _, recorded = jax.lax.scan(run_step, runner.start_episodes(reset_keys), step_keys)
        return recorded

    def record_members(agent_states: AgentState) -> list[Trials]:
        member_trials = []
        for member in range(len(agent_states.seed)):
            agent_state = jax.tree.map(operator.itemgetter(member), agent_states)
            member_trials.append(_add_history_masks(jax.device_get(play_episodes(agent_state))))
        return member_trials

    return record_members


def _add_history_masks(trials: Trials) -> Trials:
    """Return `trials` with masks `[T, B]` of the first episode, and of what the agent has looked at so far."""
    is_looking = (trials["fovea"] != 0).any(-1)
    finished_episode_count = np.cumsum(trials["done"], 0) - trials["done"]
    return trials | {
        "is_live": finished_episode_count == 0,
        "is_looking": is_looking,
        "has_seen_sample": np.cumsum(is_looking & (trials["phase"] == DMSPhase.SAMPLE), 0) > 0,
        "has_seen_target": np.cumsum(is_looking & (trials["phase"] == DMSPhase.TARGETS), 0) > 0,
    }
