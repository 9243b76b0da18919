"""A plugin for multi-host runs. The leader logs each chunk, evaluation and message to `calls.jsonl`.

It also reverses the process indices that `gemjax.runtime.hosts` sees, since on a TPU pod they differ from the ids.
"""

import json
from pathlib import Path

import jax
from jax.experimental import multihost_utils

from gemjax.evaluation.episodes import Evaluator
from gemjax.runtime import hosts
from gemjax.training.trainer import Trainer


class JaxWithReversedIndices:
    def process_index(self):
        return 1 - jax.process_index()

    def __getattr__(self, name):
        return getattr(jax, name)


def log_calls(owner, name):
    """Log each call of `owner.name`, with the size of the arrays in its first argument."""
    function = getattr(owner, name)

    def log_and_call(first_argument, *args, **options):
        byte_count = sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(first_argument))
        with Path("calls.jsonl").open("a") as log:
            print(json.dumps({"name": name, "byte_count": byte_count}), file=log)
        return function(first_argument, *args, **options)

    setattr(owner, name, log_and_call)


hosts.jax = JaxWithReversedIndices()
if hosts.is_leader():
    log_calls(Trainer, "run_updates")
    log_calls(Evaluator, "__call__")
    log_calls(multihost_utils, "process_allgather")
    log_calls(multihost_utils, "broadcast_one_to_all")
