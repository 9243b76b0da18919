"""Staggered first episodes."""

import pytest
from helpers import STEPS_PER_UPDATE, load_quick_config
from train_states import CLOCK_OVERRIDES, create_members, train_new_members

from gemjax.training.trainer import Trainer

pytestmark = pytest.mark.long

EPISODE_LENGTH = 64
ENV_COUNT = 8


@pytest.fixture(scope="module")
def trainer():
    return Trainer(load_quick_config(*CLOCK_OVERRIDES, f"task.max_steps_in_episode={EPISODE_LENGTH}"))


def test_staggered_environments_start_at_evenly_spaced_steps(trainer):
    start_steps = create_members(trainer).envs.env_state.time[0]
    assert start_steps.tolist() == list(range(0, EPISODE_LENGTH, EPISODE_LENGTH // ENV_COUNT))


def test_only_complete_episodes_are_scored(trainer):
    update_count = 2 * EPISODE_LENGTH * ENV_COUNT // STEPS_PER_UPDATE
    metric_totals = train_new_members(trainer, update_count).metric_totals
    complete_episode_count = 2 + 7  # environment 0 completes two episodes, and each of the others completes one
    assert metric_totals["episodes"] == complete_episode_count
    assert metric_totals["return"] == complete_episode_count * EPISODE_LENGTH
