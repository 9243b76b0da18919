"""Settings that the user leaves null are derived, and are derived again when what they depend on changes."""

import shutil

import pytest
from helpers import STORED_DIRECTORY

import gemjax
from gemjax.runs.evaluation_request import EvaluationRequest

FORMAT_1_DIRECTORY = STORED_DIRECTORY / "9d23e11"


def load_tau_max(*arguments):
    return gemjax.load_config(*arguments).agent.timeline.tau_max


@pytest.mark.parametrize(
    "preset, override, expected", [("memory_chain", "task.memory_length=300", 301), ("dms", "task.delay_max=40", 52)]
)
def test_timeline_length_is_derived_from_task(preset, override, expected):
    assert load_tau_max(preset, override) == expected


@pytest.mark.parametrize("task_id, steps", [("Catch-bsuite", 9), ("SimpleBandit-bsuite", 1), ("DeepSea-bsuite", 8)])
def test_task_that_terminates_before_its_time_limit_has_its_true_length(task_id, steps):
    config = gemjax.load_config("gymnax", f"task.id={task_id}")
    assert config.task.get_max_episode_steps() == steps
    assert config.agent.timeline.tau_max == steps


def test_explicit_timeline_length_is_kept():
    assert load_tau_max("dms", "agent.timeline.tau_max=9") == 9


def test_loaded_or_saved_config_derives_timeline_again(save_config):
    config = gemjax.load_config("dms")
    assert load_tau_max(config, "task.delay_max=200") == 212
    assert load_tau_max(save_config(config), "task.delay_max=200") == 212


def test_saved_explicit_value_that_equals_derived_one_is_kept(save_config):
    path = save_config(gemjax.load_config("dms", "agent.timeline.tau_max=22"))
    assert load_tau_max(path, "task.delay_max=200") == 22


def test_best_yaml_of_sweep_derives_timeline_again(tmp_path):
    sweep = gemjax.sweep(shutil.copytree(FORMAT_1_DIRECTORY / "sweep", tmp_path / "sweep"), progress=False)
    assert load_tau_max(sweep.path / "best.yaml", "task.rows=31") == 30


def test_evaluation_on_changed_task_keeps_trained_timeline():
    run = gemjax.load_run(FORMAT_1_DIRECTORY / "gem-pixels")
    request = EvaluationRequest.from_run(run, ["task.delay_max=200"])
    assert request.config.agent.timeline.tau_max == run.config.agent.timeline.tau_max


def test_config_of_stored_run_derives_timeline_again_for_new_run():
    config = gemjax.load_run(FORMAT_1_DIRECTORY / "gem-pixels").config
    assert load_tau_max(config, "task.delay_max=200") > config.agent.timeline.tau_max + 100


def test_enabling_world_model_in_saved_config_enables_parts_that_need_it(save_config):
    agent = gemjax.load_config(save_config(gemjax.load_config("foraging")), "agent.sgm.enabled=true").agent
    assert agent.deliberation.enabled
    assert agent.replay.enabled
    assert not agent.curiosity.enabled
