"""Usage: `python measure_device_memory.py DIRECTORY`, with 8 devices.

Starts and resumes two runs in DIRECTORY: one that splits its members over the devices, and one that splits its
environments. For each stage it prints, as JSON, the peak memory of any device as a multiple of an eighth of the state.
"""

import collections
import contextlib
import gc
import json
import sys
from pathlib import Path
from unittest import mock

import jax
from program_cache import share_programs

import gemjax
from gemjax.runs.checkpoints import CheckpointStore
from gemjax.training.initialisation import Initialiser
from gemjax.training.trainer import Trainer

DEVICE_COUNT = 8
# The smallest GEM that has a replay buffer, which is most of the state.
OVERRIDES = [
    "agent.width=8",
    "train.epochs=1",
    *(f"agent.{name}.enabled=false" for name in ("location", "content", "timeline", "deliberation")),
]
MONITORED_METHODS = [
    (Initialiser, "create_members"),
    (Trainer, "distribute_members"),
    (Trainer, "run_updates"),
    (CheckpointStore, "save_checkpoint"),
]


def count_live_bytes():
    """Return the size of the live arrays on the device that has the most."""
    buffer_sizes = collections.defaultdict(dict)
    for array in jax.live_arrays():
        for shard in array.addressable_shards:
            with contextlib.suppress(jax.errors.JaxRuntimeError):  # raised for a donated buffer
                buffer_sizes[shard.device][shard.data.unsafe_buffer_pointer()] = shard.data.nbytes
    return max((sum(sizes.values()) for sizes in buffer_sizes.values()), default=0)


def measure_peak_bytes(config, update_count, run_directory):
    """Train to `update_count`, and return the largest `count_live_bytes` after a call of a monitored method."""
    samples = []

    def monitor_method(method):
        def call_and_measure(*args, **options):
            result = method(*args, **options)
            samples.append(count_live_bytes())
            return result

        return call_and_measure

    config = config.with_values({"train.steps": update_count * config.train.steps_per_update})
    with contextlib.ExitStack() as patches:
        for owner, name in MONITORED_METHODS:
            patches.enter_context(mock.patch.object(owner, name, monitor_method(getattr(owner, name))))
        gemjax.train(config, run_directory, progress=False)
    return max(samples)


def measure_peak_ratios(seed_count, run_directory):
    gc.collect()  # frees the arrays of an earlier run
    config = gemjax.load_config("dms", OVERRIDES, f"seeds={seed_count}")
    trainer = Trainer(config)
    template = trainer.initialiser.state_template
    assert trainer.mesh.size == DEVICE_COUNT
    assert template.replay_buffer is not None
    shard_bytes = sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(template)) / DEVICE_COUNT

    analysis = trainer.initialiser.compiled_program.memory_analysis()
    initialisation_bytes = analysis.output_size_in_bytes + analysis.temp_size_in_bytes
    start_bytes = max(initialisation_bytes, measure_peak_bytes(config, 1, run_directory))
    resume_bytes = measure_peak_bytes(config, 2, run_directory)
    return {"start": start_bytes / shard_bytes, "resume": resume_bytes / shard_bytes}


def main():
    directory = Path(sys.argv[1])
    with share_programs():
        ratios = {
            "members": measure_peak_ratios(DEVICE_COUNT, directory / "members"),
            "envs": measure_peak_ratios(1, directory / "envs"),
        }
    print(json.dumps(ratios))


if __name__ == "__main__":
    main()
