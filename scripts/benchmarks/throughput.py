"""Measure the compiled training step alone, in its first updates: steps/s, and FLOP in matrix products."""

import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import cast

import jax
import jax.numpy as jnp
from jax.core import ShapedArray
from jax.extend.core import Jaxpr, jaxprs_in_params
from jax.interpreters.partial_eval import dce_jaxpr

from gemjax.runtime.backend import is_cpu_backend
from gemjax.runtime.types import PyTree
from gemjax.settings.run import Config
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.initialisation import Initialiser, broadcast_traced_settings
from gemjax.training.shard import Shard
from gemjax.training.state import TrainState
from gemjax.training.trainer import Trainer
from gemjax.training.update import update_member

MIN_TIMED_STEPS = 32_768
MIN_ACCELERATOR_UPDATES = 4
ROUND_COUNT = 3


def measure_matmul_flop_rate(size: int = 3072) -> float:
    """Return the FLOP/s of a large matrix product, as a reference for the machine's peak.

    Args:
        size: The number of rows and columns of each matrix.
    """
    matrix = jnp.ones((size, size))
    multiply = jax.jit(jnp.matmul)
    durations = [_time_call(lambda: multiply(matrix, matrix)) for _ in range(4)]
    return 2 * size**3 / min(durations)


def create_step_timer(config: Config) -> Callable[[], float]:
    """Compile a config's training step, and return a function that times it.

    Each timing starts from new members. GEM has no habit yet, so it deliberates on every step and is at its slowest.

    Args:
        config: The config to time.

    Returns:
        A function that returns the steps/s over all members.
    """
    trainer = Trainer(config)
    traced_settings = broadcast_traced_settings(config)
    steps_per_update = config.seeds * config.train.steps_per_update
    min_update_count = 1 if is_cpu_backend() else MIN_ACCELERATOR_UPDATES
    update_count = max(math.ceil(MIN_TIMED_STEPS / steps_per_update), min_update_count)
    # Reading these cached properties compiles both programs.
    _ = trainer.initialiser.compiled_program, trainer.compiled_program

    def measure_rate() -> float:
        members = trainer.initialiser.create_members()
        if trainer.task.IS_HOSTED:
            members = trainer.distribute_members(members)
        # A call with zero updates keeps any first-call costs out of the timing.
        members = jax.block_until_ready(trainer.run_updates(members, traced_settings, 0))
        seconds = _time_call(lambda: trainer.run_updates(members, traced_settings, update_count))
        return update_count * steps_per_update / seconds

    return measure_rate


def measure_step_rate(config: Config) -> float:
    """Return the median steps/s of `ROUND_COUNT` timings.

    Args:
        config: The config to time.
    """
    measure_rate = create_step_timer(config)
    return statistics.median(measure_rate() for _ in range(ROUND_COUNT))


def count_flops_per_step(config: Config) -> float:
    """Return the FLOP in the matrix products of one update, divided by the steps of an update.

    Args:
        config: The config to analyse.
    """
    if hasattr(config.agent, "deliberation"):
        # Without the habit threshold, GEM does the same work as in its first updates, in loops of known length.
        config = config.with_values({"agent.deliberation.habit": None})
    initialiser = Initialiser(config)

    def run_update(member: TrainState) -> TrainState:
        runner = AgentRunner.from_config(config, initialiser.task, {}, member.agent_state)
        return update_member(runner, member, Shard())

    member_template = jax.tree.map(
        lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), initialiser.state_template
    )
    program = jax.make_jaxpr(run_update)(member_template)
    pruned_program, _ = dce_jaxpr(program.jaxpr, [True] * len(program.out_avals))
    return _count_flops(pruned_program) / config.train.steps_per_update


def count_cached_training_programs(cache_directory: Path) -> int:
    """Return the number of compiled training steps in a compilation cache.

    Args:
        cache_directory: The directory of jax's compilation cache, whose files are named after the compiled functions.
    """
    return len(list(cache_directory.glob(f"jit_{Trainer._train_members.__name__}-*-cache")))


def _time_call(function: Callable[[], PyTree]) -> float:
    start_time = time.monotonic()
    jax.block_until_ready(function())
    return time.monotonic() - start_time


def _count_flops(program: Jaxpr) -> float:
    total = 0.0
    for equation in program.eqns:
        if equation.primitive.name == "dot_general":
            (contracted_axes, _), _ = equation.params["dimension_numbers"]
            left_operand = cast(ShapedArray, equation.invars[0].aval)
            product = cast(ShapedArray, equation.outvars[0].aval)
            total += 2 * product.size * math.prod(left_operand.shape[axis] for axis in contracted_axes)
        repeat_count = equation.params.get("length", 1)  # the length of a scan
        total += repeat_count * sum(_count_flops(body) for body in jaxprs_in_params(equation.params))
    return total
