"""The sweep directory, which any number of workers share through leases."""

import contextlib
import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import filelock

from gemjax.config.files import ConfigLayer
from gemjax.config.formatting import format_yaml_value
from gemjax.runs import provenance
from gemjax.runs.directory import RunDirectory
from gemjax.runs.migrations import RUN_FORMAT_VERSION, collect_earlier_derived_values
from gemjax.runs.replaced_memories import check_memory_record, create_memory_record
from gemjax.runtime.errors import InputError
from gemjax.runtime.types import JSONObject
from gemjax.settings.removed import is_removed_setting
from gemjax.settings.run import Config
from gemjax.storage import buckets, leases
from gemjax.storage.atomic_writes import PARTIAL_SUFFIX, LogLine, read_header, write_file_atomically, write_header
from gemjax.sweeps.plan import SweepPlan
from gemjax.sweeps.space import SweepPoint

logger = logging.getLogger("gemjax")

FIRST_RUN_FORMAT_KEY = "first_run_format"  # absent if the sweep started with run format 10 or earlier
SWEEP_FORMAT_VERSION = 1
HEADER_FILE = "sweep.json"
HEADER_TYPES = {"name": str, "plan": dict, "points": list}
OPTIONAL_PLAN_KEYS = (
    "base.agent.scale_felt",
    "base.train.checkpoint_minutes",
    "base.task.step_mask.enabled",
    "base.task.text_encoding.enabled",
)
"""Keys that a plan lists if its base is a whole config, but that an earlier release's plan of the same sweep lacks."""

type ProvenanceRecords = dict[str, dict[str, str]]
"""The header's `inputs` and `sources` (digests by name) and `versions` (versions by package)."""


@dataclass(frozen=True)
class SweepJob:
    """The unit of work: training one point up to one rung, and scoring it.

    Attributes:
        point_index: The point's position in the sweep's list of points.
        rung: The stage of successive halving, from 0.
        is_confirmation: Whether it retrains the winner on seeds that took no part in the ranking.
    """

    point_index: int
    rung: int
    is_confirmation: bool = False

    @property
    def run_name(self) -> str:
        """The name of the job's run directory, which all rungs of a point share."""
        return f"{self.point_index}-fresh" if self.is_confirmation else str(self.point_index)


