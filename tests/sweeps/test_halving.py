"""Successive halving, and its recovery from a kill and from lost scores."""

import json
import shutil
import subprocess

import pytest
from grid_sweep import GRID, format_ranking, run_sweep
from helpers import QUICK_OVERRIDES, STEPS_PER_UPDATE, TIMEOUT_SECONDS, build_command, wait_until

import gemjax

pytestmark = pytest.mark.long

HALVING_OVERRIDES = [
    *QUICK_OVERRIDES,
    "halving.rungs=3",
    f"train.steps={40 * STEPS_PER_UPDATE}",
    f"train.log_every={5 * STEPS_PER_UPDATE}",
    "eval.episodes=50",
]

# Blocks the first worker in its second batch, after a checkpoint in the middle of the rung.
BLOCK_IN_SECOND_BATCH = """
import pathlib, time
from gemjax import cli
from gemjax.runs.checkpoints import CheckpointStore

save_checkpoint = CheckpointStore.save_checkpoint

def save_and_block(store, checkpoint):
    save_checkpoint(store, checkpoint)
    if store.directory.parent.name == "3":
        pathlib.Path(__file__).with_suffix(".blocked").touch()
        time.sleep(600)

CheckpointStore.save_checkpoint = save_and_block
cli.run_program()
"""


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    return run_sweep(GRID, HALVING_OVERRIDES, out=tmp_path_factory.mktemp("halving"))


def read_first_rung_score(sweep, point):
    members = json.loads((sweep.path / "scores" / f"{point}.0.json").read_text())
    return sum(member["accuracy"] for member in members)


def test_each_rung_halves_points_and_doubles_steps(sweep):
    update_counts = [result.members[0]["steps"] // STEPS_PER_UPDATE for result in sweep.ranking]
    assert update_counts == [40, 40, 20, 20, 10, 10, 10, 10]


def test_best_half_of_first_rung_is_promoted(sweep):
    scores = [read_first_rung_score(sweep, result.point) for result in sweep.ranking]
    assert min(scores[:4]) >= max(scores[4:])
    assert max(scores) > min(scores)


def test_rungs_do_not_change_logging_steps(sweep):
    first_member_lines = sweep.run(sweep.winner.point).metrics[::2]
    assert [line["step"] // STEPS_PER_UPDATE for line in first_member_lines] == list(range(5, 41, 5))


def test_two_workers_finish_killed_sweep_with_same_results_and_no_repeated_work(sweep, tmp_path):
    (tmp_path / "sweep.yaml").write_text(json.dumps(GRID))
    (tmp_path / "worker.py").write_text(BLOCK_IN_SECOND_BATCH)
    directory = tmp_path / "out"
    overrides = [*HALVING_OVERRIDES, f"train.checkpoint_every={5 * STEPS_PER_UPDATE}"]
    command = build_command("sweep", tmp_path / "sweep.yaml", *overrides, "--out", directory)
    python, _, _, *arguments = command
    with subprocess.Popen([python, tmp_path / "worker.py", *arguments], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until((tmp_path / "worker.blocked").exists, process)
        finally:
            process.kill()
    score_times = {path: path.stat().st_mtime_ns for path in directory.glob("scores/*")}
    earlier_lines = gemjax.load_run(directory / "points" / "0").metrics
    assert len(score_times) == 3
    assert [result.status for result in gemjax.load_sweep(directory).ranking].count("pending") == 5

    workers = [subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    for worker in workers:
        output, _ = worker.communicate(timeout=TIMEOUT_SECONDS)
        assert output.replace(str(directory), "") == f"{format_ranking(sweep)}\n"
    assert (directory / "results.csv").read_text() == (sweep.path / "results.csv").read_text()
    assert score_times == {path: path.stat().st_mtime_ns for path in score_times}
    lines = gemjax.load_run(directory / "points" / "0").metrics
    assert lines[: len(earlier_lines)] == earlier_lines  # with the same `seconds`


def test_deleted_scores_are_recomputed_identically(sweep, tmp_path):
    directory = shutil.copytree(sweep.path, tmp_path / "sweep")
    winner = sweep.winner.point
    loser = sweep.ranking[-1].point
    score_paths = [directory / "scores" / f"{point}.0.json" for point in (winner, loser)]
    expected_scores = [path.read_bytes() for path in score_paths]
    for path in score_paths:
        path.unlink()
    shutil.rmtree(directory / "points" / str(loser) / "checkpoints")

    assert format_ranking(run_sweep(directory)) == format_ranking(sweep)
    assert [path.read_bytes() for path in score_paths] == expected_scores
    assert gemjax.load_run(directory / "points" / str(winner)).metrics == sweep.run(winner).metrics
