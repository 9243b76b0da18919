"""Train `general` on memory tasks that played no part in its design, beside baselines that were tuned on POPGym.

The section `minigrid` needs `pip install minigrid`.
"""

from pathlib import Path

from gemjax.config.plugins import load_plugins
from scripts.experiments.common import evaluate_members, train_preset
from scripts.harness import Checks, run_sections
from scripts.result_records import REPOSITORY_ROOT, Quantity, Row, Table

AGENT_LABELS = {"gem": "GEM", "gru": "GRU", "s5": "S5", "attention": "Attention"}
TMAZE_PLUGIN = REPOSITORY_ROOT / "docs" / "examples" / "tmaze.py"


def _compare_agents(runs_directory: Path, label: str, metric: str, *task_overrides: str) -> list[Table]:
    """Return a table with one row: 100 times each agent's scores on one task."""
    row: Row = [label]
    for kind in AGENT_LABELS:
        run = train_preset(
            runs_directory, "popgym", *task_overrides, f"agent.kind={kind}", "seeds=3", "train.steps=1e6"
        )
        row.append(Quantity.from_values(100 * evaluate_members(run, metric, 500)))
    return [Table(id="scores", columns=["Task", *AGENT_LABELS.values()], rows=[row])]


def _measure_tmaze(runs_directory: Path, checks: Checks) -> list[Table]:
    load_plugins([TMAZE_PLUGIN])
    return _compare_agents(
        runs_directory, "Passive T-maze of 100 steps: accuracy (%)", "accuracy", "task.id=TMaze-example"
    )


def _measure_umbrella_chain(runs_directory: Path, checks: Checks) -> list[Table]:
    label = "bsuite's UmbrellaChain, 20 steps and 20 distractors: accuracy (%)"
    overrides = ["task.id=UmbrellaChain-bsuite", "task.chain_length=20", "task.n_distractor=20"]
    return _compare_agents(runs_directory, label, "accuracy", *overrides)


def _measure_minigrid(runs_directory: Path, checks: Checks) -> list[Table]:
    load_plugins(["minigrid"])
    label = "MiniGrid's MemoryS7: return times 100"
    return _compare_agents(runs_directory, label, "return", "task.id=gymnasium/MiniGrid-MemoryS7-v0")


SECTIONS = {"tmaze": _measure_tmaze, "umbrella": _measure_umbrella_chain, "minigrid": _measure_minigrid}

if __name__ == "__main__":
    run_sections("transfer", __doc__, SECTIONS)
