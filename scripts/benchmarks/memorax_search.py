"""Run memorax in its own virtual environment, and search for its best cell and settings. The search can be resumed."""

import itertools
import json
import math
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemjax.runtime.types import JSONObject
from gemjax.storage.atomic_writes import write_file_atomically
from scripts.benchmarks.peer_environments import create_peer_command
from scripts.result_records import REPOSITORY_ROOT

CELL_LABELS = {"gru": "GRU", "mingru": "minGRU", "s5": "S5", "ffm": "FFM"}
PIP_ARGUMENTS = ("memorax==1.0.1", "-e", str(REPOSITORY_ROOT))
SINGLE_DEVICE_ENVIRONMENT = {"JAX_NUM_CPU_DEVICES": "1"}
LEARNING_RATES = (1e-3, 3e-3, 1e-2)
ENTROPY_WEIGHTS = (1e-3, 1e-2)
SCREENING_STEPS = 5_242_880
FINAL_STEPS = 20_971_520
FINAL_SEED_COUNT = 3
TARGET_ACCURACY = 0.95


@dataclass(frozen=True)
class SearchResult:
    """The best point of the search.

    Attributes:
        cell_name: A key of `CELL_LABELS`.
        overrides: The learning rate and the entropy weight, in the form `key=value`.
        steps_to_target: The steps to `TARGET_ACCURACY` for each final seed, or infinity if it was not reached.
    """

    cell_name: str
    overrides: tuple[str, ...]
    steps_to_target: list[float]


def create_memorax_command(peer_directory: Path, cell_name: str, *arguments: str) -> list[str]:
    """Return the command that trains memorax on the preset `dms`, after installing memorax if necessary.

    Args:
        peer_directory: The directory that holds memorax's virtual environment.
        cell_name: A key of `CELL_LABELS`.
        *arguments: Overrides and options for `memorax_peer.py`.
    """
    command = create_peer_command(peer_directory / "environment", PIP_ARGUMENTS, "memorax_peer.py")
    return [*command, cell_name, "dms", "train.clip=0.2", *arguments]


def search_settings(peer_directory: Path) -> SearchResult:
    """Screen each cell, learning rate and entropy weight on seed 100, and train the best point on seeds from 0.

    Args:
        peer_directory: The directory that holds memorax's virtual environment and the logs of finished runs.

    Returns:
        The best point, with its results on the final seeds.
    """
    scores = {}
    for cell_name, learning_rate, entropy_weight in itertools.product(CELL_LABELS, LEARNING_RATES, ENTROPY_WEIGHTS):
        overrides = (f"train.lr={learning_rate}", f"train.entropy={entropy_weight}")
        log = _train_until_target(peer_directory, cell_name, *overrides, "seed=100", f"train.steps={SCREENING_STEPS}")
        last_tenth = log[-len(log) // 10 :]
        final_accuracy = float(np.mean([line["accuracy"] for line in last_tenth]))
        # A point is better if it reaches the target sooner. The final accuracy breaks ties.
        scores[cell_name, overrides] = (-_get_steps_to_target(log), final_accuracy)
        print(f"       screened {cell_name} {' '.join(overrides)}: {final_accuracy:.1%}", flush=True)

    cell_name, overrides = max(scores, key=scores.__getitem__)
    steps_to_target = []
    for seed in range(FINAL_SEED_COUNT):
        log = _train_until_target(peer_directory, cell_name, *overrides, f"seed={seed}", f"train.steps={FINAL_STEPS}")
        steps_to_target.append(_get_steps_to_target(log))
    return SearchResult(cell_name, overrides, steps_to_target)


def _train_until_target(peer_directory: Path, cell_name: str, *overrides: str) -> list[JSONObject]:
    """Return the log of a run that stops at `TARGET_ACCURACY`. The log of a finished run is reused."""
    run_name = "_".join([cell_name, *overrides]).replace("=", "-")
    log_path = peer_directory / f"{run_name}.jsonl"
    if not log_path.exists():
        command = create_memorax_command(peer_directory, cell_name, *overrides, f"--until={TARGET_ACCURACY}")
        process = subprocess.run(
            command, env=os.environ | SINGLE_DEVICE_ENVIRONMENT, check=True, stdout=subprocess.PIPE
        )
        write_file_atomically(log_path, process.stdout)
    return [json.loads(line) for line in log_path.read_text().splitlines()]


def _get_steps_to_target(log: list[JSONObject]) -> float:
    return log[-1]["step"] if log[-1]["accuracy"] >= TARGET_ACCURACY else math.inf
