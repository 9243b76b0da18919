"""Train GEM and the GRU on gymnax's own environments, with the preset `gymnax`."""

from pathlib import Path

import numpy as np

import gemjax
from gemjax.runs.run import Run
from gemjax.tasks import gymnax
from scripts.experiments.common import evaluate_members, train_preset
from scripts.harness import MEASURE_COLUMNS, Checks, run_sections
from scripts.result_records import Quantity, Row, Table

AGENT_LABELS = {"gem": "GEM", "gru": "GRU"}
SEED_COUNT = 2
EPISODE_COUNT = 500
MIN_RETURNS = {"CartPole-v1": 475, "Catch-bsuite": 0.9, "Pendulum-v1": -250}
"""The return that every seed must reach in at least one logging interval of training."""
BANDIT_TASK_ID = "BernoulliBandit-misc"
BRIEF_OVERRIDES = ("train.num_envs=8", "train.steps=512", "devices=1")


def _train_agent(runs_directory: Path, task_id: str, agent_kind: str) -> Run:
    return train_preset(
        runs_directory, "gymnax", f"task.id={task_id}", f"agent.kind={agent_kind}", f"seeds={SEED_COUNT}"
    )


def _measure_bandit(runs_directory: Path, checks: Checks) -> list[Row]:
    memoryless_returns = evaluate_members(_train_agent(runs_directory, BANDIT_TASK_ID, "mlp"), "return", EPISODE_COUNT)
    memoryless = Quantity.from_values(memoryless_returns, 1)
    rows: list[Row] = []
    for agent_kind, agent_label in AGENT_LABELS.items():
        returns = evaluate_members(_train_agent(runs_directory, BANDIT_TASK_ID, agent_kind), "return", EPISODE_COUNT)
        final = Quantity.from_values(returns, 1)
        checks.check_bound(
            f"{agent_label} on {BANDIT_TASK_ID}: return above the memoryless agent's ({memoryless})",
            final,
            returns.min() > memoryless_returns.max(),
        )
        rows.append([BANDIT_TASK_ID, agent_label, None, final])
    rows.append([BANDIT_TASK_ID, "Memoryless", None, memoryless])
    return rows


def _measure_learning(runs_directory: Path, checks: Checks) -> list[Table]:
    rows: list[Row] = []
    for task_id, min_return in MIN_RETURNS.items():
        digits = 2 if abs(min_return) < 1 else 0
        for agent_kind, agent_label in AGENT_LABELS.items():
            run = _train_agent(runs_directory, task_id, agent_kind)
            best_returns = np.reshape([line["return"] for line in run.metrics], (-1, SEED_COUNT)).max(0)
            best = Quantity.from_values(best_returns, digits)
            checks.check_bound(
                f"{agent_label} on {task_id}: best return, >= {min_return}", best, best_returns.min() >= min_return
            )
            final = Quantity.from_values(evaluate_members(run, "return", EPISODE_COUNT), digits)
            rows.append([task_id, agent_label, best, final])
    rows += _measure_bandit(runs_directory, checks)
    return [Table(id="returns", columns=["Task", "Agent", "Best return", "Final return"], rows=rows)]


def _measure_coverage(runs_directory: Path, checks: Checks) -> list[Table]:
    working_count = 0
    for task_id in gymnax.registered_envs:
        if task_id == "MNISTBandit-bsuite" or task_id.endswith("-gemjax"):  # MNIST needs a download
            continue
        run = train_preset(runs_directory, "gymnax", f"task.id={task_id}", *BRIEF_OVERRIDES)
        score = gemjax.evaluate(run, episodes=4)["return"]
        measured = "no return" if score is None else f"return {score['mean']:.3g}"
        checks.check_bound(f"GEM trains and evaluates on {task_id}", measured, score is not None)
        working_count += int(score is not None)
    row: Row = ["gymnax environments that train and evaluate", Quantity.from_values(working_count)]
    return [Table(id="coverage", columns=MEASURE_COLUMNS, rows=[row])]


SECTIONS = {"learning": _measure_learning, "coverage": _measure_coverage}

if __name__ == "__main__":
    run_sections("gymnax_tasks", __doc__, SECTIONS)
