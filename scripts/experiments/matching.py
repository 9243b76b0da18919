"""Compare GEM with the tuned GRU on the match-to-sample family, and draw docs/figures/matching-curves.png."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import gemjax
from gemjax import study
from gemjax.runs.run import Run
from scripts.experiments.common import evaluate_members, get_steps_to_accuracy, train_preset
from scripts.harness import MEASURE_COLUMNS, Checks, run_sections
from scripts.result_records import REPOSITORY_ROOT, Quantity, Row, Table

EPISODE_COUNT = 1000
PERCENT_LIMITS = (0, 100)
FIGURE_PATH = REPOSITORY_ROOT / "docs" / "figures" / "matching-curves.png"
MAIN_PRESETS = ("dms_non_match", "dms_four_targets", "dms_two_samples", "dms_distractor", "dms_long", "dms_pixels")
OTHER_PRESETS = ("dms_simultaneous", "dms_repeating", "dms_compound", "dms_similar", "dms_noisy", "dms_series")
LEARNING_SETTINGS = ("lr", "lr_halving", "entropy", "gamma", "gae_lambda", "clip", "value_weight")
NOISE_CONDITIONS = {"no noise": (0, 0), "sensory noise 0.5": (0.5, 0), "memory noise 0.5": (0, 0.5)}
"""The sensory noise and the memory noise of each curve."""
DELAYS = [2, 5, 10, 20, 40, 80, 160]
FOIL_SIMILARITIES = [0, 0.2, 0.4, 0.6, 0.8, 0.9, 1]


def _train_tuned_gru(runs_directory: Path, preset: str) -> Run:
    """Return a GRU run with the task and steps of `preset`, and the learning settings of `dms_gru`."""
    tuned_settings = gemjax.load_config("dms_gru").train
    overrides = {f"train.{name}": getattr(tuned_settings, name) for name in LEARNING_SETTINGS}
    config = gemjax.load_config(preset, "seeds=5", "agent.kind=gru", overrides)
    return gemjax.train(config, runs_directory / f"{preset}_tuned_gru")


def _compare_agents(
    runs_directory: Path, checks: Checks, label: str, preset: str, min_percent: float, overrides: Sequence[str] = ()
) -> Row:
    """Return a row without its last cell: both agents' accuracy on `preset`, evaluated with `overrides`."""
    gem_run = train_preset(runs_directory, preset, "seeds=5")
    gru_run = _train_tuned_gru(runs_directory, preset)
    gem_percents = 100 * evaluate_members(gem_run, "accuracy", EPISODE_COUNT, overrides=overrides)
    gru_percents = 100 * evaluate_members(gru_run, "accuracy", EPISODE_COUNT, overrides=overrides)
    checks.check_bound(
        f"{label}: final accuracy >= {min_percent}% in 4 of 5 seeds",
        Quantity.from_values(gem_percents, 1),
        (gem_percents >= min_percent).sum() >= 4,
    )
    return [
        label,
        Quantity.from_values(gem_run.config.train.steps),
        Quantity.from_mean_and_interval(gem_percents, 1, PERCENT_LIMITS),
        Quantity.from_mean_and_interval(gru_percents, 1, PERCENT_LIMITS),
    ]


def _measure_variants(runs_directory: Path, checks: Checks) -> list[Table]:
    rows: list[Row] = []
    for preset in MAIN_PRESETS:
        cells = _compare_agents(runs_directory, checks, f"`{preset}`", preset, min_percent=90)
        steps = get_steps_to_accuracy(train_preset(runs_directory, preset, "seeds=5"), 0.9)
        checks.check_bound(
            "steps to 90%, <= 3M in 4 of 5 seeds", Quantity.from_values(steps), (steps <= 3e6).sum() >= 4
        )
        rows.append([*cells, Quantity.from_values(np.median(steps))])

    seconds = train_preset(runs_directory, "dms_pixels", "seeds=5").metrics[-1]["seconds"]
    checks.check_bound("seconds to train 5 seeds of dms_pixels, <= 900", f"{seconds:.0f}", seconds <= 900)

    transfer_tests = [
        ("`dms_pixels`, tested on six unseen shapes", "dms_pixels", ["task.first_shape=6"]),
        ("`dms`, tested at delay 40", "dms", ["task.delay_min=40", "task.delay_max=40"]),
    ]
    for label, preset, overrides in transfer_tests:
        cells = _compare_agents(runs_directory, checks, label, preset, min_percent=85, overrides=overrides)
        rows.append([*cells, None])
    columns = ["Preset", "Steps", "GEM (%)", "Tuned GRU (%)", "GEM's median steps to 90%"]
    return [Table(id="variants", columns=columns, rows=rows)]


