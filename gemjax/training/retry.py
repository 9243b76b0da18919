"""Preparing members that diverged to train again from their last valid state."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.modules.recurrence import select_by_mask
from gemjax.runtime.backend import force_single_precision
from gemjax.runtime.types import PyTree
from gemjax.tasks.adapters.task import Task
from gemjax.training.state import AgentState, RandomStream, TrainState, derive_indexed_keys


@force_single_precision
def clear_faults(members: TrainState, task: Task) -> TrainState:
    """Clear the fault of every member that diverged.

    Repeating an update exactly would repeat its fault. So each faulted member gets new random streams, through
    `retry_count`, and new episodes, since the cause may already be in an environment's state.

    Args:
        members: The members of a checkpoint, `[M, ...]`.
        task: Their task.

    Returns:
        `members`, with `fault` zero for all of them.
    """
    is_faulted = np.asarray(members.fault) > 0
    retry_counts = np.asarray(members.retry_count) + is_faulted
    members = members.replace(fault=np.zeros(is_faulted.shape, np.int32), retry_count=retry_counts)
    if task.IS_HOSTED:
        # Hosted environments ran on past the fault, and `Trainer.distribute_members` restarts their episodes.
        return members
    envs = jax.tree.map(np.asarray, members.envs)
    env_count = envs.is_complete_episode.shape[1]

    def reset_environments(agent_state: AgentState, retry_count: Array) -> tuple[PyTree, Array]:
        key = agent_state.derive_key(RandomStream.RESET, retry_count)
        return task.reset_batch(derive_indexed_keys(key, jnp.arange(env_count)))

    agent_states = jax.tree.map(np.asarray, members.agent_state)
    new_env_state, new_observation = jax.jit(jax.vmap(reset_environments))(agent_states, retry_counts)
    reset_mask = jnp.broadcast_to(is_faulted[:, None], envs.is_complete_episode.shape)
    env_state, observation = select_by_mask(
        reset_mask, (new_env_state, new_observation), (envs.env_state, envs.percept.observation)
    )
    envs = envs.restart_episodes(reset_mask, observation).replace(env_state=env_state)
    return members.replace(envs=jax.device_get(envs))
