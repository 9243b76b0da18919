"""Generalised advantage estimation (GAE)."""

import jax
import jax.numpy as jnp
from jax import Array

from gemjax.runtime.xla_hints import get_unroll_factor


def compute_advantages(
    reward: Array,
    value: Array,
    next_value: Array,
    terminated: Array,
    done: Array,
    gamma: float | Array,
    gae_lambda: float | Array,
) -> Array:
    """Estimate the advantage of every step of a rollout.

    ```text
    td_error[t] = reward[t] + gamma (1 - terminated[t]) next_value[t] - value[t]
    advantage[t] = td_error[t] + gamma gae_lambda (1 - done[t]) advantage[t + 1]
    ```

    Args:
        reward: The reward of each step, `[T, B]`.
        value: The value of the state in which each step began, `[T, B]`.
        next_value: The value of the state that each step reached, before any reset, `[T, B]`.
        terminated: True where the episode ended with nothing to bootstrap from, `[T, B]`.
        done: True where the episode was terminated or truncated, `[T, B]`.
        gamma: The discount factor.
        gae_lambda: The decay of the weights of later TD errors, in addition to `gamma`.

    Returns:
        The advantages, `[T, B]`.
    """

    def accumulate_td_error(next_advantage: Array, step: tuple[Array, Array]) -> tuple[Array, Array]:
        td_error, is_done = step
        advantage = td_error + jnp.where(is_done, 0.0, gamma * gae_lambda * next_advantage)
        return advantage, advantage

    td_errors = reward + jnp.where(terminated, 0.0, gamma * next_value) - value
    _, advantages = jax.lax.scan(
        accumulate_td_error, jnp.zeros_like(td_errors[0]), (td_errors, done), reverse=True, unroll=get_unroll_factor()
    )
    return advantages
