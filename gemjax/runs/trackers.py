"""Optional copies of a run's logs in Weights & Biases (W&B) and TensorBoard.

Once training has started, a tracker that fails is disabled and the run continues.
"""

import logging
import os
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, override

from gemjax.config.formatting import to_yaml
from gemjax.config.redaction import redact_config
from gemjax.runs.progress import compute_metric_mean
from gemjax.runtime.errors import InputError
from gemjax.runtime.imports import import_optional_module
from gemjax.settings.run import Config, LogSettings
from gemjax.storage.atomic_writes import LogLine, list_score_names

if TYPE_CHECKING:
    from matplotlib.figure import Figure

logger = logging.getLogger("gemjax")

MAX_TRACKED_MEMBERS = 64
"""For a run with more members than this, trackers receive only the mean over members."""

NON_METRIC_KEYS = ("step", "member")
RUN_ID_LENGTH = 12
TENSORBOARD_FLUSH_SECONDS = 10

type NamedFigures = dict[str, Figure]
"""Figures by the name under which a tracker shows them."""


@dataclass(frozen=True)
class TrackerRunInfo:
    """The run that a tracker records.

    Attributes:
        directory: The run directory, which also receives the tracker's files.
        run_id: The `id` in `run.json`, which stays the same when the run resumes.
        start_step: The step from which training starts or resumes.
        is_in_sweep: Whether the run is one of a sweep's points. `WANDB_NAME` and `WANDB_RUN_ID` identify a single run,
            so they are then ignored.
    """

    directory: Path
    run_id: str
    start_step: int
    is_in_sweep: bool


class Tracker(Protocol):
    """A destination for a run's metrics and figures."""

    def write_metrics(self, step: int, values: dict[str, float]) -> None:
        """Record the metrics of one step.

        Args:
            step: The environment steps of each member.
            values: The value of each metric, by name.
        """

    def finish_run(self, figures: NamedFigures, has_failed: bool) -> None:
        """Record the final figures and close the tracker.

        Args:
            figures: The figures, by name.
            has_failed: Whether the run failed or was interrupted.
        """


def generate_run_id() -> str:
    """Return a random hexadecimal identifier for a run."""
    return uuid.uuid4().hex[:RUN_ID_LENGTH]


def check_trackers(config: Config) -> None:
    """Check, before anything is written, that each enabled tracker can start.

    Args:
        config: The run's config.

    Raises:
        InputError: If a tracker's package is missing, `log.project` is invalid, or W&B is online without an API key.
    """
    if config.log.tensorboard:
        import_optional_module("tensorboardX", "tensorboard", "log.tensorboard")
    wandb_mode = get_wandb_mode(config)
    if wandb_mode == "off":
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    wandb = import_optional_module("wandb", "wandb", "log.wandb")
    try:
        wandb.Settings(project=_get_wandb_project(config))
    except (wandb.errors.UsageError, ValueError) as error:
        raise InputError(f"log.project: {error}") from None
    if wandb_mode == "online" and not wandb.login(prompt=False, verify=False):
        raise InputError(
            "log.wandb: online needs an API key. Run `wandb login` or set WANDB_API_KEY, or use log.wandb=offline."
        )


def get_wandb_mode(config: Config) -> Literal["off", "offline", "online"]:
    """Combine `log.wandb` with the environment variable `WANDB_MODE`.

    The variable can disable W&B or keep it offline, but data is uploaded only when `log.wandb=online`.

    Args:
        config: The run's config.

    Returns:
        The more restrictive of the two modes.
    """
    environment_mode = os.environ.get("WANDB_MODE", "").lower()
    if config.log.wandb == "off" or environment_mode == "disabled":
        return "off"
    if environment_mode in ("offline", "dryrun"):
        return "offline"
    return config.log.wandb


def _get_wandb_project(config: Config) -> str:
    """Return `log.project`, or `WANDB_PROJECT` if that is set and the setting has its default value."""
    if config.log.project == LogSettings().project:
        return os.environ.get("WANDB_PROJECT", config.log.project)
    return config.log.project


class WandBTracker(Tracker):
    """Logs to Weights & Biases.

    Online, a resumed run continues the same W&B run. An offline W&B run cannot be resumed, so each start creates a new
    one in the same group.
    """

    def __init__(self, config: Config, run_info: TrackerRunInfo) -> None:
        """Start or resume the W&B run.

        Args:
            config: The run's config, which W&B receives in redacted form.
            run_info: The run to record.
        """
        import wandb

        is_online = get_wandb_mode(config) == "online"
        single_run_variables = {} if run_info.is_in_sweep else dict(os.environ)
        default_id = run_info.run_id if is_online else generate_run_id()
        resume_mode: Any = os.environ.get("WANDB_RESUME", "allow")  # W&B validates it
        self._image_class = wandb.Image
        self._wandb_run = wandb.init(
            mode="online" if is_online else "offline",
            project=_get_wandb_project(config),
            name=single_run_variables.get("WANDB_NAME") or run_info.directory.resolve().name,
            group=os.environ.get("WANDB_RUN_GROUP") or run_info.run_id,
            id=single_run_variables.get("WANDB_RUN_ID") or default_id,
            resume=resume_mode if is_online else None,
            dir=run_info.directory,
            config=redact_config(config).model_dump(),
            reinit="create_new",
            # W&B's metadata would upload the command line, the working directory and the interpreter's path.
            settings=wandb.Settings(console="off", quiet=True, x_disable_meta=True),
        )
        self._wandb_run.define_metric("*", step_metric="step")

    @override
    def write_metrics(self, step: int, values: dict[str, float]) -> None:
        self._wandb_run.log({"step": step, **values})

    @override
    def finish_run(self, figures: NamedFigures, has_failed: bool) -> None:
        import matplotlib.pyplot  # noqa: F401 (wandb uses it without importing it)

        self._wandb_run.log({name: self._image_class(figure) for name, figure in figures.items()})
        self._wandb_run.finish(exit_code=int(has_failed))


