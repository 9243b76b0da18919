"""Usage: `python run_batched_policy.py RUN OUTPUT.npz`.

Computes the policy's value, and its gradient with respect to the reward, for a large batch. For each observation dtype
it saves the results with XLA's default options, and then those with gemjax's options, which disable reduce fusions.
"""

import sys

import jax
import numpy as np

import gemjax
from gemjax.runtime.xla_hints import CPU_COMPILER_OPTIONS

BATCH_SIZE = 4096  # the smallest reduction that XLA delegates to YNNPACK


def compute_results(policy, observation_dtype):
    def compute_value(reward, key, observation):
        state = policy.reset(key)
        for _ in range(2):
            decision, state = policy.decide(state, observation, reward)
        return decision.appraisal.value

    rng = np.random.default_rng(0)
    observations = jax.tree.map(
        lambda leaf: rng.uniform(0, 2, (BATCH_SIZE, *leaf.shape)).astype(observation_dtype),
        policy.player.task.observation_types,
    )
    inputs = (np.zeros(BATCH_SIZE, np.float32), jax.random.split(jax.random.key(0), BATCH_SIZE), observations)
    lowered = jax.jit(jax.vmap(jax.value_and_grad(compute_value))).lower(*inputs)
    return np.array([lowered.compile()(*inputs), lowered.compile(CPU_COMPILER_OPTIONS)(*inputs)])


def main():
    run_directory, output_path = sys.argv[1:]
    policy = gemjax.load_run(run_directory).policy()
    np.savez(output_path, **{dtype: compute_results(policy, dtype) for dtype in ("float32", "uint8")})


if __name__ == "__main__":
    main()
