"""A copy of the training state on the host, which is saved if an environment on the host fails or hangs.

A chunk donates its input arrays and advances the environments in place, so a failed chunk leaves no usable state.
"""

import logging
import time

import jax
import numpy as np

from gemjax.runs.active_run import ActiveRun
from gemjax.runs.batch import RunBatch
from gemjax.training.state import TrainState

logger = logging.getLogger("gemjax")

MAX_OVERHEAD_FRACTION = 0.02
"""The limit on the fraction of the training time that is spent on copying the state."""


class StateSnapshot:
    """The training state at the end of a recent chunk. It stays empty for a task that runs on the devices."""

    def __init__(self, batch: RunBatch) -> None:
        """Create an empty snapshot.

        Args:
            batch: The runs that are being trained.
        """
        self._batch = batch
        self._copies: dict[ActiveRun, tuple[int, TrainState]] = {}  # each run's update count and state
        self._next_copy_time = 0.0

    def copy_state(self, runs: list[ActiveRun], state: TrainState) -> None:
        """Replace the snapshot, unless copying again so soon would exceed `MAX_OVERHEAD_FRACTION`.

        Args:
            runs: The runs that are still training.
            state: The state `[M, ...]` of the whole batch.
        """
        task = self._batch.trainer.task
        start_time = time.monotonic()
        if not task.IS_HOSTED or start_time < self._next_copy_time:
            return
        state = state.replace_env_state(task.serialise_states(state.envs.env_state))
        host_state = jax.tree.map(np.array, state)
        self._copies = {
            run: (run.completed_updates, run_state) for run, run_state in self._batch.split_arrays(runs, host_state)
        }
        copy_seconds = time.monotonic() - start_time
        self._next_copy_time = start_time + copy_seconds / MAX_OVERHEAD_FRACTION

    def save_checkpoints(self) -> None:
        """Save a temporary checkpoint for each run whose copy is newer than its last checkpoint."""
        for run, (update_count, state) in self._copies.items():
            if run.writer and update_count > run.saved_updates:
                run.completed_updates = update_count
                run.save_checkpoint(state, is_temporary=True)
                logger.warning("%s: step %s is saved", run.writer.directory.path, f"{run.step:,}")
