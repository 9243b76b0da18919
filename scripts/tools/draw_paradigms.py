"""Draw docs/figures/paradigms.png: the screens of one episode of each paradigm."""

import argparse
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np
from matplotlib.figure import Figure

import gemjax
from gemjax.reports.tasks.paradigms_rendering import draw_paradigm_screen
from gemjax.tasks.adapters.factory import create_task
from gemjax.tasks.adapters.task import Task
from gemjax.tasks.paradigms.players import ideal_action

FIGURE_PATH = Path(__file__).resolve().parents[2] / "docs" / "figures" / "paradigms.png"
THREE_ITEM_OVERRIDES = ("task.set_size_min=3", "task.set_size_max=3")
PRESET_OVERRIDES = {
    "change_detection": THREE_ITEM_OVERRIDES,
    "delayed_estimation": THREE_ITEM_OVERRIDES,
    "retro_cue": (*THREE_ITEM_OVERRIDES, "task.cued=1"),
    "serial_recognition": THREE_ITEM_OVERRIDES,
    "n_back": (),
    "bisection": (),
}
VISIBLE_SENSES = ("fovea", "cue", "fixation")
MAX_SCREENS = 7


@dataclass
class Screen:
    """Consecutive steps on which the display does not change.

    Attributes:
        observation: The observation on the first step.
        phase_name: The phase of the first step.
        step_count: The number of steps.
    """

    observation: dict[str, np.ndarray]
    phase_name: str
    step_count: int = 1


def _list_screens(task: Task) -> list[Screen]:
    """Return the screens of one episode of the scripted player."""
    key = jax.random.key(2)
    step_env = jax.jit(task.env.step)
    observation, state = task.env.reset(key, task.params)
    history = []
    screens: list[Screen] = []
    is_done = False
    while not is_done:
        shown = jax.device_get(observation)
        history.append(shown)
        key = jax.random.split(key)[0]
        observation, state, _, is_done, _, info = step_env(key, state, ideal_action(task.env, history), task.params)
        if screens and all(np.array_equal(shown[name], screens[-1].observation[name]) for name in VISIBLE_SENSES):
            screens[-1].step_count += 1
        else:
            screens.append(Screen(shown, task.phase_names[info["phase"]]))
    return screens


def main() -> None:
    """Draw the figure."""
    argparse.ArgumentParser(description=__doc__).parse_args()
    figure = Figure(figsize=(9, 1.45 * len(PRESET_OVERRIDES)), layout="constrained")
    axes_grid = np.asarray(figure.subplots(len(PRESET_OVERRIDES), MAX_SCREENS))
    for (preset, overrides), axes_row in zip(PRESET_OVERRIDES.items(), axes_grid, strict=True):
        screens = _list_screens(create_task(gemjax.load_config(preset, overrides).task))
        for axes, screen in zip(axes_row, screens, strict=False):
            draw_screen = draw_paradigm_screen(axes, 110)
            draw_screen(screen.observation)
            axes.set_xlabel(f"{screen.phase_name}, {screen.step_count}", size=8)
        for axes in axes_row[len(screens) :]:
            axes.set_visible(False)
        axes_row[0].set_ylabel(preset.replace("_", "\n"), family="monospace", size=9)
    figure.savefig(FIGURE_PATH, dpi=90)


if __name__ == "__main__":
    main()
