"""Sweeps over tasks."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from grid_sweep import run_sweep
from helpers import SMALL_OVERRIDES, STEPS_PER_UPDATE, TOY_TASKS_PLUGIN

import gemjax
from gemjax.sweeps.benchmark import Benchmark, compute_interquartile_mean
from gemjax.sweeps.plan import load_plan

TASK_IDS = ["Steady-toy", "CartPole-v1"]
SOURCE = {
    "base": {"extends": "gymnax", "agent.kind": "mlp", "eval.episodes": 20},
    "seeds": 2,
    "parameters": {"task.id": {"values": TASK_IDS}, "train.lr": {"values": [1e-3, 1e-2]}},
}
OVERRIDES = [*SMALL_OVERRIDES, "devices=1", f"train.steps={2 * STEPS_PER_UPDATE}"]


def test_interquartile_mean_drops_tails():
    assert compute_interquartile_mean([np.array([-90.0, 1]), np.array([3.0, 50])])["mean"] == 2


def test_interquartile_mean_resamples_only_within_tasks():
    equal_seeds = [np.full(3, float(task_index)) for task_index in range(8)]
    assert compute_interquartile_mean(equal_seeds) == {"mean": 3.5, "low": 3.5, "high": 3.5}


def test_interquartile_mean_interval_has_expected_width():
    interval = compute_interquartile_mean(list(np.random.default_rng(0).normal(size=(20, 10))))
    assert 0.2 < interval["high"] - interval["low"] < 0.4  # 2 * 1.96 * 1.1 / sqrt(200) is 0.3


def test_table_of_many_agents_is_transposed():
    benchmark = Benchmark(SimpleNamespace(plan=load_plan(SOURCE, plugins=[TOY_TASKS_PLUGIN])))
    stopped_result = SimpleNamespace(status="stopped", score=None)
    vars(benchmark)["results_by_agent"] = {f"agent {index}": {"task": stopped_result} for index in range(7)}
    assert benchmark.table == [["agent", "task"], *([f"agent {index}", "stopped"] for index in range(7))]


def test_tpe_over_tasks_is_refused(tmp_path):
    with pytest.raises(gemjax.InputError, match="different tasks"):
        run_sweep(SOURCE, "method=tpe", "trials=4", out=tmp_path)


@pytest.mark.long
class TestTrainedBenchmark:
    @pytest.fixture(scope="class")
    @classmethod
    def sweep(cls, tmp_path_factory):
        return run_sweep(SOURCE, OVERRIDES, out=tmp_path_factory.mktemp("benchmark"))

    def test_points_are_ranked_within_each_task(self, sweep):
        results = pd.read_csv(sweep.path / "results.csv")
        assert results.groupby("task.id")["rank"].apply(set).tolist() == [{1, 2}, {1, 2}]

    def test_there_is_no_winner_or_confirmation(self, sweep):
        assert sweep.winner is None
        assert not list(sweep.path.glob("points/*fresh"))

    def test_printed_table_has_row_for_each_task_and_aggregate(self, sweep):
        row_labels = [line.split()[0] for line in repr(sweep).splitlines()[1:]]
        assert row_labels == ["task", *TASK_IDS, "mean", "interquartile"]

    def test_benchmark_csv_aggregates_results_csv(self, sweep):
        results = pd.read_csv(sweep.path / "results.csv")
        table = pd.read_csv(sweep.path / "benchmark.csv")
        agent_results = results[results["train.lr"] == 1e-3]
        cartpole_returns = agent_results[agent_results["task.id"] == "CartPole-v1"]["return"]
        means = table[table.agent == "train.lr=0.001"].set_index("task")["mean"]
        assert means["CartPole-v1"] == pytest.approx(cartpole_returns.mean())
        assert means["interquartile mean"] == pytest.approx(np.sort(agent_results["return"])[1:3].mean())

    def test_profiles_decrease_from_one(self, sweep):
        profiles = pd.read_csv(sweep.path / "profiles.csv").groupby("agent")["mean"]
        assert profiles.max().tolist() == [1, 1]
        assert profiles.is_monotonic_decreasing.all()

    def test_curves_cover_every_task(self, sweep):
        assert set(pd.read_csv(sweep.path / "curves.csv").task) == set(TASK_IDS)

    def test_report_has_benchmark_sections(self, sweep):
        page = gemjax.report(sweep).read_text("utf-8")
        for title in ("Tasks by agents", "Interquartile", "Performance profiles", "by task"):
            assert title in page

    def test_halving_promotes_within_each_task(self, tmp_path):
        sweep = run_sweep(SOURCE, OVERRIDES, "halving.rungs=2", out=tmp_path)
        assert [result.status for result in sweep.ranking] == ["finished", "stopped"] * 2
