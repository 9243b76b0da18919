"""Supervised training of a path integrator on random walks."""

import jax
import jax.numpy as jnp
import optax
from flax.typing import VariableDict
from jax import Array

from gemjax.modules.integrator import PathIntegrator, parse_box_size
from gemjax.runtime.types import PRNGKey, PyTree
from gemjax.runtime.xla_hints import compile_with_hints

WALK_STEP_COUNT = 6  # the length of each training walk
WALKS_PER_UPDATE = 64
MAX_MOVE_DEVIATION = 0.045  # the largest standard deviation of a move, as a fraction of the box's longer side
INITIAL_LEARNING_RATE = 1e-2
MAX_GRADIENT_NORM = 1.0
DECODER_WEIGHT_DECAY = 1e-4

type IntegratorCarry = tuple[VariableDict, optax.OptState]
"""The integrator's variables and the optimiser's state."""


def random_walks(key: PRNGKey, steps: int, count: int, size: float | tuple[float, float] = 1.0) -> Array:
    """Sample Gaussian random walks in a box with reflecting walls.

    Each walk starts at a uniformly random position and has its own random speed.

    Args:
        key: The random key.
        steps: The number of moves in each walk.
        count: The number of walks.
        size: The side of a square box, or the two sides of a rectangular one.

    Returns:
        The positions, `[1 + steps, count, 2]`.
    """
    box_size = parse_box_size(size)
    start_key, speed_key, move_key = jax.random.split(key, 3)
    speeds = jax.random.uniform(speed_key, (count, 1), maxval=MAX_MOVE_DEVIATION)
    moves = speeds * jax.random.normal(move_key, (steps, count, 2))
    # The walks are computed in the unit square, where a move along the box's shorter side is proportionally longer.
    unit_moves = moves * (box_size.max() / box_size)
    starts = jax.random.uniform(start_key, (1, count, 2))
    unbounded_positions = jnp.concatenate([starts, unit_moves]).cumsum(0)
    reflected_positions = 1 - abs(1 - unbounded_positions % 2)
    return box_size * reflected_positions


def train_integrator(
    integrator: PathIntegrator, seed: int = 0, updates: int = 8000, consistency: float = 10.0, isometry: float = 100.0
) -> PathIntegrator:
    """Train a path integrator on random walks, with Adam and a cosine learning rate schedule.

    Args:
        integrator: The unbound module.
        seed: The seed of the initial params and of the walks.
        updates: The number of gradient steps.
        consistency: The weight of the integrator's `consistency` loss. Its `place` loss has weight 1.
        isometry: The weight of its `isometry` loss.

    Returns:
        `integrator`, bound to the trained params.
    """
    loss_weights = {"place": 1.0, "consistency": consistency, "isometry": isometry}
    learning_rate = optax.cosine_decay_schedule(INITIAL_LEARNING_RATE, max(updates, 1))
    optimiser = optax.chain(optax.clip_by_global_norm(MAX_GRADIENT_NORM), optax.adam(learning_rate))

    def run_gradient_step(carry: IntegratorCarry, key: PRNGKey) -> tuple[IntegratorCarry, None]:
        variables, optimiser_state = carry
        positions = random_walks(key, WALK_STEP_COUNT, WALKS_PER_UPDATE, integrator.size)
        gradient = jax.grad(_compute_loss)(variables, integrator, positions, loss_weights)
        param_updates, optimiser_state = optimiser.update(gradient, optimiser_state)
        return (optax.apply_updates(variables, param_updates), optimiser_state), None

    @compile_with_hints
    def train_variables(keys: PRNGKey) -> VariableDict:
        example_positions = jnp.zeros((2, 1, 2))
        variables = integrator.init(keys[0], example_positions, method="losses")
        carry: IntegratorCarry = (variables, optimiser.init(variables))
        (trained_variables, _), _ = jax.lax.scan(run_gradient_step, carry, keys[1:])
        return trained_variables

    keys = jax.random.split(jax.random.key(seed), 1 + updates)
    return integrator.bind(train_variables(keys))


def _compute_loss(
    variables: VariableDict, integrator: PathIntegrator, positions: Array, loss_weights: dict[str, float]
) -> Array:
    """Return the weighted sum of the integrator's losses on `positions`, plus an L2 penalty on its decoder."""
    losses: PyTree = integrator.apply(variables, positions, method="losses")
    decoder_penalty = DECODER_WEIGHT_DECAY * (variables["params"]["decoder"]["kernel"] ** 2).sum()
    return sum(loss_weights[name] * loss for name, loss in losses.items()) + decoder_penalty
