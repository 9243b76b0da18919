"""Patches that run a callback at an exact point of training, so that a test of a failure does not depend on timing.

A `patch_*` function returns a `mock.patch`: use it in a `with` statement, or call its `start` in a child process.
"""

import itertools
from pathlib import Path
from unittest import mock

import numpy as np
from helpers import wait_until


def patch_before_call(owner, name, callback, call_index=0):
    """Run `callback` before the call of `owner.name` whose zero-based index is `call_index`."""
    function = getattr(owner, name)
    call_indices = itertools.count()

    def call_after_callback(*args):
        if next(call_indices) == call_index:
            callback()
        return function(*args)

    return mock.patch.object(owner, name, call_after_callback)


def patch_before_chunks(update_count, callback):
    """Run `callback` before each chunk that starts after at least `update_count` updates under this patch."""
    from gemjax.training.trainer import Trainer

    run_updates = Trainer.run_updates
    chunk_lengths = []

    def run_updates_after_callback(trainer, members, traced_settings, update_counts):
        if sum(chunk_lengths) >= update_count:
            callback()
        chunk_lengths.append(np.max(update_counts))
        return run_updates(trainer, members, traced_settings, update_counts)

    return mock.patch.object(Trainer, "run_updates", run_updates_after_callback)


def block_leader_in_save():
    """Block the leader's next save until the file `released` exists, for the rest of a multi-host process.

    The leader then creates the file `saving`, and the follower creates `waiting` when it starts to wait for the leader.
    """
    from gemjax.runs import distributed
    from gemjax.runs.checkpoints import CheckpointStore

    def wait_for_release():
        Path("saving").touch()
        wait_until(Path("released").exists)

    patch_before_call(CheckpointStore, "save_checkpoint", wait_for_release).start()
    patch_before_call(distributed, "_wait_for_leader", Path("waiting").touch).start()