def _evaluate_curves(
    runs_by_set_size: dict[int, Run], sensory_noise: float, memory_noise: float
) -> dict[str, pd.DataFrame]:
    """Return the accuracy and its interval along each axis of the figure."""
    noise_override = f"task.sensory_noise={sensory_noise}"

    def vary_setting(key: str, values: Sequence[float]) -> pd.DataFrame:
        results = gemjax.vary(
            runs_by_set_size[1], {key: values}, noise_override, episodes=EPISODE_COUNT, noise=memory_noise
        )
        return pd.DataFrame([result["accuracy"] for result in results], index=values)

    set_size_accuracies = [
        gemjax.evaluate(run, noise_override, episodes=EPISODE_COUNT, noise=memory_noise)["accuracy"]
        for run in runs_by_set_size.values()
    ]
    return {
        "delay (steps)": vary_setting("task.delay_min,task.delay_max", DELAYS),
        "set size": pd.DataFrame(set_size_accuracies, index=list(runs_by_set_size)),
        "foil similarity": vary_setting("task.foil_similarity", FOIL_SIMILARITIES),
    }


def _measure_curves(runs_directory: Path, checks: Checks) -> list[Table]:
    runs_by_set_size = {
        1: train_preset(runs_directory, "dms", "seeds=5"),
        2: train_preset(runs_directory, "dms_two_samples", "seeds=5"),
        3: train_preset(runs_directory, "dms", "seeds=5", "task.samples=3", "task.sample_steps=6"),
    }
    curves_by_axis: dict[str, dict[str, pd.DataFrame]] = {}
    for condition, (sensory_noise, memory_noise) in NOISE_CONDITIONS.items():
        for axis_label, curve in _evaluate_curves(runs_by_set_size, sensory_noise, memory_noise).items():
            curves_by_axis.setdefault(axis_label, {})[condition] = curve
            points = ", ".join(f"{level}: {accuracy:.1%}" for level, accuracy in curve["mean"].items())
            checks.print_note(f"accuracy by {axis_label}, {condition}", points)
    study.plot_families(curves_by_axis, "accuracy").savefig(FIGURE_PATH, dpi=90)

    accuracies = evaluate_members(runs_by_set_size[1], "accuracy", EPISODE_COUNT, overrides=["task.samples=2"])
    row: Row = [
        "Accuracy with two samples, after training with one (%)",
        Quantity.from_mean_and_interval(100 * accuracies),
    ]
    return [Table(id="set_size_transfer", columns=MEASURE_COLUMNS, rows=[row])]


def _measure_other_presets(runs_directory: Path, checks: Checks) -> list[Table]:
    rows: list[Row] = []
    for preset in OTHER_PRESETS:
        accuracies = evaluate_members(train_preset(runs_directory, preset, "seeds=2"), "accuracy", 2000)
        rows.append([f"`{preset}`", Quantity.from_values(100 * accuracies, 1)])
    series_run = train_preset(runs_directory, "dms_series", "seeds=2")
    for metric, label in {"accuracy": "all trials", "accuracy/familiar": "familiar trials"}.items():
        accuracies = evaluate_members(series_run, metric, EPISODE_COUNT, memory_noise=1)
        rows.append([f"`dms_series` with memory noise 1, {label}", Quantity.from_values(100 * accuracies, 1)])
    return [Table(id="other_presets", columns=["Preset", "GEM's accuracy in each seed (%)"], rows=rows)]


SECTIONS = {"variants": _measure_variants, "curves": _measure_curves, "others": _measure_other_presets}

if __name__ == "__main__":
    run_sections("matching", __doc__, SECTIONS)
