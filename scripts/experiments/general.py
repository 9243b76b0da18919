"""Evaluate the preset `general` on the hidden rule, on planning, and on the tasks of gemjax's other presets."""

from pathlib import Path

import numpy as np
from jax import Array

import gemjax
from gemjax.runs.run import Run
from gemjax.runtime.types import PRNGKey
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.state import EnvBatch
from gemjax.training.trainer import Trainer
from scripts.experiments.common import compute_interval, evaluate_members, train_preset
from scripts.experiments.dms_trials import create_trial_recorder
from scripts.harness import Checks, run_sections
from scripts.result_records import Quantity, Row, Table

HIDDEN_RULE_COLUMNS = ["Training config", "Steps", "Trials scored", "Accuracy (%)"]
OTHER_TASK_COLUMNS = ["Task of the preset", "Metric", "Score of `general`"]

# Fixed scores of each task's own preset. `general` must reach MIN_REFERENCE_SHARE of them.
MIN_REFERENCE_SHARE = 0.95
REFERENCE_SCORES = {
    "foraging": ("return", 35.3),
    "choice_maze": ("return", 0.575),
    "sequences": ("accuracy", 0.778),
    "memory_chain": ("accuracy", 0.999),
}
REFERENCE_DMS_ACCURACIES = {
    "dms": 0.994,
    "dms_non_match": 0.993,
    "dms_four_targets": 0.983,
    "dms_two_samples": 0.990,
    "dms_distractor": 0.994,
    "dms_long": 0.988,
    "dms_pixels": 0.998,
    "dms_simultaneous": 0.996,
    "dms_repeating": 1.0,
    "dms_compound": 0.993,
    "dms_similar": 0.961,
    "dms_series": 0.998,
}
MIN_NOISY_DMS_ACCURACY = 0.91  # 95% of the reference accuracy of dms_noisy, which is 0.957


def _check_seed_count(
    checks: Checks, description: str, accuracies: np.ndarray, min_accuracy: float, min_seed_count: int
) -> None:
    """Check that at least `min_seed_count` seeds reach `min_accuracy`."""
    checks.check_bound(
        f"{description}: accuracy >= {min_accuracy} in {min_seed_count} of {len(accuracies)} seeds",
        Quantity.from_values(accuracies, 3),
        (accuracies >= min_accuracy).sum() >= min_seed_count,
    )


def _score_first_trial_without_tutor(run: Run) -> np.ndarray:
    """Return each member's accuracy `[M]` on the first scored trial, with the lamps of the tutor trials hidden."""
    tutor_trial_count = dict(run.config.task)["tutor_trials"]

    def hide_tutor_lamps(runner: AgentRunner, envs: EnvBatch) -> EnvBatch:
        is_scored_trial = envs.env_state.series.trial[:, None] >= tutor_trial_count
        lamps_slice = runner.task.spec.get_entry_slice("lamps")
        observation = envs.percept.observation.at[:, lamps_slice].multiply(is_scored_trial)
        return envs.replace(percept=envs.percept.replace(observation=observation))

    def probe_trial_index(runner: AgentRunner, envs: EnvBatch, action: Array, keys: PRNGKey) -> dict[str, Array]:
        return {"trial": envs.env_state.series.trial}

    record_members = create_trial_recorder(Trainer(run.config), probe_trial_index, hide_tutor_lamps, episode_count=500)
    accuracies = []
    for trials in record_members(run.agent_states()):
        is_first_scored_trial = trials["is_live"] & (trials["trial"] == tutor_trial_count)
        accuracies.append((trials["correct"] & is_first_scored_trial).any(0).mean())
    return np.array(accuracies)


def _build_hidden_rule_table(config_label: str, run: Run, accuracy_by_trials: dict[str, Quantity]) -> Table:
    steps = Quantity.from_values(run.config.train.steps)
    rows: list[Row] = [[f"`{config_label}`", steps, label, accuracy] for label, accuracy in accuracy_by_trials.items()]
    return Table(id="hidden_rule", columns=HIDDEN_RULE_COLUMNS, rows=rows)


def _measure_conflict_training(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "wbai", "task.conflict=true", "seeds=10")
    accuracies = evaluate_members(run, "accuracy", 200)
    _check_seed_count(checks, "WBAI with only conflict trials", accuracies, min_accuracy=0.9, min_seed_count=9)

    control_accuracies = _score_first_trial_without_tutor(run)
    control = Quantity.from_mean_and_interval(100 * control_accuracies, 1)
    checks.check_bound("first trial with the tutor's lamps hidden, <= 55%", control, control_accuracies.mean() <= 0.55)
    accuracy_by_trials = {
        "all": Quantity.from_values(100 * accuracies),
        "control: the first, with the tutor's lamps hidden": control,
    }
    return [_build_hidden_rule_table("wbai task.conflict=true", run, accuracy_by_trials)]


def _measure_standard_protocol(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "wbai", "seeds=3", "train.steps=3e6")
    accuracies = evaluate_members(run, "accuracy/conflict", 1000)
    conflict_accuracy = Quantity.from_values(100 * accuracies)
    checks.check_bound(
        "WBAI protocol: mean accuracy on conflict trials, >= 90%", conflict_accuracy, accuracies.mean() >= 0.9
    )
    overall_accuracy = Quantity.from_values(100 * evaluate_members(run, "accuracy", 1000))
    return [_build_hidden_rule_table("wbai", run, {"conflict trials": conflict_accuracy, "all": overall_accuracy})]


