"""Each script builds the tables that its committed record holds, so that a rerun updates the pages without an edit.

Training, evaluation and timing are replaced by stubs. The configs are real, so an invalid override also fails here.
"""

import collections
import importlib
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest

import gemjax
from gemjax.findings.catalogue import FINDINGS
from scripts.benchmarks import host_overhead, speed, suite_speed, sweep_speed
from scripts.benchmarks.command_timing import Timing
from scripts.benchmarks.memorax_search import SearchResult
from scripts.experiments import (
    ablations,
    conditioning,
    deliberation,
    dms,
    human_data,
    integrator,
    kills,
    memory,
    outlier,
    policy,
    popgym_tasks,
    timeline,
    world_model,
)
from scripts.harness import Checks
from scripts.result_records import RESULTS_DIRECTORY, Quantity, read_record

RNG = np.random.default_rng(0)
INTERVAL = {"mean": 0.5, "low": 0.4, "high": 0.6}
TIMING = Timing(
    seconds=9.0,
    peak_megabytes=100.0,
    output="",
    log_lines=[{"member": 0, "step": step, "seconds": step / 10, "accuracy": 1.0} for step in (10, 20)],
)
COLD_TIMING = Timing(seconds=9.0, peak_megabytes=100.0, output="", log_lines=[{"seconds": 5.0}])
SECTIONED_SCRIPTS = (
    "baselines",
    "exploration",
    "foraging",
    "general",
    "gymnasium_tasks",
    "gymnax_tasks",
    "human_data",
    "matching",
    "motivation",
    "pobax_returns",
    "recall",
    "templates",
    "transfer",
)
UNRECORDED_SECTIONS = {
    "exploration/four_targets",
    "exploration/memory_s7",
    "exploration/rocksample",
    "recall/DistantCue",
}
SECTIONS_WITHOUT_TABLES = {
    "foraging/speed",
    "gymnasium_tasks/kills",
    "speed/cores",
    "speed/presets",
    "speed/commands",
}


def collect_measurements():
    """Return a function of the runs directory and the checks for each record that a script writes."""
    measurements = {
        "ablations": ablations.measure_ablations,
        "conditioning": lambda directory, checks: conditioning.measure_dopamine(directory, checks, directory / "a.png"),
        "deliberation": deliberation.measure_deliberation,
        "dms": dms.measure_learning,
        "host_overhead": lambda _, checks: host_overhead.measure_overhead(checks),
        "human_data/fits": lambda directory, checks: human_data.measure_fits(directory, checks, directory),
        "integrator": lambda _, checks: integrator.measure_integrator(checks),
        "kills": lambda _, checks: kills.measure_recovery(checks),
        "memory": memory.measure_long_memory,
        "outlier": outlier.measure_outlier_recovery,
        "policy": policy.measure_policies,
        "popgym_tasks": popgym_tasks.measure_popgym,
        "sweep_speed": lambda _, checks: sweep_speed.measure_sweep(checks),
        "timeline": lambda directory, checks: timeline.measure_timeline(checks, directory),
        "world_model": world_model.measure_world_model,
    }
    modules = {name: importlib.import_module(f"scripts.experiments.{name}") for name in SECTIONED_SCRIPTS}
    for script_name, module in (modules | {"speed": speed, "suite_speed": suite_speed}).items():
        measurements |= {f"{script_name}/{name}": section for name, section in module.SECTIONS.items()}
    return {
        name: measure
        for name, measure in measurements.items()
        if name not in SECTIONS_WITHOUT_TABLES | UNRECORDED_SECTIONS
    }


MEASUREMENTS = collect_measurements()


def stub_constant(value):
    return lambda *args, **kwargs: value


def train_stub(config, *args, **kwargs):
    members = range(config.seeds)
    return SimpleNamespace(
        config=config,
        metrics=[{"member": member, "return": 1.0, "cycles": 1.0, "seconds": 1.0} for member in members],
        steps_to=stub_constant([4096] * config.seeds),
        checkpoint=stub_constant(SimpleNamespace(arrays={"params": np.zeros(2)})),
    )


def evaluate_stub(run, *args, **kwargs):
    members = [collections.defaultdict(RNG.random) for _ in range(run.config.seeds)]
    return {"members": members, "accuracy": INTERVAL, "return": INTERVAL}


def vary_stub(run, grid, *args, **kwargs):
    [values] = grid.values()
    return [evaluate_stub(run) for _ in values]


