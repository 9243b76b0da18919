"""Stored runs of format 1 still open, evaluate and resume."""

import shutil

import pytest
from helpers import STORED_DIRECTORY, train_quietly

import gemjax


@pytest.fixture(scope="module")
def stored_run():
    """GEM, trained on DMS."""
    return gemjax.load_run(STORED_DIRECTORY / "format-1")


@pytest.fixture
def bracketed_run(tmp_path):
    """A run that was saved under a path with brackets, where Orbax did not merge its files."""
    return gemjax.load_run(shutil.copytree(STORED_DIRECTORY / "9d23e11" / "brackets", tmp_path / "a[1]"))


def test_header_and_log_are_read(stored_run):
    assert stored_run.info["format"] == 1
    assert stored_run.metrics[-1]["accuracy"] > 0.9


@pytest.mark.long
def test_stored_agent_solves_task(stored_run):
    assert gemjax.evaluate(stored_run, episodes=500)["accuracy"]["mean"] > 0.9


@pytest.mark.long
def test_content_lesion_impairs_stored_agent(stored_run):
    assert gemjax.evaluate(stored_run, episodes=500, lesions="content")["accuracy"]["mean"] < 0.6


@pytest.mark.long
def test_resumed_run_keeps_its_log_and_accuracy(stored_run, tmp_path):
    directory = shutil.copytree(stored_run.path, tmp_path / "run")
    total_steps = stored_run.config.train.steps + stored_run.config.train.log_every
    config = gemjax.load_config(stored_run.config, {"train.steps": total_steps})
    *earlier_lines, new_line = train_quietly(config, directory).metrics
    assert earlier_lines == stored_run.metrics
    assert new_line["accuracy"] > 0.9


def test_curriculum_of_one_parameter_is_migrated(bracketed_run):
    assert bracketed_run.config.curriculum.start == {"delay_max": 4}


def test_checkpoint_saved_under_brackets_loads(bracketed_run):
    agent_state = bracketed_run.brain()
    assert agent_state.update_count == 2
    assert agent_state.params["encoder"]["kernel"].std() > 0.01
