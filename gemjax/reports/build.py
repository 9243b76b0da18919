"""The entry point `gemjax.report`, which validates its arguments and selects the kind of report."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from gemjax.config.plugins import load_plugins
from gemjax.config.redaction import PathRedactor
from gemjax.fitting.fit import prepare_fit
from gemjax.reports.comparison import build_comparison_sections, build_sweep_sections
from gemjax.reports.files import check_report_files
from gemjax.reports.page import write_page
from gemjax.reports.run_sections import RunReport
from gemjax.runs.evaluation_request import EvaluationRequest, resolve_run
from gemjax.runs.run import Run
from gemjax.runtime.errors import InputError, create_unknown_choice_error
from gemjax.storage.paths import resolve_local_path
from gemjax.sweeps.results import Sweep, load_sweep

MAX_RUNS = 28  # the number of distinct styles that `get_series_style` gives
FIGURE_FORMATS = ("png", "svg")


def report(
    *folders: Run | Sweep | str | Path,
    out: str | Path | None = None,
    format: str = "png",
    member: int = 0,
    checkpoint: str | int = "latest",
    data: str | Path | None = None,
    chance: float | None = None,
    plugins: Iterable[str | Path] = (),
    **columns: Any,
) -> Path:
    """Write a self-contained HTML page about a run, a sweep or several runs.

    An existing page or figure is replaced only if gemjax wrote it and it is unmodified.

    Args:
        *folders: One sweep, or from 1 to 28 runs. Each is an object or the path of its directory.
        out: The path of the page. The default is `report.html` in the first directory.
        format: The format of the figures: `png` or `svg`.
        member: The index of the member to analyse, in a report on one run.
        checkpoint: `latest`, `best`, or the step of a checkpoint.
        data: A table of trials to fit the run to. It requires a single run.
        chance: The accuracy of guessing in `data`, as for `gemjax.fit`.
        plugins: The plugin files or modules that the runs need.
        **columns: The options that describe the columns of `data`, as for `gemjax.fit`.

    Returns:
        The path of the page.

    Raises:
        InputError: An argument is invalid, or the report would overwrite another file.
    """
    if not 1 <= len(folders) <= MAX_RUNS:
        raise InputError(f"a report takes from 1 to {MAX_RUNS} directories, not {len(folders)}.")
    if format not in FIGURE_FORMATS:
        raise create_unknown_choice_error("format", format, FIGURE_FORMATS)
    directories = [resolve_local_path(item.path if isinstance(item, Run | Sweep) else item) for item in folders]
    page_path = _resolve_page_path(out, directories)
    if data is None:
        for name, value in (columns | {"chance": chance}).items():
            if value:
                raise InputError(f"{name}: a report accepts this option only with --data.")
    check_report_files(page_path, format)
    redactor = PathRedactor()
    names = [redactor.label_path(str(directory.resolve())) for directory in directories]
    load_plugins(plugins)

    is_sweep = len(directories) == 1 and (directories[0] / "sweep.json").is_file()
    runs: dict[str, Run] = {}
    if not is_sweep:
        runs = {name: resolve_run(directory) for name, directory in zip(names, directories, strict=True)}
    if data is not None and len(runs) != 1:
        raise InputError("data: a fit needs one run.")

    title = names[0]
    if is_sweep:
        sweep = load_sweep(directories[0])
        introduction = f"A {sweep.plan.settings.method} sweep of {len(sweep.ranking):,} points."
        sections = build_sweep_sections(sweep)
    elif len(runs) > 1:
        title = f"{len(runs)} runs compared"
        introduction = f"The runs are {', '.join(runs)}."
        sections = build_comparison_sections(runs, checkpoint)
    else:
        run = runs[names[0]].held_at(checkpoint)
        # These two calls validate `member` and `data` before any section is computed.
        request = EvaluationRequest.from_run(run, member=member)
        compute_fit = None if data is None else prepare_fit(request, data, chance, "latest", columns)
        introduction = _describe_training(run, member)
        delay_column = str(columns.get("delay") or "delay")
        delay_label = "delay" if delay_column.isdecimal() else delay_column
        sections = RunReport(run, member).build_sections(compute_fit, delay_label)
    write_page(page_path, title, introduction, sections, format)
    return page_path


def _resolve_page_path(out: str | Path | None, directories: Sequence[Path]) -> Path:
    page_path = directories[0] / "report.html" if out is None else resolve_local_path(out)
    if page_path.suffix.lower() not in (".html", ".htm") or page_path.is_dir():
        raise InputError(f"out: {page_path} must be a file whose name ends in .html.")
    return page_path


def _describe_training(run: Run, member: int) -> str:
    """Return a sentence that gives the run's agent, task, training steps and seed count."""
    config = run.config
    faculties = ", ".join(config.agent.get_enabled_faculties()).replace("_", " ")
    agent = f"{config.agent.kind} ({faculties})" if faculties else config.agent.kind
    step_count = int(run.agent_states().update_count[member]) * config.train.steps_per_update
    sentence = f"The agent {agent} was trained on {config.task.id} for {step_count:,} steps"
    if config.seeds > 1:
        sentence += f", with {config.seeds} seeds; after the learning curves, figures are of member {member}"
    return f"{sentence}."
