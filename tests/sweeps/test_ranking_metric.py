"""Ranking a sweep in which some points have no return, because their episodes do not end."""

import json

import pytest

import gemjax
from gemjax.sweeps.benchmark import Benchmark


def load_scored_sweep(directory, key, values, scores):
    """Write and open a sweep of `key`, with a point for each of `values` and of `scores` (return, reward per step)."""
    plan = {"base.task.id": "CartPole-v1", "base.agent.kind": "mlp", f"parameters.{key}.values": values}
    points = [{key: value} for value in values]
    info = {"program": "gemjax", "format": 1, "name": "scored", "plan": plan, "points": points}
    (directory / "sweep.json").write_text(json.dumps(info))
    (directory / "scores").mkdir()
    for point_index, (mean_return, reward_per_step) in enumerate(scores):
        member = {"seed": 0, "steps": 1, "return": mean_return, "reward_per_step": reward_per_step, "fault": None}
        (directory / "scores" / f"{point_index}.0.json").write_text(json.dumps([member]))
    return gemjax.load_sweep(directory)


@pytest.mark.parametrize(
    ("scores", "expected_metric", "expected_ranking"),
    [
        pytest.param([(90, 0.1), (None, 0.2), (10, 0.3)], "reward_per_step", [0.3, 0.2, 0.1], id="missing_return"),
        pytest.param([(90, 0.1), (50, 0.2), (10, 0.3)], "return", [90, 50, 10], id="all_returns"),
    ],
)
def test_ranking_uses_one_metric_for_all_points(scores, expected_metric, expected_ranking, tmp_path):
    sweep = load_scored_sweep(tmp_path, "train.lr", [1e-3, 2e-3, 3e-3], scores)
    assert [result.score["mean"] for result in sweep.ranking] == expected_ranking
    assert sweep.table[0][2] == expected_metric


def test_benchmark_does_not_average_different_metrics(tmp_path):
    sweep = load_scored_sweep(tmp_path, "task.id", ["CartPole-v1", "Acrobot-v1"], [(90, 1), (None, 0.25)])
    assert Benchmark(sweep).table[1:] == [["CartPole-v1", "90"], ["Acrobot-v1 (reward_per_step)", "0.25"]]
