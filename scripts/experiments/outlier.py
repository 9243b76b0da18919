"""Check that GEM still learns the standard task after a reward of 1,000,000 early in training."""

from pathlib import Path

from gemjax.config.plugins import load_plugins
from scripts.experiments.common import evaluate_members, get_steps_to_accuracy, train_preset
from scripts.harness import Checks, run_experiment
from scripts.result_records import Quantity, Row, Table

JACKPOT_STEPS = {"First": 4, "Second": 40, "Tenth": 300}
"""The value of `task.after` that puts the reward in each rollout."""
MIN_JACKPOT_RETURN = 100  # a logged mean return above this must include the jackpot


def measure_outlier_recovery(runs_directory: Path, checks: Checks) -> list[Table]:
    """Return the table of accuracy and learning speed after an outlying reward.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds.
    """
    load_plugins(["scripts.experiments.jackpot"])
    rows: list[Row] = []
    for rollout_label, jackpot_step in JACKPOT_STEPS.items():
        overrides = ["task.id=Jackpot-check", f"task.after={jackpot_step}", "seeds=5", "train.steps=409600"]
        run = train_preset(runs_directory, "dms", *overrides)
        rewarded_members = {line["member"] for line in run.metrics if (line["return"] or 0) > MIN_JACKPOT_RETURN}
        accuracies = evaluate_members(run, "accuracy", 2000)
        percents = Quantity.from_values(100 * accuracies, 1)
        checks.check_bound(
            f"{rollout_label} rollout: all 5 seeds get the jackpot and end at >= 95%",
            f"{percents}; {len(rewarded_members)} got it",
            len(rewarded_members) == 5 and accuracies.min() >= 0.95,
        )
        rows.append([rollout_label, percents, Quantity.from_range(get_steps_to_accuracy(run, 0.95))])
    columns = ["Rollout with the reward", "Accuracy of each seed (%)", "Steps to 95%"]
    return [Table(id="outlier", columns=columns, rows=rows)]


if __name__ == "__main__":
    run_experiment("outlier", __doc__, measure_outlier_recovery)