@dataclass(frozen=True)
class SweepDirectory:
    """The files of one sweep: its header, a run for each point, and a score for each finished job.

    Attributes:
        path: The directory.
    """

    path: Path
    _leases: dict[str, filelock.SoftFileLease] = field(default_factory=dict, repr=False, compare=False)

    def read_info(self) -> JSONObject:
        """Read the header.

        Returns:
            The sweep's `name`, its `plan` as dotted keys without removed settings, the `points` proposed so far, and
            any provenance records.

        Raises:
            InputError: The directory holds no sweep, or its header is corrupt.
        """
        info = read_header(self.path, "sweep", SWEEP_FORMAT_VERSION)
        if not all(isinstance(info.get(key), expected) for key, expected in HEADER_TYPES.items()):
            raise InputError(f"{self.path / HEADER_FILE} is damaged: it needs a name, a plan and points.")
        plan = {key: value for key, value in info["plan"].items() if not is_removed_setting(key.removeprefix("base."))}
        return info | {"plan": plan}

    def call_with_lease[Result](self, function: Callable[[], Result]) -> Result:
        """Call a function as the only writer of the files that all points share.

        Args:
            function: The function. It is called again if the lease is lost meanwhile, so it must be idempotent.

        Returns:
            The function's result.
        """
        while True:
            with contextlib.suppress(leases.LeaseLostError), leases.hold_lease(self._get_lease("sweep")):
                return function()

    def join_sweep(self, plan: SweepPlan, records: ProvenanceRecords) -> None:
        """Start the sweep in an empty directory, or check that the directory already holds it.

        Args:
            plan: The sweep's plan.
            records: The current provenance, which is checked against the header and then written to it.

        Raises:
            InputError: The directory holds something else, an input has changed, or it cannot be written.
        """
        try:
            startup_names = ("locks", HEADER_FILE + PARTIAL_SUFFIX)
            has_files = any(entry.name not in startup_names for entry in self.path.glob("*"))
            # Check for the header after the listing, since another worker may be writing it now.
            if has_files and not (self.path / HEADER_FILE).exists():
                raise InputError(f"{self.path} is not empty and is not a sweep directory. Choose another --out.")
            if has_files:
                self.read_info()  # refuse an unreadable header before anything is written
            (self.path / "locks").mkdir(parents=True, exist_ok=True)
            self.call_with_lease(lambda: self._update_header(plan, records))
        except OSError as error:
            raise InputError(f"{self.path}: cannot write there: {error.strerror}.") from None

    def restore_derived_values(self, job: SweepJob, config: Config) -> Config:
        """Apply the values that were derived when a job's run started.

        Args:
            job: The job.
            config: Its config, as the plan gives it now.

        Returns:
            `config` with the stored derived values. If the run has not started, it has the defaults of the sweep's
            first runs, so that the points stay comparable.
        """
        run_directory = RunDirectory(self.get_run_path(job))
        if not (run_directory.path / "config.yaml").exists():
            first_run_format = self.read_info().get(FIRST_RUN_FORMAT_KEY, 10)
            return config.with_derived_values(collect_earlier_derived_values(first_run_format))
        return config.with_derived_values(run_directory.read_config().derived_values)

    def get_or_propose_points(
        self, count: int, propose: Callable[[list[SweepPoint]], list[SweepPoint]]
    ) -> list[SweepPoint]:
        """Return the sweep's first `count` points. The first worker that needs more adds them to the header.

        Args:
            count: The number of points needed.
            propose: A function from the stored points to the missing ones.
        """

        def extend_points() -> list[SweepPoint]:
            info = self.read_info()
            if len(info["points"]) < count:
                info["points"] += propose(info["points"])
                write_header(self.path, "sweep", SWEEP_FORMAT_VERSION, info)
            return info["points"][:count]

        return self.call_with_lease(extend_points)

    def get_run_path(self, job: SweepJob) -> Path:
        """Return the run directory of a job.

        Args:
            job: The job.
        """
        return self.path / "points" / job.run_name

    def is_done(self, job: SweepJob) -> bool:
        """Return whether a job's score has been written.

        Args:
            job: The job.
        """
        return self._get_score_path(job).exists()

    def read_score(self, job: SweepJob) -> list[LogLine]:
        """Read the score of a finished job.

        Args:
            job: The job.

        Returns:
            One line for each seed.

        Raises:
            InputError: The score file is missing or corrupt.
        """
        path = self._get_score_path(job)
        try:
            return json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read ({error}). Delete it to score again.") from None

    def write_score(self, job: SweepJob, members: list[LogLine]) -> None:
        """Write a job's score, which marks the job as done.

        Args:
            job: The job.
            members: One line for each seed.
        """
        path = self._get_score_path(job)
        write_file_atomically(path, json.dumps(members, allow_nan=False) + "\n")
        buckets.push_changes(path)

    def claim_job(self, job: SweepJob, leases_held: contextlib.ExitStack) -> bool:
        """Try to acquire a job's lease, without waiting.

        Args:
            job: The job.
            leases_held: The stack that holds the lease until it closes.

        Returns:
            Whether this worker should run the job: it holds the lease, and the job is not done.
        """
        try:
            leases_held.enter_context(leases.hold_lease(self._get_lease(job.run_name), timeout=0))
        except filelock.Timeout:
            return False
        return not self.is_done(job)

    def _get_lease(self, name: str) -> filelock.SoftFileLease:
        if name not in self._leases:
            self._leases[name] = leases.create_lease(self.path / "locks" / f"{name}{leases.LEASE_FILE_NAME}")
        return self._leases[name]

    def _get_score_path(self, job: SweepJob) -> Path:
        return self.path / "scores" / f"{job.run_name}.{job.rung}.json"

    def _update_header(self, plan: SweepPlan, records: ProvenanceRecords) -> None:
        info: JSONObject = {"name": plan.name, "plan": plan.merged_layer, "points": []}
        info[FIRST_RUN_FORMAT_KEY] = RUN_FORMAT_VERSION
        if (self.path / HEADER_FILE).exists():
            info = self.read_info()
            self._check_same_plan(info["plan"], plan)
            check_memory_record(self.path, info, info["plan"])
            self._check_inputs(info, records)
        info |= create_memory_record()
        write_header(self.path, "sweep", SWEEP_FORMAT_VERSION, info | {"plan": plan.merged_layer} | records)
        (self.path / "scores").mkdir(exist_ok=True)

    def _check_same_plan(self, stored: ConfigLayer, plan: SweepPlan) -> None:
        """Raise InputError if `plan` differs from the `stored` one in a key that affects the results."""
        current = plan.merged_layer
        ignored_keys = {"batch", "base.devices"} | {key for key in OPTIONAL_PLAN_KEYS if key not in stored}
        if (plan.settings.trials or 0) >= (stored.get("trials") or 0):  # a sweep may be extended
            ignored_keys.add("trials")
        differences = []
        for key in stored | current:
            if key not in ignored_keys and stored.get(key, ...) != current.get(key, ...):
                stored_text = format_yaml_value(stored.get(key, "unset"))
                current_text = format_yaml_value(current.get(key, "unset"))
                differences.append(f"{key} ({stored_text} there, {current_text} here)")
        if differences:
            raise InputError(
                f"{self.path} holds another sweep: {', '.join(differences)}. Choose another --out, or pass that "
                "directory as the sweep to continue it with its stored settings."
            )

    def _check_inputs(self, info: JSONObject, records: ProvenanceRecords) -> None:
        """Raise InputError if an input has changed since the header `info` was written. Warn about new versions."""
        changed_names = provenance.list_changed_names(info.get("inputs"), records["inputs"])
        if changed_names:
            raise InputError(
                f"{self.path} was started before a change to {', '.join(changed_names)}, so new points would not be "
                "comparable with its old ones. Undo the change, or choose another --out. If the change does not affect "
                "what is learned, delete `inputs` from sweep.json and from any unfinished point's run.json to continue."
            )
        version_changes = provenance.describe_version_changes(info.get("versions"))
        if version_changes:
            logger.warning("%s was run so far with %s", self.path, version_changes)
