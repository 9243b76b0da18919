"""Dopamine responses in the Pavlovian conditioning protocols."""

import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from gemjax.analysis.probing import ObservedArrays, observe
from gemjax.reports.page import ReportSection
from gemjax.reports.tasks.interface import ReportContext
from gemjax.runs.evaluation_request import resolve_run
from gemjax.runs.run import Run
from gemjax.runtime.colours import BLUE, GREEN, GREY, ORANGE
from gemjax.runtime.errors import InputError
from gemjax.settings.tasks import ConditioningSettings
from gemjax.tasks.conditioning import CUE_TICK, OUTCOME_TICK, PROTOCOLS, TICKS_PER_TRIAL


def condition(run: Run | str | Path, animals: int = 200) -> dict[str, ObservedArrays]:
    """Run each Pavlovian protocol on naive animals, which are copies of the agent without its lifetime state.

    Args:
        run: A run of the conditioning task, or the path of its directory.
        animals: The number of animals in each protocol.

    Returns:
        For each protocol's name, `dopamine` `[animals, trials, ticks]` and the mask `rewarded` `[animals, trials]`.

    Raises:
        InputError: The run's task is not the conditioning task.
    """
    run = resolve_run(run)
    if not isinstance(run.config.task, ConditioningSettings):
        raise InputError(f"{run.path} is a run of {run.config.task.id}, which has no Pavlovian protocols.")
    shape = (animals, -1, TICKS_PER_TRIAL)
    results: dict[str, ObservedArrays] = {}
    for protocol in PROTOCOLS:
        observed = observe(run, {"task.protocol": protocol}, animals=animals, lesions="experience")
        results[protocol] = {
            "dopamine": observed["dopamine"].reshape(shape),
            "rewarded": observed["rewarded"].reshape(shape).max(-1),
        }
    return results


def plot_conditioning(results: Mapping[str, ObservedArrays]) -> Figure:
    """Return a figure of the mean dopamine at the cue and at the outcome's time, with a panel for each protocol.

    Args:
        results: The result of `condition`.
    """
    figure = Figure(figsize=(10, 6), layout="constrained")
    panels = figure.subplots(2, math.ceil(len(results) / 2), sharex=True, sharey=True).ravel()
    lines = {}
    for axes, (protocol, result) in zip(panels, results.items(), strict=False):
        lines = _draw_dopamine_curves(axes, result)
        first_phase, second_phase, probe = (_format_phase(*phase) for phase in PROTOCOLS[protocol])
        title = f"{protocol}: {first_phase}, {second_phase}, probe {probe[0]}"
        axes.set(title=title, xlabel="trial", ylabel="dopamine")
        axes.label_outer()
    figure.suptitle("+ reward, - none, ! aversive outcome", fontsize=10)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=len(lines), frameon=False)
    return figure


def build_sections(report: ReportContext) -> Iterator[ReportSection]:
    """Yield the section on dopamine in each protocol.

    Args:
        report: The run, its task and its recording.
    """
    caption = "Mean dopamine of 200 naive animals. The vertical line separates a protocol's two phases."
    yield ReportSection("Protocols", caption, plot_conditioning(condition(report.run)))


def _draw_dopamine_curves(axes: Axes, result: ObservedArrays) -> dict[str, Line2D]:
    """Return the lines by label, after drawing one protocol. Its last trial is the probe, which is drawn as a point."""
    dopamine = result["dopamine"][:, :-1]
    is_rewarded = result["rewarded"][:, :-1]
    trial_count = is_rewarded.shape[1]
    trial_numbers = 1 + np.arange(trial_count)
    axes.axhline(0, color=GREY, linewidth=0.5)
    axes.axvline(trial_count / 2 + 0.5, color=GREY, linewidth=0.5)

    reward_means = np.ma.array(dopamine[..., OUTCOME_TICK], mask=~is_rewarded).mean(0)
    omission_means = np.ma.array(dopamine[..., OUTCOME_TICK], mask=is_rewarded).mean(0)
    probe_mean = result["dopamine"][:, -1, CUE_TICK].mean()
    return {
        "at the cue": axes.plot(trial_numbers, dopamine[..., CUE_TICK].mean(0), color=BLUE)[0],
        "at a reward": axes.plot(trial_numbers, reward_means, color=GREEN, linestyle="dashed")[0],
        "without a reward": axes.plot(trial_numbers, omission_means, color=ORANGE, linestyle="dotted")[0],
        "at the probe's cue": axes.plot(trial_count + 2, probe_mean, "o", color=BLUE)[0],
    }


def _format_phase(cues: str, reward_probability: float, aversive_probability: float) -> str:
    """Return the notation for a phase of a protocol, such as `AB+`."""
    if aversive_probability:
        return f"{cues}!"
    return cues + {0.0: "-", 1.0: "+"}.get(reward_probability, "+/-")
