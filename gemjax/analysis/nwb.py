"""Export of a recording to a Neurodata Without Borders (NWB) file."""

import contextlib
import datetime
import hashlib
import io
import uuid
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

import gemjax
from gemjax.analysis.behaviour import require_variables
from gemjax.runtime.errors import InputError
from gemjax.runtime.imports import import_optional_module
from gemjax.storage.output_files import write_output
from gemjax.storage.paths import resolve_local_path

if TYPE_CHECKING:
    from h5py import File
    from pynwb import NWBFile
    from pynwb.epoch import TimeIntervals

CHECKSUM_ATTRIBUTE = "gemjax_checksum"
MAX_SERIES_RANK = 4  # an NWB `TimeSeries` has at most this many axes
NOTED_ATTRIBUTES = ("phases", "lesions", "member", "noise", "greedy")


def check_nwb_output_path(path: Path) -> None:
    """Check that writing an NWB file would not overwrite a user's data.

    Args:
        path: The output path.

    Raises:
        InputError: `path` exists and is not an unmodified NWB file that gemjax wrote, or pynwb is not installed.
    """
    pynwb = import_optional_module("pynwb", "nwb", "an NWB file")
    if not path.exists():
        return
    is_recording = False
    with contextlib.suppress(Exception), pynwb.NWBHDF5IO(path, "r") as reader:
        is_recording = reader.read().was_generated_by[0][0] == "gemjax"
    if not is_recording:
        raise InputError(f"{path} exists and is not a recording that gemjax wrote. Choose another --out.")
    if _is_modified(path):
        raise InputError(f"{path} was modified after gemjax wrote it. Move it, or choose another --out.")


def to_nwb(data: xr.Dataset, out: str | Path, step_seconds: float = 1.0) -> Path:
    """Write a recording as an NWB file, with its episodes concatenated in time. Requires the extra `nwb`.

    Args:
        data: A recording from `gemjax.record`.
        out: The output path. An existing file is replaced only if gemjax wrote it and it is unmodified.
        step_seconds: The duration to assign to one step.

    Returns:
        The local path of the file.

    Raises:
        InputError: `out` cannot be replaced, `step_seconds` is not positive and finite, or pynwb is not installed.
    """
    path = resolve_local_path(out)
    check_nwb_output_path(path)
    if not 0 < step_seconds < np.inf:
        raise InputError(f"step_seconds: expected a number above 0, not {step_seconds!r}.")
    pynwb = import_optional_module("pynwb", "nwb", "an NWB file")
    data = require_variables(data, "live")
    nwb_file = pynwb.NWBFile(
        session_description=f"A simulated agent on {data.attrs['task']}. One step is {step_seconds:g} s.",
        identifier=str(uuid.uuid4()),
        session_start_time=datetime.datetime.now(datetime.UTC),
        was_generated_by=[("gemjax", gemjax.__version__)],
        protocol=data.attrs["config"],
        notes=", ".join(f"{name}: {data.attrs[name]}" for name in NOTED_ATTRIBUTES),
    )
    _add_time_series(nwb_file, data, step_seconds)
    _add_epochs_and_trials(nwb_file, data, step_seconds)
    write_output(path, _serialise_nwb(nwb_file))
    return path


def _get_step_variables(data: xr.Dataset) -> dict[str, xr.Variable]:
    """Return the variables that have a value at each step, except the mask `live`."""
    return {
        str(name): variable
        for name, variable in data.variables.items()
        if variable.dims[:2] == ("episode", "time") and name != "live"
    }


def _add_time_series(nwb_file: "NWBFile", data: xr.Dataset, step_seconds: float) -> None:
    """Add each per-step variable to `nwb_file`, as a stimulus, as activity or as behaviour."""
    from pynwb import TimeSeries

    is_live = data.live.values
    layer_names = data.attrs["layers"].split()
    behaviour_module = nwb_file.create_processing_module("behavior", "Actions, rewards and the task's labels.")
    activity_module = nwb_file.create_processing_module("activity", "The agent's layers.")
    for name, variable in _get_step_variables(data).items():
        values = variable.values[is_live]
        if values.ndim > MAX_SERIES_RANK:
            values = values.reshape(len(values), -1)
        series = TimeSeries(name=name.replace(":", "_"), data=values, unit="n/a", rate=1 / step_seconds)
        if name == "observation":
            nwb_file.add_stimulus(series)
        elif name in layer_names:
            activity_module.add(series)
        else:
            behaviour_module.add(series)


