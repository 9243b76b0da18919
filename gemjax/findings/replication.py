"""`gemjax.replicate`: train an agent for each paradigm, and measure every finding on each member."""

import functools
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from gemjax.analysis.trials import TrialSimulator
from gemjax.config.files import Override, parse_overrides
from gemjax.config.formatting import format_table, format_yaml_value
from gemjax.config.loading import load_config
from gemjax.findings.catalogue import FINDINGS, Finding
from gemjax.runs.evaluation_request import EvaluationRequest
from gemjax.runs.loop import train
from gemjax.runtime.errors import InputError
from gemjax.runtime.types import JSONObject, SettingValue
from gemjax.settings.run import Config

EPISODES_PER_CONDITION = 4096  # for each member; some measures request a multiple of this
DEFAULT_SEED_COUNT = 5
MIN_REPLICATION_RATE = 0.8  # the fraction of seeds in which a finding must hold to count in the summary


def replicate(
    out: str | Path, *overrides: Override, only: Iterable[int] = (), progress: bool = True
) -> list[JSONObject]:
    """Test whether trained agents replicate the findings on human working memory.

    One run is trained for each paradigm, or reused if it exists. Each finding is then measured on every member, both
    as trained and with the control that should remove the effect.

    Args:
        out: The directory in which each paradigm gets a run directory.
        *overrides: Changes to the config of every run. The default is `seeds=5`.
        only: The numbers of the findings to test, from 1. The default is all of them.
        progress: Whether to show the progress of training.

    Returns:
        One entry for each finding, as `gemjax findings --json` prints it.

    Raises:
        InputError: If `only` has an unknown number, an override is invalid or sets `task.id`, or the agent lacks a
            setting that a control changes.
    """
    settings = parse_overrides(overrides)
    findings = _select_findings(list(only))
    configs = _load_configs(findings.values(), settings)
    runs = {preset: train(config, Path(out, preset), progress=progress) for preset, config in configs.items()}

    @functools.cache  # findings that share a paradigm share its compiled program
    def get_simulator(paradigm: str) -> TrialSimulator:
        preset, *evaluation_overrides = paradigm.split()
        return TrialSimulator(EvaluationRequest.from_run(runs[preset], evaluation_overrides))

    member_count = next(iter(configs.values())).seeds
    results = []
    for number, finding in findings.items():
        trained_result = _measure_members(finding, get_simulator, member_count, control_settings={})
        control_result = _measure_members(finding, get_simulator, member_count, finding.control_settings)
        results.append(
            {
                "number": number,
                "claim": finding.claim,
                "origin": finding.effect_origin,
                "people": {"source": finding.citation, "figures": finding.human_statistics},
                **trained_result,
                "control": {"settings": finding.control_settings, **control_result},
            }
        )
    return results


def _select_findings(numbers: list[int]) -> dict[int, Finding]:
    """Return the findings with these numbers, by number, or all findings if `numbers` is empty."""
    all_findings = dict(enumerate(FINDINGS, 1))
    unknown_numbers = set(numbers) - all_findings.keys()
    if unknown_numbers:
        raise InputError(
            f"only: there is no finding {min(unknown_numbers)}. They are numbered from 1 to {len(FINDINGS)}."
        )
    return {number: all_findings[number] for number in numbers or all_findings}


def _load_configs(findings: Collection[Finding], settings: dict[str, SettingValue]) -> dict[str, Config]:
    """Return the config of each preset that `findings` use, after checking that it supports their controls."""
    if "task.id" in settings:
        raise InputError("task.id: this cannot be overridden, because each finding has a paradigm of its own.")
    presets = dict.fromkeys(_get_preset_name(paradigm) for finding in findings for paradigm in finding.paradigms)
    configs = {preset: load_config(preset, {"seeds": DEFAULT_SEED_COUNT}, settings) for preset in presets}
    for finding in findings:
        config = configs[_get_preset_name(finding.paradigms[0])]
        missing_keys = finding.control_settings.keys() - config.get_traced_values().keys()
        if missing_keys:
            raise InputError(f"the findings need an agent with the setting {min(missing_keys)}, for a control.")
    return configs


def _get_preset_name(paradigm: str) -> str:
    return paradigm.split()[0]


def _measure_members(
    finding: Finding,
    get_simulator: Callable[[str], TrialSimulator],
    member_count: int,
    control_settings: dict[str, float],
) -> JSONObject:
    """Return whether `finding` `holds` for each member, and as `figures` the finite means of its statistics."""
    measurements = []
    for member_index in range(member_count):
        trial_sources = [
            functools.partial(_play_condition, get_simulator(paradigm), member_index, control_settings)
            for paradigm in finding.paradigms
        ]
        measurements.append(finding.measure_fn(*trial_sources))
    means = pd.DataFrame([measurement.statistics for measurement in measurements]).mean()
    return {
        "holds": [bool(measurement.is_replicated) for measurement in measurements],
        "figures": {name: float(mean) for name, mean in means.items() if np.isfinite(mean)},
    }


def _play_condition(
    simulator: TrialSimulator,
    member_index: int,
    control_settings: dict[str, float],
    episode_multiplier: int = 1,
    **task_settings: float,
) -> pd.DataFrame:
    """Return one member's trials under `task_settings`. With three arguments bound, this is a `PlayTrialsFn`."""
    # A setting with a range is fixed through `NAME_min` and `NAME_max`. The simulator ignores keys that do not exist.
    settings = {}
    for name, value in task_settings.items():
        for suffix in ("", "_min", "_max"):
            settings[f"task.{name}{suffix}"] = value
    episode_count = episode_multiplier * EPISODES_PER_CONDITION
    if simulator.max_trials_per_episode > 1:
        episode_count //= 2
    return simulator(episode_count, settings | control_settings, member_index)


def format_findings(results: list[JSONObject]) -> str:
    """Format the text that `gemjax findings` prints.

    Args:
        results: The result of `replicate`.

    Returns:
        A paragraph for each finding, with its statistics averaged over seeds, and a summary line.
    """
    paragraphs = [_format_finding(result) for result in results]
    replicated_count = sum(np.mean(result["holds"]) >= MIN_REPLICATION_RATE for result in results)
    summary = f"{replicated_count} of {len(results)} findings hold in at least {MIN_REPLICATION_RATE:.0%} of the seeds."
    return "\n\n".join([*paragraphs, summary])


def _format_finding(result: JSONObject) -> str:
    """Return a finding's claim, its seed counts, and a table of its statistics for the agent, people and control."""
    control = result["control"]
    control_settings = ", ".join(f"{key}={format_yaml_value(value)}" for key, value in control["settings"].items())
    columns = (result["figures"], result["people"]["figures"], control["figures"])
    rows = [["", "GEM", "people", "control"]]
    for name in result["figures"]:
        cells = [f"{column[name]:.3g}" if name in column else "" for column in columns]
        rows.append([name, *cells])
    heading = f"{result['number']}. {result['claim']} ({result['people']['source']})"
    outcome = (
        f"Holds in {_format_seed_count(result['holds'])}; {result['origin']}. "
        f"With the control, {control_settings}: {_format_seed_count(control['holds'])}."
    )
    return "\n".join([heading, outcome, format_table(rows)])


def _format_seed_count(replication_flags: list[bool]) -> str:
    return f"{sum(replication_flags)} of {len(replication_flags)} seeds"
