"""The task selects the faculties of the preset `general`."""

import pytest

import gemjax
from gemjax.config.formatting import to_yaml

GAZE_FACULTIES = {"timeline", "location", "content", "practice"}
EXPECTED_FACULTIES = {
    "DMS-gemjax": GAZE_FACULTIES,
    "Foraging-gemjax": GAZE_FACULTIES | {"space"},
    "Sequences-gemjax": GAZE_FACULTIES | {"templates"},
    "ChoiceMaze-gemjax": {"timeline", "location", "motivation"},
    "Pendulum-v1": {"timeline", "gru", "episodic"},
    "gymnasium/Blackjack-v1": {"timeline", "gru", "episodic", "action_slots", "tallies"},
}


@pytest.fixture(scope="module", params=EXPECTED_FACULTIES)
def config(request):
    """The preset `general` on each task in turn."""
    return gemjax.load_config("general", f"task.id={request.param}")


@pytest.fixture(scope="module")
def cartpole_config_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "cartpole.yaml"
    path.write_text(to_yaml(gemjax.load_config("general", "task.id=CartPole-v1")), "utf-8")
    return path


def test_task_selects_faculties(config):
    assert config.agent.get_enabled_faculties().keys() == EXPECTED_FACULTIES[config.task.id]


def test_observations_are_normalised_only_on_tasks_that_select_gru(config):
    assert config.train.normalise == ("gru" in EXPECTED_FACULTIES[config.task.id])


def test_temperature_applies_only_to_tasks_that_select_gru(config):
    assert config.train.temperature == (0.005 if "gru" in EXPECTED_FACULTIES[config.task.id] else 0)


def test_config_saved_for_another_task_selects_faculties_again(config, cartpole_config_path):
    assert gemjax.load_config(cartpole_config_path, f"task.id={config.task.id}") == config


def test_feedback_enables_relations():
    agent = gemjax.load_config("general", "task.feedback_steps=2").agent
    assert agent.get_enabled_faculties().keys() == GAZE_FACULTIES | {"relations"}


def test_setting_of_unselected_faculty_is_rejected():
    with pytest.raises(gemjax.InputError, match=r"no effect while agent\.episodic\.enabled is false"):
        gemjax.load_config("general", "agent.episodic.heads=3")


def test_disabling_part_disables_faculties_that_require_it():
    agent = gemjax.load_config("general", "agent.sgm.enabled=false", "agent.content.enabled=false").agent
    assert agent.get_enabled_faculties().keys() == {"timeline", "location"}
