"""A small grid sweep that the tests of sweeps share."""

from helpers import TOY_TASKS_PLUGIN

import gemjax

GRID = {
    "base": "dms",
    "seeds": 2,
    "batch": 3,
    "metric": {"name": "accuracy", "target": 0.1},
    "parameters": {"train.lr": {"values": [1e-4, 1e-3, 3e-3, 1e-2]}, "task.delay_max": {"values": [3, 7]}},
}


def run_sweep(source, *overrides, out=None):
    return gemjax.sweep(source, *overrides, out=out, plugins=[TOY_TASKS_PLUGIN], progress=False)


def format_ranking(sweep):
    """Return the printed table of `sweep` without its path."""
    return str(sweep).replace(str(sweep.path), "")
