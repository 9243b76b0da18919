"""The trajectories and figures of a briefly trained GEM with a cognitive map."""

import numpy as np
import pytest
from helpers import SMALL_OVERRIDES, STEPS_PER_UPDATE, train_quietly

import gemjax
from gemjax import spatial

pytestmark = pytest.mark.long

OVERRIDES = [
    *SMALL_OVERRIDES,
    f"train.steps={32 * STEPS_PER_UPDATE}",
    "train.stagger=false",
    "agent.space.graph.nodes=32",
    "agent.content.enabled=false",
    "agent.timeline.enabled=false",
    "devices=1",
]


@pytest.fixture(scope="module")
def trajectories(tmp_path_factory):
    run = train_quietly(gemjax.load_config("water_maze", OVERRIDES), tmp_path_factory.mktemp("water_maze"))
    return spatial.track(run, episodes=40)


@pytest.fixture(scope="module")
def grid_rate_maps(trajectories):
    return spatial.rate_maps(*trajectories.samples("grid_cells"))


def measure_svg_bytes(figure, directory):
    path = directory / "figure.svg"
    figure.savefig(path)
    return path.stat().st_size


def test_position_estimate_follows_true_position(trajectories):
    errors = np.linalg.norm(trajectories.estimate - trajectories.position, axis=-1)
    assert np.median(errors) < 0.03


def test_recorded_grid_cells_have_high_gridness(grid_rate_maps):
    assert np.nanmax(spatial.gridness(grid_rate_maps)) > 0.8


def test_episode_figure_is_not_empty(trajectories, tmp_path):
    assert measure_svg_bytes(spatial.plot_episode(trajectories), tmp_path) > 10_000


def test_arena_figure_is_not_empty(trajectories, tmp_path):
    assert measure_svg_bytes(spatial.plot_arena(trajectories.arena), tmp_path) > 10_000


def test_tuning_figure_is_not_empty(grid_rate_maps, tmp_path):
    assert measure_svg_bytes(spatial.plot_tuning(grid_rate_maps), tmp_path) > 10_000
