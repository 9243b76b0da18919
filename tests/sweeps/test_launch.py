"""A grid sweep that trains: its members, its outputs, and a point that diverges."""

import csv
from unittest import mock

import numpy as np
import pytest
from grid_sweep import GRID, format_ranking, run_sweep
from helpers import QUICK_OVERRIDES, drop_timings, load_quick_config, train_quietly

import gemjax
from gemjax import cli
from gemjax.sweeps.outputs import plot_parameter_scores
from gemjax.training import trainer

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def traced_sweep(tmp_path_factory):
    """The finished grid sweep, and the number of times that its update was traced."""
    with mock.patch.object(trainer, "update_member", wraps=trainer.update_member) as update_member:
        sweep = run_sweep(GRID, QUICK_OVERRIDES, "eval.episodes=50", out=tmp_path_factory.mktemp("grid"))
    return sweep, update_member.call_count


@pytest.fixture(scope="module")
def sweep(traced_sweep):
    return traced_sweep[0]


@pytest.fixture(scope="module")
def mean_scores(sweep):
    return [result.score["mean"] for result in sweep.ranking]


@pytest.mark.fresh_programs
def test_full_batches_partial_batch_and_confirmation_share_one_program(traced_sweep):
    _, trace_count = traced_sweep
    assert trace_count == 1


def test_member_equals_same_config_and_seed_trained_alone(sweep, tmp_path):
    single_run = train_quietly(load_quick_config("train.lr=3e-3", "task.delay_max=7", "seed=1"), tmp_path)
    sweep_arrays = sweep.run(5).checkpoint().arrays
    for name, expected in single_run.checkpoint().arrays.items():
        np.testing.assert_allclose(sweep_arrays[name][1], expected[0], atol=1e-5, err_msg=name)
    member_lines = drop_timings(sweep.run(5).metrics)[1::2]
    for line, expected in zip(member_lines, drop_timings(single_run.metrics), strict=True):
        assert line | {"member": 0} == pytest.approx(expected, abs=1e-4)


def test_ranking_is_by_descending_score(mean_scores):
    assert mean_scores == sorted(mean_scores, reverse=True)


def test_results_csv_has_each_point_and_seed_in_rank_order(sweep, mean_scores):
    with (sweep.path / "results.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    expected_pairs = [(point, seed) for point in range(8) for seed in (0, 1)]
    assert sorted((int(row["point"]), int(row["seed"])) for row in rows) == expected_pairs
    assert np.reshape([float(row["accuracy"]) for row in rows], (8, 2)).mean(1) == pytest.approx(mean_scores)


def test_winner_score_equals_evaluation_of_its_run(sweep):
    assert gemjax.evaluate(sweep.run(sweep.winner.point), episodes=50)["accuracy"] == sweep.winner.score


def test_best_yaml_is_config_of_winner(sweep):
    assert gemjax.load_config(sweep.path / "best.yaml") == sweep.run(sweep.winner.point).config


def test_confirmation_uses_next_seeds(sweep):
    assert [member["seed"] for member in sweep.confirmation.members] == [2, 3]


def test_each_parameter_has_plot_of_all_scores(sweep, mean_scores):
    assert {path.name for path in (sweep.path / "plots").iterdir()} == {"train.lr.png", "task.delay_max.png"}
    plotted_scores = plot_parameter_scores(sweep, "train.lr").axes[0].lines[0].get_ydata()
    assert sorted(plotted_scores) == sorted(mean_scores)


def test_loaded_sweep_has_same_table(sweep):
    assert format_ranking(gemjax.load_sweep(sweep.path)) == format_ranking(sweep)


def test_target_is_not_reached_with_too_few_trials(sweep):
    assert "0/2" in format_ranking(sweep)


def test_finished_sweep_is_printed_without_training(sweep, capsys):
    with mock.patch.object(trainer.Trainer, "run_updates", side_effect=AssertionError):
        assert cli.main(["sweep", str(sweep.path)]) == 0
    assert capsys.readouterr().out == f"{sweep}\n"


def test_changed_plan_is_refused_in_same_directory(sweep):
    with pytest.raises(gemjax.InputError, match=r"another sweep: base.train.clip \(0.3 there, 0.35 here\)"):
        run_sweep(sweep.path, "train.clip=0.35", out=sweep.path)


def test_non_empty_output_directory_is_refused(sweep):
    with pytest.raises(gemjax.InputError, match="not a sweep directory"):
        run_sweep(sweep.path, out=sweep.path / "points")


def test_sweep_directory_does_not_open_as_run(sweep):
    with pytest.raises(gemjax.InputError, match="is a sweep"):
        gemjax.load_run(sweep.path)


@pytest.fixture(scope="module")
def diverged_sweep(tmp_path_factory):
    """A sweep of three points in one batch. Point 1 gets a NaN reward."""
    base = {"extends": "gymnax", "task.id": "Steady-toy", "eval.episodes": 10}
    tasks = [{"pay": 2.0}, {"pay": 3.0, "poison": 0.01}, {"pay": 1.0}]
    parameters = {"task": {"values": tasks}, "log.project": {"value": "=cmd()"}}
    source = {"base": base, "seeds": 1, "batch": 3, "parameters": parameters}
    return run_sweep(source, QUICK_OVERRIDES, out=tmp_path_factory.mktemp("diverged"))


def test_diverged_point_is_failed_and_ranked_last(diverged_sweep):
    statuses = [(result.point, result.status) for result in diverged_sweep.ranking]
    assert statuses == [(0, "finished"), (2, "finished"), (1, "failed")]
    assert diverged_sweep.rows[-1]["fault"] == "reward"
    assert diverged_sweep.run(1).info["status"] == "failed"


def test_diverged_point_does_not_affect_its_batch(diverged_sweep):
    assert [result.score["mean"] for result in diverged_sweep.ranking[:2]] == [10, 5]


def test_results_csv_escapes_spreadsheet_formula(diverged_sweep):
    assert ",'=cmd()," in (diverged_sweep.path / "results.csv").read_text()
