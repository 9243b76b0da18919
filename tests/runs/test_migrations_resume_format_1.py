"""Runs of format 1 can be evaluated and resumed."""

import numpy as np
import pytest
from helpers import train_quietly
from stored_runs import (
    FORMAT_1_REFERENCE_RUN_NAMES,
    assert_outputs_match_reference,
    copy_stored_directory,
    load_stored_run,
    select_runs_to_resume,
)

import gemjax

pytestmark = pytest.mark.long

STORED_STEP_COUNT = 6400
ADDED_STEP_COUNT = 640
ADDED_UPDATE_COUNT = 10


@pytest.fixture(scope="module", params=select_runs_to_resume(FORMAT_1_REFERENCE_RUN_NAMES))
def run_name(request):
    return request.param


@pytest.fixture(scope="module")
def resumed_run(run_name, tmp_path_factory):
    """A copy of the stored run that has trained for `ADDED_STEP_COUNT` more steps."""
    run_directory = copy_stored_directory(run_name, tmp_path_factory.mktemp("resumed"))
    config = gemjax.load_config(run_directory / "config.yaml", {"train.steps": STORED_STEP_COUNT + ADDED_STEP_COUNT})
    return train_quietly(config, run_directory)


def test_evaluation_gives_finite_return(run_name):
    result = gemjax.evaluate(load_stored_run(run_name), episodes=20)
    assert np.isfinite(result["return"]["mean"])


def test_resumed_run_keeps_earlier_log_lines(run_name, resumed_run):
    stored_lines = load_stored_run(run_name).metrics
    assert resumed_run.metrics[: len(stored_lines)] == stored_lines


def test_resumed_run_logs_its_last_step(resumed_run):
    assert resumed_run.metrics[-1]["step"] == STORED_STEP_COUNT + ADDED_STEP_COUNT


def test_resumed_run_continues_update_count(resumed_run):
    stored_update_count = resumed_run.brain(checkpoint=STORED_STEP_COUNT).update_count
    assert resumed_run.brain().update_count == stored_update_count + ADDED_UPDATE_COUNT


def test_earlier_checkpoint_of_resumed_run_matches_reference(run_name, resumed_run):
    assert_outputs_match_reference(resumed_run.held_at(STORED_STEP_COUNT), run_name)
