"""After a short training in the water maze, GEM uses its goal memory to return to the platform."""

import math
import tempfile

import numpy as np

import gemjax
from gemjax import spatial

OVERRIDES = ["train.steps=2e5", "train.num_envs=32", "agent.space.graph.nodes=32", "devices=1"]
EPISODE_COUNT = 40

BOUNDS: dict[str, tuple[float, float]] = {
    "lesioned_reward_fraction": (0.0, 0.5),
    "median_position_error": (0.0, 0.03),
    "max_gridness": (0.8, math.inf),
}
"""The lower and the upper bound of each measurement."""


def measure_water_maze() -> dict[str, float]:
    """Train the agent, and track it with and without the lesion `goals`.

    Returns:
        The reward under the lesion as a fraction of the intact agent's, the median error of the intact agent's
        position estimate in metres, and the highest gridness among its grid cells.
    """
    config = gemjax.load_config("water_maze", OVERRIDES)
    with tempfile.TemporaryDirectory() as run_directory:
        run = gemjax.train(config, run_directory, progress=False)
        intact = spatial.track(run, episodes=EPISODE_COUNT)
        lesioned = spatial.track(run, episodes=EPISODE_COUNT, lesions="goals")
    assert intact.estimate is not None
    position_errors = np.linalg.norm(intact.estimate - intact.position, axis=-1)
    rate_maps = spatial.rate_maps(*intact.samples("grid_cells"))
    return {
        "lesioned_reward_fraction": float(lesioned.reward.sum() / intact.reward.sum()),
        "median_position_error": float(np.median(position_errors)),
        "max_gridness": float(np.nanmax(spatial.gridness(rate_maps))),
    }
