"""A sweep that was stored in format 1."""

import shutil

import pytest
from grid_sweep import run_sweep
from helpers import STORED_DIRECTORY

import gemjax
from gemjax.storage.atomic_writes import write_header
from gemjax.sweeps.directory import FIRST_RUN_FORMAT_KEY, SWEEP_FORMAT_VERSION, SweepDirectory, SweepJob
from gemjax.sweeps.plan import load_plan


@pytest.fixture
def stored_sweep(tmp_path):
    return gemjax.load_sweep(shutil.copytree(STORED_DIRECTORY / "sweep-format-1", tmp_path / "sweep"))


def test_stored_sweep_opens_with_ranking_and_runs(stored_sweep):
    assert [result.status for result in stored_sweep.ranking] == ["finished", "stopped"]
    assert stored_sweep.confirmation.score
    winner = stored_sweep.winner
    assert stored_sweep.run(winner.point).checkpoint().step == winner.members[0]["steps"]


@pytest.mark.long
def test_stored_sweep_extends_and_keeps_its_results(stored_sweep):
    ranking = run_sweep(stored_sweep.path, "trials=4").ranking
    assert len(ranking) == 4
    assert all(result in ranking for result in stored_sweep.ranking)


@pytest.mark.parametrize(
    ("first_run_format", "expected"), [(11, (0, "tables", 501, 2)), (12, (0.03, "attention", 64, 3))]
)
def test_unstarted_point_has_advantage_floor_and_episodic_memory_of_its_sweep(first_run_format, expected, tmp_path):
    plan = load_plan({"base": "general", "parameters": {"train.lr": {"values": [0.1]}}}, "task.id=CartPole-v1")
    directory = SweepDirectory(tmp_path)
    directory.join_sweep(plan, {"inputs": {}})
    info = directory.read_info() | {FIRST_RUN_FORMAT_KEY: first_run_format}
    write_header(tmp_path, "sweep", SWEEP_FORMAT_VERSION, info)
    config = directory.restore_derived_values(SweepJob(0, 0), plan.build_point_config({"train.lr": 0.1}))
    episodic = config.agent.episodic
    assert (config.train.advantage_floor, episodic.addressing, episodic.span, episodic.heads) == expected
