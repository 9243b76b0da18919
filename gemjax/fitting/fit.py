"""The entry point `gemjax.fit`: reading trials, validating them against a run, and fitting the models."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemjax.config.files import Override
from gemjax.evaluation.intervention import Intervention
from gemjax.fitting.data import TrialData
from gemjax.fitting.emulator import check_task_conditions, select_free_parameters, train_emulator
from gemjax.fitting.reading import FilePaths, read_trial_columns
from gemjax.fitting.result import Fit, check_fit_inputs
from gemjax.runs.evaluation_request import EvaluationRequest
from gemjax.runs.run import Run
from gemjax.runtime.errors import InputError

type ReadOptions = Mapping[str, Any]
"""Keyword arguments of `read_trial_columns`: `where`, `map`, `unit`, and a column for each role."""


def fit(
    run: Run | str | Path,
    file: FilePaths,
    *overrides: Override,
    chance: float | None = None,
    member: int = 0,
    checkpoint: str | int = "latest",
    **columns: Any,
) -> Fit:
    """Fit one member of a run, and the standard models of working memory, to a table of trials.

    Args:
        run: A run, or its directory. Its task must have a delay.
        file: A path or a list of paths. If there are several files, each file without a subject column is one subject.
        *overrides: Changes to the run's settings, to make its task closer to your experiment.
        chance: The accuracy of a guess in your experiment. The default is the chance level of the run's task.
        member: The index of the member to fit.
        checkpoint: The checkpoint to load the agent from.
        **columns: How to read the table. `subject`, `correct`, `error`, `response`, `answer`, `delay` and `set_size`
            each take a column's name, or its number counted from 1. `map` replaces values, as in
            `{"delay": {"short": 1, "long": 4}}`. `where` then selects rows, as in `{"group": "control"}`. `unit` is
            the unit of angles: `"degrees"`, `"radians"`, or the number that represents a full circle.

    Returns:
        The trials, and each model's parameters and held-out likelihood.

    Raises:
        InputError: If a file is invalid or ambiguous, or the run's task cannot present its conditions.
        RunError: If the agent answers too few of the simulated trials.
    """
    request = EvaluationRequest.from_run(run, overrides, member=member)
    run_fit = prepare_fit(request, file, chance, checkpoint, columns)
    return run_fit()


def prepare_fit(
    request: EvaluationRequest, file: FilePaths, chance: float | None, checkpoint: str | int, columns: ReadOptions
) -> Callable[[], Fit]:
    """Read and validate the inputs of a fit, and defer the slow computation.

    Args:
        request: The run, member and config to fit.
        file: The path or paths of the trials.
        chance: The accuracy of a guess, or None for the chance level of the run's task.
        checkpoint: The checkpoint to load the agent from.
        columns: How to read the table, as in `fit`.

    Returns:
        A function that simulates the agent and fits all models.

    Raises:
        InputError: If a file is invalid or ambiguous, or the run's task cannot present its conditions.
    """
    task = request.task
    if not hasattr(task.env, "chance") or "task.delay_max" not in request.config.get_traced_values():
        raise InputError(
            f"a fit needs a task with a delay, such as dms or change_detection, not {request.config.task.id}."
        )
    is_circular = getattr(task.env, "has_circular_response", False)
    trial_columns, summary = read_trial_columns(file, is_circular, **columns)
    data = TrialData.from_columns(trial_columns, summary)
    chance_level = task.env.chance if chance is None else chance
    check_fit_inputs(data, chance_level)
    check_task_conditions(request, data)
    if "noise" in select_free_parameters(request, data):
        request = replace(request, intervention=Intervention(has_noise=True))
        request.intervention.check_compatibility(request.config, task)

    def run_fit() -> Fit:
        agent_model = train_emulator(request, data, checkpoint)
        return Fit.from_agent_model(agent_model, data, chance_level)

    return run_fit
