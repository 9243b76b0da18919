"""Registering a paradigm, and validating its settings."""

import numpy as np
import pytest
from helpers import REPOSITORY_DIRECTORY
from task_episodes import play_episodes

import gemjax
from gemjax.tasks import register_paradigm
from gemjax.tasks.adapters.factory import create_task
from gemjax.tasks.paradigms import BUILT_IN_PARADIGMS, ParadigmSettings

EXAMPLE_PLUGIN = REPOSITORY_DIRECTORY / "docs" / "examples" / "paradigm.py"


def test_plugin_paradigm_shows_its_screens_in_order():
    config = gemjax.load_config("change_detection", "task.id=Order-example", "task.gap=3", plugins=[EXAMPLE_PLUGIN])
    task = create_task(config.task)
    episodes = play_episodes(task.env, task.params, lambda observation, _: np.int32(observation["prompt"][:, 0]), 4)
    phases = [task.phase_names[index] for index in episodes.labels["phase"][0]]
    assert phases == ["fixation", "sample", "delay", "delay", "delay", "sample", "probe"]


def test_duplicate_paradigm_name_is_rejected():
    with pytest.raises(gemjax.InputError, match="already registered"):
        register_paradigm(BUILT_IN_PARADIGMS[0], ParadigmSettings)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("task.set_size_max=9", "set_size_max"),
        ("task.delay_min=7", "below task.delay_min"),
        ("task.change_max=5", "90"),
    ],
)
def test_invalid_setting_is_rejected(override, message):
    with pytest.raises(gemjax.InputError, match=message):
        gemjax.load_config("change_detection", override)