class TensorBoardTracker(Tracker):
    """Writes TensorBoard events to `tensorboard/` in the run directory."""

    def __init__(self, config: Config, run_info: TrackerRunInfo) -> None:
        """Open a new event file, which hides any earlier events after `run_info.start_step`.

        Args:
            config: The run's config, which is recorded as text in redacted form.
            run_info: The run to record.
        """
        from tensorboardX import SummaryWriter

        self._last_step = run_info.start_step
        first_step = run_info.start_step + 1
        event_directory = run_info.directory.resolve() / "tensorboard"
        self._summary_writer = SummaryWriter(
            str(event_directory), purge_step=first_step, flush_secs=TENSORBOARD_FLUSH_SECONDS
        )
        config_lines = to_yaml(redact_config(config)).splitlines()
        markdown_code_block = "".join(f"    {line}\n" for line in config_lines)
        self._summary_writer.add_text("config", markdown_code_block, first_step)

    @override
    def write_metrics(self, step: int, values: dict[str, float]) -> None:
        self._last_step = step
        for name, value in values.items():
            self._summary_writer.add_scalar(name, value, step)

    @override
    def finish_run(self, figures: NamedFigures, has_failed: bool) -> None:
        for name, figure in figures.items():
            self._summary_writer.add_figure(name, figure, self._last_step)
        self._summary_writer.close()


class TrackerGroup:
    """All trackers that a config enables. A tracker that raises an exception is disabled, with a warning.

    Attributes:
        active_trackers: The trackers that have not failed.
        has_member_metrics: Whether each member's metrics are logged, in addition to the mean.
    """

    def __init__(self, config: Config, run_info: TrackerRunInfo) -> None:
        """Start the enabled trackers.

        Args:
            config: The run's config.
            run_info: The run to record.
        """
        self.active_trackers: list[Tracker] = []
        self.has_member_metrics = 1 < config.seeds <= MAX_TRACKED_MEMBERS
        tracker_classes: list[type[WandBTracker | TensorBoardTracker]] = []
        if get_wandb_mode(config) != "off":
            tracker_classes.append(WandBTracker)
        if config.log.tensorboard:
            tracker_classes.append(TensorBoardTracker)
        for tracker_class in tracker_classes:
            try:
                self.active_trackers.append(tracker_class(config, run_info))
            except Exception as error:
                _log_tracker_failure(tracker_class, error)

    def write_lines(self, lines: list[LogLine], prefix: str = "") -> None:
        """Log each metric's mean over members as `NAME`, and each member's value as `member_INDEX/NAME`.

        Args:
            lines: One log line for each member. Values that are None are omitted.
            prefix: Text to put before each metric's name.
        """
        if not self.active_trackers or not lines:
            return
        metric_names = [name for name in lines[0] if name not in NON_METRIC_KEYS]
        values = {prefix + name: compute_metric_mean(lines, name) for name in metric_names}
        if self.has_member_metrics:
            for line in lines:
                values |= {f"member_{line['member']}/{prefix}{name}": line[name] for name in metric_names}
        known_values = {name: value for name, value in values.items() if value is not None}
        step = max(line["step"] for line in lines)
        self._call_trackers(lambda tracker: tracker.write_metrics(step, known_values))

    def finish_run(self, create_figures: Callable[[], NamedFigures], has_failed: bool) -> None:
        """Record the final figures and close the trackers.

        Args:
            create_figures: Draws the figures. It is called once for each tracker, and so never if there are none.
            has_failed: Whether the run failed or was interrupted.
        """
        self._call_trackers(lambda tracker: tracker.finish_run(create_figures(), has_failed))

    def _call_trackers(self, action: Callable[[Tracker], None]) -> None:
        """Apply `action` to each active tracker, and disable any for which it raises an exception."""
        for tracker in list(self.active_trackers):
            try:
                action(tracker)
            except Exception as error:
                self.active_trackers.remove(tracker)
                _log_tracker_failure(type(tracker), error)


def _log_tracker_failure(tracker_class: type[Tracker], error: Exception) -> None:
    logger.warning("%s failed and is disabled; metrics.jsonl stays complete. %s", tracker_class.__name__, error)


def plot_learning_curves(lines: list[LogLine]) -> NamedFigures:
    """Plot each score against environment steps, with a curve for each member.

    Args:
        lines: The lines of `metrics.jsonl`.

    Returns:
        A figure named `figures/SCORE` for each score that has any values.
    """
    from matplotlib.figure import Figure

    figures = {}
    for score_name in list_score_names(lines):
        points_by_member: dict[int, list[tuple[int, float]]] = {}
        for line in lines:
            if line.get(score_name) is not None:
                points_by_member.setdefault(line["member"], []).append((line["step"], line[score_name]))
        if not points_by_member:
            continue
        figure = Figure(figsize=(5, 3.2), layout="constrained")
        axes = figure.add_subplot(xlabel="environment steps", ylabel=score_name)
        for points in points_by_member.values():
            steps, scores = zip(*points, strict=True)
            axes.plot(steps, scores, linewidth=1)
        figures[f"figures/{score_name}"] = figure
    return figures
