"""The example agent in docs/examples/leaky.py learns the example task in docs/examples/recall.py."""

import tempfile
from pathlib import Path

import gemjax

EXAMPLES_DIRECTORY = Path(__file__).parents[3] / "docs" / "examples"
EVALUATION_EPISODE_COUNT = 20
OVERRIDES = [
    "task.id=Recall-example",
    "task.lag=1",
    "agent.kind=leaky",
    "agent.keep=0.3",
    "agent.width=32",
    "train.gamma=0",
    "train.num_envs=8",
    "train.rollout=16",
    "train.minibatches=2",
    "train.epochs=1",
    "train.steps=1e5",
    "devices=1",
]

BOUNDS: dict[str, tuple[float, float]] = {"leaky_recall_accuracy": (0.9, 1.0)}


def measure_example_plugins() -> dict[str, float]:
    """Train the example agent to recall the previous step's symbol.

    Returns:
        The accuracy in evaluation, where chance is 0.25.
    """
    plugins = [EXAMPLES_DIRECTORY / "recall.py", EXAMPLES_DIRECTORY / "leaky.py"]
    config = gemjax.load_config("gymnax", OVERRIDES, plugins=plugins)
    with tempfile.TemporaryDirectory() as run_directory:
        run = gemjax.train(config, run_directory, progress=False)
        result = gemjax.evaluate(run, episodes=EVALUATION_EPISODE_COUNT)
    return {"leaky_recall_accuracy": result["accuracy"]["mean"]}
