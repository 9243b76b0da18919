"""Draw docs/figures/matching.png: one screen from each phase of each match-to-sample preset."""

import argparse
import math
from pathlib import Path

import jax
import numpy as np
from jax import Array
from matplotlib.figure import Figure, SubFigure

import gemjax
from gemjax.config.files import list_presets
from gemjax.reports.tasks.dms_rendering import draw_dms_screen
from gemjax.runtime.types import PRNGKey
from gemjax.tasks.adapters.factory import create_task
from gemjax.tasks.adapters.task import Task
from gemjax.tasks.dms import DMSPhase, DMSState, IdealPlayer

FIGURE_PATH = Path(__file__).resolve().parents[2] / "docs" / "figures" / "matching.png"
EXCLUDED_PRESETS = ("dms_gru", "dms_gpu", "dms_costs")
PRESETS_PER_ROW = 2

type EpisodeCarry = tuple[dict[str, Array], DMSState, IdealPlayer]
"""The observation, the task's state and the scripted player."""


def _play_episode(task: Task, step_count: int) -> dict[str, np.ndarray]:
    """Return the labels `[T, ...]` of `step_count` steps of the scripted player."""

    def run_step(carry: EpisodeCarry, key: PRNGKey) -> tuple[EpisodeCarry, dict[str, Array]]:
        observation, state, player = carry
        player, action = player.select_action(task.env, observation)
        observation, state, *_, info = task.env.step(key, state, action, task.params)
        labels = {name: value for name, value in info.items() if name != "final_observation"}
        return (observation, state, player), labels

    keys = jax.random.split(jax.random.key(3), step_count + 1)
    observation, state = task.env.reset(keys[0], task.params)
    _, labels = jax.lax.scan(run_step, (observation, state, IdealPlayer.from_env(task.env)), keys[1:])
    return jax.device_get(labels)


def _select_step(labels: dict[str, np.ndarray], phase: int) -> int | None:
    """Return the latest of the steps that show the most items in the first occurrence of `phase`, if it occurs."""
    phases = labels["phase"]
    item_counts = labels["shown"].sum(1)
    for steps in np.split(np.arange(len(phases)), 1 + np.flatnonzero(np.diff(phases))):
        if phases[steps[0]] == phase:
            return int(max(steps, key=lambda step: (item_counts[step], step)))
    return None


def _draw_preset(panel: SubFigure, preset: str) -> None:
    settings = gemjax.load_config(preset).task
    task = create_task(settings)
    labels = _play_episode(task, int(settings.get_max_episode_steps()))
    panel.suptitle(preset, family="monospace")
    for phase, axes in enumerate(panel.subplots(1, len(DMSPhase))):
        step = _select_step(labels, phase)
        axes.set(xticks=[], yticks=[], visible=step is not None)
        if step is not None:
            draw_screen = draw_dms_screen(axes, task.env)
            draw_screen({name: values[step] for name, values in labels.items()})
            axes.set_xlabel(f"{task.phase_names[phase]}, {step}", size=8)


def main() -> None:
    """Draw the figure."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    presets = [name for name in list_presets() if name.startswith(("dms", "wbai")) and name not in EXCLUDED_PRESETS]
    row_count = math.ceil(len(presets) / PRESETS_PER_ROW)
    figure = Figure(figsize=(11, 1.75 * row_count), layout="constrained")
    panels = np.asarray(figure.subfigures(row_count, PRESETS_PER_ROW, wspace=0.06))
    for preset, panel in zip(presets, panels.flat, strict=False):
        _draw_preset(panel, preset)
    figure.savefig(FIGURE_PATH, dpi=85)


if __name__ == "__main__":
    main()