def _add_epochs_and_trials(nwb_file: "NWBFile", data: xr.Dataset, step_seconds: float) -> None:
    """Add an epoch for each episode, and a row with the scalar labels of each trial."""
    is_live = data.live.values
    episode_of_step = np.nonzero(is_live)[0]
    episode_bounds = np.searchsorted(episode_of_step, np.arange(len(is_live) + 1))
    episode_times = episode_bounds * step_seconds
    nwb_file.epochs = _build_time_intervals("epochs", episode_times[:-1], episode_times[1:], {})

    last_steps = np.flatnonzero(data.trial_end.values[is_live])
    if not len(last_steps):
        return
    episode_of_trial = episode_of_step[last_steps]
    labels = {}
    for name, variable in data.variables.items():
        if variable.dims == ("episode",):
            labels[str(name)] = variable.values[episode_of_trial]
    layer_names = data.attrs["layers"].split()
    for name, variable in _get_step_variables(data).items():
        if variable.ndim == 2 and name not in layer_names:
            labels[name] = variable.values[is_live][last_steps]
    del labels["trial_end"]

    # A trial starts after the previous trial or at the start of its episode, whichever is later.
    trial_stops = last_steps + 1
    trial_starts = np.maximum(np.append(0, trial_stops[:-1]), episode_bounds[episode_of_trial])
    nwb_file.trials = _build_time_intervals("trials", trial_starts * step_seconds, trial_stops * step_seconds, labels)


def _build_time_intervals(
    name: str, start_times: np.ndarray, stop_times: np.ndarray, labels: dict[str, np.ndarray]
) -> "TimeIntervals":
    """Return a table of intervals with a column for each label. A name that NWB reserves gets the prefix `task_`."""
    from pynwb.core import VectorData
    from pynwb.epoch import TimeIntervals

    reserved_names = {"start_time", "stop_time", "tags", "timeseries", *dir(TimeIntervals)}
    columns = {"start_time": start_times.astype(float), "stop_time": stop_times.astype(float)}
    for label, values in labels.items():
        column_name = f"task_{label}" if label in reserved_names else label.replace(":", "_")
        columns[column_name] = values
    vectors = [VectorData(name=key, description=key.replace("_", " "), data=values) for key, values in columns.items()]
    return TimeIntervals(name=name, description="episodes" if name == "epochs" else name, columns=vectors)


def _serialise_nwb(nwb_file: "NWBFile") -> bytes:
    """Return the contents of `nwb_file`, with its checksum.

    The file is built in memory because h5py raises errors in its destructors when it writes to a full disk.
    """
    import h5py
    from pynwb import NWBHDF5IO

    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as hdf5_file, NWBHDF5IO(file=hdf5_file, mode="w") as writer:
        writer.write(nwb_file)
        hdf5_file.attrs[CHECKSUM_ATTRIBUTE] = _compute_checksum(hdf5_file)
    return buffer.getvalue()


def _is_modified(path: Path) -> bool:
    """Return whether the file differs from its stored checksum. A file without a checksum counts as unmodified."""
    import h5py

    with h5py.File(path, "r") as hdf5_file:
        if CHECKSUM_ATTRIBUTE not in hdf5_file.attrs:
            return False
        return hdf5_file.attrs[CHECKSUM_ATTRIBUTE] != _compute_checksum(hdf5_file)


def _compute_checksum(hdf5_file: "File") -> str:
    """Return a digest of the names of all objects in `hdf5_file`, and of the values of its numeric datasets."""
    names: list[str] = []
    hdf5_file.visit(names.append)
    digest = hashlib.sha256()
    for name in names:
        digest.update(name.encode())
        item = hdf5_file[name]
        if hasattr(item, "dtype") and item.dtype.kind in "biuf":
            digest.update(np.ascontiguousarray(item[()]))
    return digest.hexdigest()