def _measure_pixels(runs_directory: Path, checks: Checks) -> list[Table]:
    run = train_preset(runs_directory, "wbai_pixels", "task.conflict=true", "seeds=5")
    accuracies = evaluate_members(run, "accuracy", 200)
    _check_seed_count(checks, "WBAI from pixels", accuracies, min_accuracy=0.9, min_seed_count=4)
    accuracy_by_trials = {"all": Quantity.from_values(100 * accuracies)}
    return [_build_hidden_rule_table("wbai_pixels task.conflict=true", run, accuracy_by_trials)]


def _measure_uniform_actor(runs_directory: Path, checks: Checks) -> list[Table]:
    arguments = ("general", "seeds=3", "train.steps=1e6")
    run = train_preset(runs_directory, *arguments, "agent.practice.share=0.125")
    run_without_practice = train_preset(runs_directory, *arguments, "agent.practice.share=0")
    intact = evaluate_members(run, "accuracy", 2000)
    uniform = evaluate_members(run, "accuracy", 2000, lesions=["actor"])
    unpractised = evaluate_members(run_without_practice, "accuracy", 2000, lesions=["actor"])
    checks.check_bound(
        "accuracy with a uniform actor, >= 0.85", Quantity.from_values(uniform, 3), uniform.min() >= 0.85
    )
    rows: list[Row] = [
        ["Intact", Quantity.from_values(100 * intact)],
        ["Uniform actor", Quantity.from_values(100 * uniform)],
        ["Uniform actor, trained without practice", Quantity.from_values(100 * unpractised)],
    ]
    return [Table(id="uniform_actor", columns=["Agent", "Accuracy of each seed (%)"], rows=rows)]


def _measure_routes(runs_directory: Path, checks: Checks) -> list[Table]:
    rows: list[Row] = []
    for preset in ("revaluation", "detour"):
        run = train_preset(runs_directory, preset, "seeds=5")
        intact_result, lesioned_result = gemjax.vary(
            run, {"lesion": ["none", "deliberation"]}, "task.probe=true", episodes=1000
        )
        for metric, label in {"accuracy": "all", "accuracy/reversed": "the better route changed"}.items():
            intact = np.array([member[metric] for member in intact_result["members"]])
            lesioned = np.array([member[metric] for member in lesioned_result["members"]])
            intact_accuracy = Quantity.from_values(100 * intact)
            lesioned_accuracy = Quantity.from_values(100 * lesioned)
            lesioned_low, _ = compute_interval(lesioned)
            checks.check_bound(f"{preset}: mean {metric}, >= 80%", intact_accuracy, intact.mean() >= 0.8)
            checks.check_bound(
                "without deliberation, not significantly above 50%", lesioned_accuracy, lesioned_low <= 0.5
            )
            rows.append([f"`{preset}`", label, intact_accuracy, lesioned_accuracy])
    columns = ["Preset", "Episodes", "Correct with deliberation (%)", "Correct with deliberation lesioned (%)"]
    return [Table(id="routes", columns=columns, rows=rows)]


def _train_on_preset_task(runs_directory: Path, preset: str, seed_count: int = 1) -> Run:
    """Return a run of `general` with the task and curriculum of `preset`, and twice its steps."""
    settings = gemjax.load_config(preset).model_dump()
    overrides = {
        "task": settings["task"],
        "curriculum": settings["curriculum"],
        "train.steps": 2 * settings["train"]["steps"],
        "seeds": seed_count,
    }
    return gemjax.train(gemjax.load_config("general", overrides), runs_directory / f"general_as_{preset}")


def _measure_preset_task(runs_directory: Path, checks: Checks, preset: str, metric: str, reference_score: float) -> Row:
    [score] = evaluate_members(_train_on_preset_task(runs_directory, preset), metric, 1000)
    checks.check_bound(
        f"task of {preset}: {metric} >= {MIN_REFERENCE_SHARE:.0%} of {reference_score}",
        f"{score:.3f}",
        score >= MIN_REFERENCE_SHARE * reference_score,
    )
    if metric == "accuracy":
        return [f"`{preset}`", "accuracy (%)", Quantity.from_values(100 * score, 1)]
    return [f"`{preset}`", metric, Quantity.from_values(score, digits=3 if reference_score < 1 else 1)]


def _measure_other_tasks(runs_directory: Path, checks: Checks) -> list[Table]:
    rows = []
    for preset, (metric, reference_score) in REFERENCE_SCORES.items():
        rows.append(_measure_preset_task(runs_directory, checks, preset, metric, reference_score))
    return [Table(id="other_tasks", columns=OTHER_TASK_COLUMNS, rows=rows)]


def _measure_dms_variants(runs_directory: Path, checks: Checks) -> list[Table]:
    rows = []
    for preset, reference_accuracy in REFERENCE_DMS_ACCURACIES.items():
        rows.append(_measure_preset_task(runs_directory, checks, preset, "accuracy", reference_accuracy))
    accuracies = evaluate_members(_train_on_preset_task(runs_directory, "dms_noisy", seed_count=5), "accuracy", 1000)
    _check_seed_count(checks, "task of dms_noisy", accuracies, MIN_NOISY_DMS_ACCURACY, min_seed_count=5)
    rows.append(["`dms_noisy`, 5 seeds", "accuracy (%)", Quantity.from_values(100 * accuracies)])
    return [Table(id="other_tasks", columns=OTHER_TASK_COLUMNS, rows=rows)]


SECTIONS = {
    "conflict": _measure_conflict_training,
    "protocol": _measure_standard_protocol,
    "pixels": _measure_pixels,
    "uniform_actor": _measure_uniform_actor,
    "routes": _measure_routes,
    "presets": _measure_other_tasks,
    "matching": _measure_dms_variants,
}

if __name__ == "__main__":
    run_sections("general", __doc__, SECTIONS)
