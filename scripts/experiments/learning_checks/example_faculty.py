"""GEM learns the memory chain with the faculty in docs/examples/faculty.py as its only memory."""

import math
import tempfile
from pathlib import Path

import gemjax

PLUGIN_PATH = Path(__file__).parents[3] / "docs" / "examples" / "faculty.py"

OVERRIDES = [
    "task.memory_length=5",
    "devices=1",
    "agent.width=8",
    "agent.primacy.enabled=true",
    *(f"agent.{part}.enabled=false" for part in ("location", "content", "timeline", "sgm")),
    "train={steps: 20_000, num_envs: 8, rollout: 16, minibatches: 2, epochs: 1, log_every: 2048}",
]

BOUNDS: dict[str, tuple[float, float]] = {
    "accuracy": (0.95, 1.0),
    "lesioned_accuracy": (0.45, 0.55),
    "first_loss": (0.05, math.inf),
    "last_loss": (0.0, 0.05),
}
"""The lower and the upper bound of each measurement."""


def measure_example_faculty() -> dict[str, float]:
    """Train the agent, and evaluate it with and without a lesion of the faculty.

    Returns:
        The accuracy, the accuracy under the lesion, and the faculty's loss in the first and the last line of the log.
    """
    config = gemjax.load_config("memory_chain", OVERRIDES, plugins=[PLUGIN_PATH])
    with tempfile.TemporaryDirectory() as run_directory:
        run = gemjax.train(config, run_directory, progress=False)
        return {
            "accuracy": gemjax.evaluate(run)["accuracy"]["mean"],
            "lesioned_accuracy": gemjax.evaluate(run, lesions="primacy")["accuracy"]["mean"],
            "first_loss": run.metrics[0]["loss/primacy"],
            "last_loss": run.metrics[-1]["loss/primacy"],
        }
