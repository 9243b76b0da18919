"""An agent trained on change detection replicates a finding, and a fit to its own trials recovers its noise."""

import math
import tempfile
from pathlib import Path

import gemjax
from gemjax import study

CHANGE_SIZE_FINDING = 8
OVERRIDES = ["seeds=1", "devices=1", "train.steps=4e5"]
TRUE_NOISE = 0.15
EPISODE_COUNT = 20_000

BOUNDS: dict[str, tuple[float, float]] = {
    "finding_holds": (1.0, 1.0),
    "finding_holds_under_control": (0.0, 0.0),
    "agent_is_best_model": (1.0, 1.0),
    "noise_low": (0.06, TRUE_NOISE),
    "noise_high": (TRUE_NOISE, math.inf),
}
"""The lower and the upper bound of each measurement. A boolean is measured as 0 or 1."""


def measure_change_detection() -> dict[str, float]:
    """Train the agent, test whether it detects larger changes more often, and fit it to trials that it plays.

    Returns:
        Whether the finding holds as trained and under its control, whether the agent predicts its own trials better
        than the reference model does, and the ends of the 95% interval of the fitted noise.
    """
    with tempfile.TemporaryDirectory() as output_directory:
        [finding] = gemjax.replicate(output_directory, OVERRIDES, only=[CHANGE_SIZE_FINDING], progress=False)
        run_directory = Path(output_directory, "change_detection")
        trials_path = Path(output_directory, "trials.csv")
        trials = study.play_trials(run_directory, f"agent.items.noise={TRUE_NOISE}", episodes=EPISODE_COUNT)
        trials.query("answered")[["set_size", "correct"]].to_csv(trials_path, index=False)
        fit = gemjax.fit(run_directory, trials_path)
    noise_interval = fit.models["gem"].parameters["noise"]
    return {
        "finding_holds": float(finding["holds"][0]),
        "finding_holds_under_control": float(finding["control"]["holds"][0]),
        "agent_is_best_model": float(fit.best == "gem"),
        "noise_low": noise_interval["low"],
        "noise_high": noise_interval["high"],
    }