def sweep_stub(plan, *args, **kwargs):
    task_ids = plan["parameters"].get("task.id", {"values": []})["values"] if isinstance(plan, dict) else []
    return SimpleNamespace(
        best=gemjax.load_config("dms_gru"),
        winner=SimpleNamespace(values=collections.defaultdict(lambda: 0.5)),
        rows=[{"task.id": task_id, "return": 0.5} for task_id in task_ids],
    )


def observe_stub(*args, **kwargs):
    """Return random signals `[animals, steps]`, all within the first episode."""
    shape = (40, 30)
    signals = collections.defaultdict(lambda: RNG.random(shape) < 0.5)
    return signals | {"episode": np.zeros(shape, int), "offer": np.ones((*shape, 16), bool)}


def replicate_stub(*args):
    return [
        {
            "number": number,
            "origin": finding.effect_origin,
            "holds": [True] * 5,
            "figures": {},
            "people": {"figures": finding.human_statistics},
        }
        for number, finding in enumerate(FINDINGS, 1)
    ]


def fit_recovery_stub(run, design, rng):
    estimate = SimpleNamespace(parameters=collections.defaultdict(lambda: INTERVAL))
    fit = SimpleNamespace(best="gem", models=dict.fromkeys(design.true_parameters, estimate))
    return {name: [fit] for name in design.true_parameters}


def create_script_stubs():
    """Return the replacement of each function that trains, simulates or times, by its dotted name."""
    trials = collections.defaultdict(
        lambda: np.ones((3, 4), bool), trace=RNG.random((3, 4, 7)), shuffled_trace=RNG.random((3, 4, 7))
    )
    human_trials = pd.DataFrame({"early": False, "correct": True, "answered": True, "response_time": [2, 3]})
    fitted_model = {"against_gem": INTERVAL, "held_out_log_likelihood": -0.5, "parameters": {}}
    fit = SimpleNamespace(
        to_dict=stub_constant({"subjects": 4, "models": {"gem": fitted_model, "slots": fitted_model}})
    )
    protocol = {"dopamine": RNG.random((8, 12, 8)), "rewarded": RNG.random((8, 12)) < 0.5}
    positions = RNG.random((2, 2000, 2))
    statistics = pd.DataFrame({measure.name: [0.1, 0.2] for measure in world_model.MEASURES})
    task_pool = mock.MagicMock()
    task_pool.return_value.__enter__.return_value.map = lambda _, task_ids: [(0.5, 0)] * len(task_ids)
    agent_timings = speed.AgentTimings(cold=COLD_TIMING, warm=[TIMING])
    agent_labels = [*speed.GEMJAX_ARGUMENTS, *speed.MEMORAX_LABELS.values()]

    experiments = {
        "conditioning.motivation": mock.Mock(condition=stub_constant(collections.defaultdict(lambda: protocol))),
        "deliberation._record_traces": stub_constant([trials, trials]),
        "dms._count_control_answers": stub_constant((np.array([4, 5]), np.array([9, 9]))),
        "foraging._score_scripted_players": stub_constant((30.0, 10.0)),
        "foraging.spatial": mock.Mock(
            track=stub_constant(
                SimpleNamespace(position=positions, estimate=2 * positions, odometry=3 * positions, reward=None)
            ),
            trips=stub_constant({"first": 40.0, "later": 4.0}),
        ),
        "general._score_first_trial_without_tutor": stub_constant(np.array([0.4, 0.5])),
        "gymnasium_tasks._list_popgym_task_ids": stub_constant(["gymnasium/popgym-AutoencodeEasy-v0"]),
        "gymnasium_tasks.ProcessPoolExecutor": task_pool,
        "gymnasium_tasks._measure_sb3_rate": stub_constant(1000.0),
        "gymnasium_tasks._measure_environment_rate": stub_constant(1000.0),
        "gymnasium_tasks.time_training": stub_constant(TIMING),
        "gymnax_tasks.gymnax": SimpleNamespace(registered_envs=["CartPole-v1"]),
        "human_data.format_findings": stub_constant(""),
        "human_data._simulate_members": lambda _, *conditions: [[human_trials]] * len(conditions),
        "human_data._predict_estimation_errors": stub_constant(np.ones(4)),
        "human_data._fit_simulated_data": fit_recovery_stub,
        "integrator.spatial": mock.Mock(),
        "integrator.compute_rat_errors": stub_constant({"learned": 0.02, "stationary": 0.3, "summed": 0.0}),
        "integrator._measure_grid_cells": stub_constant((None, 0.5)),
        "kills.train_with_kills": stub_constant([True]),
        "matching.study": mock.Mock(),
        "motivation.observe": observe_stub,
        "motivation.by_episode": stub_constant(RNG.random((4, 120))),
        "pobax_returns.load_plan": stub_constant(mock.Mock(build_point_config=stub_constant("dms_gru"))),
        "policy.play_episodes": stub_constant([policy.Episode()]),
        "policy._compute_export_error": stub_constant(0.0),
        "templates.SEED_COUNT": 1,
        "templates._check_rivals_separate": mock.Mock(),
        "templates.compute_hits": lambda _, texts: np.ones((len(texts), len(texts[0])), bool),
        "templates._time_step_in_microseconds": stub_constant(1.0),
        "timeline.STREAM_LENGTHS": (1000,),
        "timeline.Figure.savefig": mock.Mock(),
        "timeline._plot_memory": mock.Mock(),
        "timeline._learn_sequence": lambda bank, scale=1: (np.eye(4), np.eye(4), np.ones((4, bank.cells))),
        "timeline._scan_steps": stub_constant((np.ones(2), np.ones((2, 2)))),
        "timeline.Timeline.sequence": stub_constant((np.ones(2), np.ones((2, 2)))),
        "transfer.load_plugins": lambda plugins: (
            None if plugins == ["minigrid"] else gemjax.load_config("dms", plugins=plugins)
        ),
        "world_model._measure_run": stub_constant((statistics, statistics)),
    }
    benchmarks = {
        "host_overhead._profile_training": stub_constant((0.1, [0.6, 0.6, 0.6])),
        "memorax_search.search_settings": stub_constant(SearchResult("s5", ("train.lr=0.003",), [1e6] * 3)),
        "speed._time_all_agents": stub_constant(dict.fromkeys(agent_labels, agent_timings)),
        "suite_speed._measure_environment_rate": stub_constant(1000.0),
        "suite_speed.install_packages": mock.Mock(),
        "suite_speed.memorax_search": mock.MagicMock(),
        "suite_speed.time_command": stub_constant(TIMING),
        "suite_speed.time_training": stub_constant(TIMING),
        "sweep_speed.time_gemjax": stub_constant(TIMING),
        "throughput.measure_matmul_flop_rate": stub_constant(1e9),
        "throughput.create_step_timer": stub_constant(stub_constant(1000.0)),
        "throughput.count_flops_per_step": stub_constant(1000.0),
    }
    return {
        "gemjax.train": train_stub,
        "gemjax.load_run": lambda *args: train_stub(gemjax.load_config("dms")),
        "gemjax.evaluate": evaluate_stub,
        "gemjax.vary": vary_stub,
        "gemjax.sweep": sweep_stub,
        "gemjax.replicate": replicate_stub,
        "gemjax.fit": stub_constant(fit),
        **{f"scripts.experiments.{name}": stub for name, stub in experiments.items()},
        **{f"scripts.benchmarks.{name}": stub for name, stub in benchmarks.items()},
    }


