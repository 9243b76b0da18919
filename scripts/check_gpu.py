"""Check and time gemjax on a GPU, in under 10 minutes. With `--rehearse`, run smaller checks on any machine."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

# `python scripts/check_gpu.py` puts scripts/ on the import path, but the imports below need the repository's root.
sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree

import gemjax
from gemjax.runtime.resources import count_usable_cores
from gemjax.runtime.xla_hints import compile_with_hints
from gemjax.settings.run import Config
from gemjax.training import ppo
from gemjax.training.agent_runner import AgentRunner, split_step_keys
from gemjax.training.initialisation import Initialiser
from gemjax.training.rollout import collect_rollout, compute_targets
from gemjax.training.shard import Shard
from gemjax.training.state import AgentState, TrainState
from scripts.benchmarks.command_timing import GEMJAX_COMMAND, Argument, time_command, time_training
from scripts.benchmarks.throughput import create_step_timer
from scripts.harness import Checks

MAX_SECONDS = 600
LEARNING_CHECK_SECONDS = 120  # reserved for the last check
GRADIENT_TOLERANCES = {"highest": 1e-5, "default": 1e-3}
"""The maximum relative error of a gradient at each matmul precision. On a GPU, the default precision is TF32."""
TIMED_PRESETS = (
    "dms_gru",
    "dms",
    "dms_pixels",
    "wbai",
    "foraging",
    "choice_maze",
    "sequences",
    "memory_chain",
    "change_detection",
)
TIMED_SEED_COUNTS = (1, 32, 1000)
MEMORAX_SCHEDULE = {"train": {"num_envs": 128, "rollout": 32, "epochs": 2, "minibatches": 4}}
REHEARSAL_OVERRIDES = ("seeds=2", "devices=1", "train.num_envs=16", "train.steps=2048", "train.log_every=512")
REHEARSAL_CASES = (("dms_gru", 1), ("dms_gru", 2))

type StepTimers = Mapping[tuple[str, int], Future[Callable[[], float]]]
"""For each preset and number of seeds, the pending result of `create_step_timer`."""


def create_gradient_comparison(config: Config) -> Callable[[], float]:
    """Create a function that compares gemjax's gradient on the default device with plain jax's on a CPU.

    Both gradients use the same rollout, so no sampled action can differ.

    Args:
        config: The config whose first gradient is compared.

    Returns:
        A function that returns the norm of the difference, relative to the norm of the CPU's gradient. It uses the
        matmul precision that is in effect when it is called.
    """
    initialiser = Initialiser(config)
    first_member = jax.tree.map(lambda leaf: leaf[0], jax.device_get(initialiser.create_members()))

    def collect_batch(member: TrainState) -> ppo.Minibatch:
        runner = AgentRunner.from_config(config, initialiser.task, {}, member.agent_state)
        keys = jax.random.split(jax.random.key(0), config.train.num_envs)
        _, rollout = collect_rollout(runner, member.envs, split_step_keys(keys, config.train.rollout))
        segment = member.agent_state.normaliser.normalise_segment(rollout.segment, runner.task.spec)
        targets = compute_targets(runner, rollout, Shard())[0]
        # The batch holds raw key data, so that it can be copied to the host as NumPy arrays.
        return ppo.Minibatch(member.envs.memory, segment, targets, jax.random.key_data(keys), jnp.bool(True))

    def compute_gradient(agent_state: AgentState, batch: ppo.Minibatch) -> Array:
        runner = AgentRunner.from_config(config, initialiser.task, {}, agent_state)
        batch = batch.replace(keys=jax.random.wrap_key_data(batch.keys))
        gradient, _, _ = ppo.compute_gradient(agent_state.params, runner, batch)
        flat_gradient, _ = ravel_pytree(gradient)
        return flat_gradient

    inputs = (first_member.agent_state, jax.device_get(compile_with_hints(collect_batch)(first_member)))
    cpu_inputs = jax.device_put(inputs, jax.devices("cpu")[0])
    expected = np.asarray(jax.jit(compute_gradient)(*cpu_inputs))

    def compute_relative_error() -> float:
        actual = np.asarray(compile_with_hints(compute_gradient)(*inputs))
        return float(np.linalg.norm(actual - expected) / np.linalg.norm(expected))

    return compute_relative_error


def _check_gradient(checks: Checks) -> None:
    compute_relative_error = create_gradient_comparison(gemjax.load_config("dms"))
    for precision, tolerance in GRADIENT_TOLERANCES.items():
        with jax.default_matmul_precision(precision):
            error = compute_relative_error()
        checks.check_bound(
            f"error of a gradient at {precision} precision relative to a CPU's, <= {tolerance:g}",
            f"{error:.1e}",
            error <= tolerance,
        )


def _check_determinism(
    checks: Checks, work_directory: Path, pool: ThreadPoolExecutor, overrides: Sequence[str]
) -> None:
    """Check that a repeated run and a resumed run give bit-identical params."""
    steps_per_update = gemjax.load_config("dms", overrides).train.steps_per_update

    def train_params(name: str, *update_counts: int) -> np.ndarray:
        # Each run has its own compilation cache, so XLA selects its kernels independently.
        cache_directory = work_directory / f"{name}-cache"
        for update_count in update_counts:
            steps_override = f"train.steps={update_count * steps_per_update}"
            time_training(cache_directory, work_directory / name, "dms", "seeds=2", *overrides, steps_override)
        flat_params, _ = ravel_pytree(gemjax.load_run(work_directory / name).agent_states().params)
        return np.asarray(flat_params)

    pending_params = {
        "a repeated run": pool.submit(train_params, "repeated", 8),
        "a resumed run": pool.submit(train_params, "resumed", 4, 8),
    }
    expected = train_params("reference", 8)
    for label, future in pending_params.items():
        difference = np.abs(expected - future.result()).max()
        checks.check_bound(f"largest difference in the params of {label}, 0", f"{difference:g}", difference == 0)


def _check_step_rates(checks: Checks, step_timers: StepTimers, deadline: float) -> None:
    for (preset, seed_count), future in step_timers.items():
        label = f"{preset} with seeds={seed_count}, on memorax's schedule"
        if time.monotonic() > deadline:
            checks.check_bound(label, "not timed before the deadline", is_met=False)
            continue
        try:
            measure_rate = future.result()
            rate = max(measure_rate(), measure_rate())
        except jax.errors.JaxRuntimeError as error:
            # A config that does not fit in the device's memory is not a failure.
            is_out_of_memory = "RESOURCE_EXHAUSTED" in str(error)
            checks.check_bound(label, str(error).splitlines()[0][:200], is_met=is_out_of_memory)
        else:
            checks.print_note(label, f"{rate:,.0f} steps/s over all members")


def _check_learning(checks: Checks, work_directory: Path, overrides: Sequence[str]) -> None:
    cache_directory = work_directory / "reference-cache"
    run_directory = work_directory / "many_seeds"
    timing = time_training(cache_directory, run_directory, "dms", "seeds=1000", "train.steps=163840", *overrides)
    checks.print_note(
        "dms", f"{timing.seconds:.0f} s from launch to exit; {timing.steps_per_second:,.0f} steps/s in training"
    )
    if not overrides:  # a rehearsal is too short to learn
        learned_count = len({line["member"] for line in timing.log_lines if line["accuracy"] >= 0.95})
        checks.check_bound("seeds of 1,000 that reach 95%, >= 950", str(learned_count), learned_count >= 950)

    def evaluate_accuracy(environment: Mapping[str, str]) -> float:
        command: list[Argument] = [*GEMJAX_COMMAND, "eval", run_directory, "--member", 0, "--json"]
        output = time_command(cache_directory, command, environment=environment).output
        return json.loads(output)["accuracy"]["mean"]

    device_accuracy = evaluate_accuracy({})
    cpu_accuracy = evaluate_accuracy({"JAX_PLATFORMS": "cpu"})
    checks.check_bound(
        "accuracy of member 0 on this device and on a CPU, within 0.02",
        f"{device_accuracy:.3f} and {cpu_accuracy:.3f}",
        abs(device_accuracy - cpu_accuracy) <= 0.02,
    )


def _list_timed_cases(is_rehearsal: bool) -> Sequence[tuple[str, int]]:
    if is_rehearsal:
        return REHEARSAL_CASES
    return [(preset, seed_count) for preset in TIMED_PRESETS for seed_count in TIMED_SEED_COUNTS]


def main() -> None:
    """Run the checks. They print their figures, and record none."""
    start_time = time.monotonic()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="run smaller checks, with or without a GPU")
    args = parser.parse_args()
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # this process shares the GPU with its subprocesses
    if not args.rehearse and jax.default_backend() != "gpu":
        sys.exit("jax found no GPU. Install gemjax[cuda], or use --rehearse.")

    checks = Checks()
    checks.print_note("device", f"{jax.devices()[0].device_kind}, jax {jax.__version__}")
    overrides = REHEARSAL_OVERRIDES if args.rehearse else ()
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        # All programs compile concurrently. They are timed one at a time after the pool has finished.
        with ThreadPoolExecutor(count_usable_cores() + 2) as pool:
            determinism_check = pool.submit(_check_determinism, checks, work_directory, pool, overrides)
            configs = {
                (preset, seed_count): gemjax.load_config(preset, MEMORAX_SCHEDULE, {"seeds": seed_count, "devices": 1})
                for preset, seed_count in _list_timed_cases(args.rehearse)
            }
            step_timers = {case: pool.submit(create_step_timer, config) for case, config in configs.items()}
            _check_gradient(checks)
            determinism_check.result()
        _check_step_rates(checks, step_timers, deadline=start_time + MAX_SECONDS - LEARNING_CHECK_SECONDS)
        _check_learning(checks, work_directory, overrides)

    seconds = time.monotonic() - start_time
    checks.check_bound(f"seconds for the whole script, < {MAX_SECONDS}", f"{seconds:.0f}", seconds < MAX_SECONDS)
    checks.exit_with_status()


if __name__ == "__main__":
    main()
