"""`gemjax train --profile`: a trace of a few updates, in which each operation is attributed to a phase.

The phases are the scopes of `annotate_phase`. The trace is in Chrome's trace event format, which Perfetto also reads.
"""

import collections
import gzip
import itertools
import json
import re
import tempfile
from pathlib import Path

import jax

from gemjax.config.formatting import format_table
from gemjax.runs.checkpoints import restore_from_arrays
from gemjax.runs.run import Run
from gemjax.runtime.types import JSONObject
from gemjax.runtime.xla_hints import PHASE_SCOPE_PREFIX, select_supported_options
from gemjax.storage.atomic_writes import guard_writes
from gemjax.storage.output_files import translate_write_errors, write_output
from gemjax.training.initialisation import broadcast_traced_settings
from gemjax.training.trainer import Trainer

PROFILED_UPDATE_COUNT = 2
PROFILE_FILE_NAME = "profile.json.gz"
NANOSECONDS_PER_MICROSECOND = 1e3

DEFAULT_PHASE = "bookkeeping"
"""The phase of the operations outside every `annotate_phase` scope."""

GPU_COMPILER_OPTIONS = {"xla_gpu_enable_command_buffer": ""}
"""Disables CUDA graphs, inside which kernels lose their names."""

# These match the text of a compiled HLO program, which has a line `[ROOT] %NAME = DEFINITION` for each operation.
OPERATION_PATTERN = re.compile(r"^\s*(?:ROOT )?%?(\S+) = (.*)$", re.MULTILINE)
PHASE_PATTERN = re.compile(PHASE_SCOPE_PREFIX + r"(\w+)")
CONTROL_FLOW_PATTERN = re.compile(r" (while|call|conditional)\(")

type TraceEvent = JSONObject
"""An event with a `name`, its phase as `cat`, its thread as `tid`, and its start `ts` and `dur` in microseconds."""


def profile_updates(trainer: Trainer, run: Run) -> str:
    """Trace a few updates from the run's latest checkpoint, and write the trace to the run directory.

    The updated state is discarded.

    Args:
        trainer: The trainer that trained the run. On a GPU, its program is recompiled with `GPU_COMPILER_OPTIONS`.
        run: The run.

    Returns:
        The path of the trace and a table of each phase's share of the time, as text.
    """
    if jax.default_backend() == "gpu":
        lowered_program = trainer.trace_program().lower()
        trainer.compiled_program = lowered_program.compile(select_supported_options(GPU_COMPILER_OPTIONS))
    output_path = run.path / PROFILE_FILE_NAME
    profile_data = _record_profile(trainer, run, output_path)
    operation_phases = _parse_operation_phases(trainer.compiled_program.as_text() or "")
    events = _extract_trace_events(profile_data, operation_phases)
    trace_json = json.dumps([*_create_phase_spans(events), *events])
    write_output(output_path, gzip.compress(trace_json.encode(), compresslevel=1))
    return f"{output_path}\n{_format_phase_shares(events)}"


def _record_profile(trainer: Trainer, run: Run, output_path: Path) -> jax.profiler.ProfileData:
    """Return the profile of a few updates that follow a warm-up update. Write errors name `output_path`."""
    state = trainer.distribute_members(restore_from_arrays(trainer.initialiser.state_template, run.checkpoint().arrays))
    traced_settings = broadcast_traced_settings(trainer.config)
    state = jax.block_until_ready(trainer.run_updates(state, traced_settings, 1))
    with guard_writes(output_path), tempfile.TemporaryDirectory() as directory_name:
        trace_directory = Path(directory_name)
        with translate_write_errors(trace_directory, trace_directory / "probe"), jax.profiler.trace(directory_name):
            jax.block_until_ready(trainer.run_updates(state, traced_settings, PROFILED_UPDATE_COUNT))
        profile_path = next(trace_directory.rglob("*.xplane.pb"))
        return jax.profiler.ProfileData.from_file(str(profile_path))


def _parse_operation_phases(hlo_text: str) -> dict[str, str]:
    """Return the innermost phase of each operation, omitting control flow, whose time includes that of its body.

    An operation whose metadata XLA has dropped gets the phase of the preceding operation.
    """
    operation_phases = {}
    phase = DEFAULT_PHASE
    for name, definition in OPERATION_PATTERN.findall(hlo_text):
        if "op_name=" in definition:
            enclosing_phases = PHASE_PATTERN.findall(definition)
            phase = enclosing_phases[-1] if enclosing_phases else DEFAULT_PHASE
        if not CONTROL_FLOW_PATTERN.search(definition):
            operation_phases[name] = phase
    return operation_phases


def _extract_trace_events(profile_data: jax.profiler.ProfileData, operation_phases: dict[str, str]) -> list[TraceEvent]:
    """Return an event for each execution of an operation in `operation_phases`, sorted by thread and start time."""
    threads = itertools.chain.from_iterable(plane.lines for plane in profile_data.planes)
    events: list[TraceEvent] = []
    for thread_index, thread in enumerate(threads):
        for event in thread.events:
            operation_name = dict(event.stats).get("hlo_op")
            if operation_name not in operation_phases:
                continue
            events.append(
                {
                    "name": operation_name,
                    "cat": operation_phases[operation_name],
                    "ph": "X",  # a complete event, which has a duration
                    "pid": 0,
                    "tid": thread_index,
                    "ts": event.start_ns / NANOSECONDS_PER_MICROSECOND,
                    "dur": event.duration_ns / NANOSECONDS_PER_MICROSECOND,
                }
            )
    return sorted(events, key=lambda event: (event["tid"], event["ts"]))


def _create_phase_spans(events: list[TraceEvent]) -> list[TraceEvent]:
    """Return one event, named after the phase, over each consecutive group of a thread's operations in one phase."""
    spans = []
    for (_, phase), group in itertools.groupby(events, key=lambda event: (event["tid"], event["cat"])):
        phase_events = list(group)
        first_event = phase_events[0]
        end_time = phase_events[-1]["ts"] + phase_events[-1]["dur"]
        spans.append(first_event | {"name": phase, "dur": end_time - first_event["ts"]})
    return spans


def _format_phase_shares(events: list[TraceEvent]) -> str:
    """Return a table of each phase's share of the total duration of `events`, largest first."""
    durations: collections.Counter[str] = collections.Counter()
    for event in events:
        durations[event["cat"]] += event["dur"]
    rows = [[phase, f"{duration / durations.total():.1%}"] for phase, duration in durations.most_common()]
    return format_table([["phase", "share of time"], *rows])