def build_tables(record_name, directory, monkeypatch):
    for target, stub in create_script_stubs().items():
        monkeypatch.setattr(target, stub)
    if record_name == "transfer/minigrid":  # minigrid is not a dependency, so its config cannot load
        monkeypatch.setattr(
            "scripts.experiments.transfer.train_preset", stub_constant(train_stub(gemjax.load_config("dms", "seeds=3")))
        )
    return MEASUREMENTS[record_name](directory, Checks())


def describe_layout(table):
    """Return a table's id, its columns, and each row's label and positions of figures."""
    rows = [(row[0], [isinstance(cell, Quantity) for cell in row]) for row in table.rows]
    return table.id, table.columns, rows


@pytest.mark.parametrize("record_name", MEASUREMENTS)
def test_script_builds_layout_of_committed_record(record_name, tmp_path, monkeypatch):
    tables = build_tables(record_name, tmp_path, monkeypatch)
    expected_tables = read_record(record_name).tables
    assert [describe_layout(table) for table in tables] == [describe_layout(table) for table in expected_tables]


def test_every_record_outside_one_off_has_a_script():
    paths = [path.relative_to(RESULTS_DIRECTORY) for path in RESULTS_DIRECTORY.rglob("*.json")]
    record_names = {path.with_suffix("").as_posix() for path in paths if path.parts[0] != "one_off"}
    assert record_names == set(MEASUREMENTS)
