"""A GRU learns the rewarded choice in a Gymnasium environment with an action mask and a mixed action space."""

import tempfile
from pathlib import Path

import gemjax

BOUNDS: dict[str, tuple[float, float]] = {"masked_first_step_reward": (0.95, 1.0)}
"""The lower and upper bound of each measurement. A random legal action has a mean reward of 0.75."""

ENVIRONMENT_PLUGIN = Path(__file__).parents[3] / "tests" / "support" / "toy_gymnasium.py"
OVERRIDES = [
    "task.id=gymnasium/Strict-v0",
    "task.actions=mixed",
    "agent.kind=gru",
    "agent.width=8",
    "train={steps: 2e4, num_envs: 8, rollout: 16, minibatches: 2, epochs: 1, gamma: 0, value_weight: 0.5}",
    "devices=1",
]


def measure_masked_actions() -> dict[str, float]:
    """Train a small GRU on the tests' environment `Strict`, and record the first step of 100 episodes.

    Returns:
        `masked_first_step_reward`: the mean reward on that step.
    """
    config = gemjax.load_config("gymnax", OVERRIDES, plugins=[ENVIRONMENT_PLUGIN])
    with tempfile.TemporaryDirectory() as run_directory:
        run = gemjax.train(config, run_directory, progress=False)
        recording = gemjax.record(run, episodes=100, steps=1)
    return {"masked_first_step_reward": float(recording.reward.mean())}
