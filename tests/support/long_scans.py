"""Running a scan of thousands of steps, which the tests' compiler flags would make very slow."""

import math

import jax

from gemjax.runtime.xla_hints import select_supported_options

MAX_CHUNK_STEPS = 100


def scan_in_chunks(run_step, carry, inputs):
    """Return the result of `jax.lax.scan`, computed with two nested scans.

    Under the tests' compiler flags, a scan's time is quadratic in its length if it stacks outputs.
    """
    step_count = len(jax.tree.leaves(inputs)[0])
    chunk_steps = math.gcd(step_count, MAX_CHUNK_STEPS)
    chunks = jax.tree.map(lambda leaf: leaf.reshape(step_count // chunk_steps, chunk_steps, *leaf.shape[1:]), inputs)
    carry, outputs = jax.lax.scan(lambda carry, chunk: jax.lax.scan(run_step, carry, chunk), carry, chunks)
    return carry, jax.tree.map(lambda leaf: leaf.reshape(step_count, *leaf.shape[2:]), outputs)


def run_optimised(jitted_function, *args):
    """Compile `jitted_function` at the optimisation level of training, and return its result as NumPy arrays."""
    options = select_supported_options({"xla_backend_optimization_level": 1})  # takes precedence over XLA_FLAGS
    program = jitted_function.lower(*args).compile(options)
    return jax.device_get(program(*args))
