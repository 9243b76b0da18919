"""Random search and TPE."""

import collections

import pytest

from gemjax.sweeps.plan import load_plan
from gemjax.sweeps.search import propose_points


def sample_points(parameters, trials):
    plan = load_plan({"base": "dms", "method": "random", "trials": trials, "parameters": parameters})
    return propose_points(plan, plan.point_count)


@pytest.fixture(scope="module")
def random_points():
    parameters = {
        "train.gamma": {"min": 0, "max": 1},
        "task.delay_max": {"min": 2.0, "max": 5.0},
        "train.lr": {"min": 1e-5, "max": 1e-1, "distribution": "log_uniform_values"},
    }
    return sample_points(parameters, trials=400)


def test_real_setting_with_integer_bounds_is_sampled_continuously(random_points):
    assert len({point["train.gamma"] for point in random_points}) > 300


def test_integer_setting_with_float_bounds_is_sampled_uniformly(random_points):
    counts = collections.Counter(point["task.delay_max"] for point in random_points)
    assert sorted(counts) == [2, 3, 4, 5]
    assert all(70 < count < 130 for count in counts.values())


def test_logarithmic_range_is_uniform_in_logarithm(random_points):
    assert 170 < sum(point["train.lr"] < 1e-3 for point in random_points) < 230


def test_small_space_is_exhausted_without_repeats():
    points = sample_points({"train.lr": {"values": [1e-3, 3e-3]}}, trials=50)
    assert sorted(point["train.lr"] for point in points) == [1e-3, 3e-3]


def compute_error(point):
    """Return the distance from the optimum, which is an LSTM with a discount of 0.3."""
    return abs(point["train.gamma"] - 0.3) + (point["agent.kind"] != "lstm")


def is_valid(point):
    return point["train.gamma"] > 0.1


def run_tpe(goal):
    parameters = {"train.gamma": {"min": 0, "max": 1}, "agent.kind": {"values": ["gru", "lstm", "mlp"]}}
    plan = load_plan({"base": "dms", "method": "tpe", "trials": 48, "metric.goal": goal, "parameters": parameters})
    sign = -1 if goal == "maximize" else 1
    points = []
    for round_indices in plan.rounds:
        scores = [(0, sign * compute_error(point)) for point in points]
        points += propose_points(plan, len(round_indices), points, scores, is_valid)
    return points


@pytest.fixture(scope="module", params=["maximize", "minimise"])
def tpe_search(request):
    """The goal, and the points that TPE proposes for it."""
    return request.param, run_tpe(request.param)


def test_tpe_approaches_optimum(tpe_search):
    _, points = tpe_search
    random_mean, random_standard_error = 0.96, 0.13  # of the error of 16 random points
    assert sum(map(compute_error, points[-16:])) / 16 < random_mean - 3 * random_standard_error


def test_tpe_skips_invalid_points_after_first_round(tpe_search):
    _, points = tpe_search
    assert all(map(is_valid, points[8:]))


def test_tpe_is_deterministic(tpe_search):
    goal, points = tpe_search
    assert run_tpe(goal) == points
