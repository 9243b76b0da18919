"""Recordings of a stored run, in memory and in NetCDF files."""

from unittest import mock

import netCDF4
import numpy as np
import pytest
import xarray as xr
from analysed_runs import TWO_MEMBER_GRU_PATH

import gemjax
from gemjax import cli, study
from gemjax.analysis import recording
from gemjax.analysis.behaviour import require_variables

pytestmark = pytest.mark.long

MAX_EPISODE_STEPS = 22


@pytest.fixture(scope="module")
def gru_run():
    return gemjax.load_run(TWO_MEMBER_GRU_PATH)


@pytest.fixture(scope="module")
def memory_recording(gru_run):
    return gemjax.record(gru_run, episodes=50, member=1)


@pytest.fixture(scope="module")
def netcdf_path(gru_run, tmp_path_factory):
    """The episodes of `memory_recording`, written in batches of 16 over an earlier recording."""
    path = tmp_path_factory.mktemp("recording") / "trials.nc"
    gemjax.record(gru_run, episodes=2, out=path).close()
    with mock.patch.object(recording, "STEPS_PER_BATCH", 16 * MAX_EPISODE_STEPS):
        gemjax.record(gru_run, episodes=50, member=1, out=path).close()
    return path


@pytest.fixture
def file_recording(netcdf_path):
    with xr.open_dataset(netcdf_path) as data:
        yield data


def test_layers_have_a_time_axis_and_episode_labels_do_not(memory_recording):
    assert memory_recording.hidden.dims == ("episode", "time", "hidden_unit")
    assert memory_recording.delay.dims == ("episode",)


def test_delay_label_equals_the_length_of_the_delay_phase(memory_recording):
    np.testing.assert_array_equal((memory_recording.phase == 1).sum("time"), memory_recording.delay)


def test_activity_is_nan_only_after_the_end_of_an_episode(memory_recording):
    np.testing.assert_array_equal(memory_recording.value.notnull(), memory_recording.live)


def test_streamed_recording_equals_recording_in_memory(file_recording, memory_recording):
    xr.testing.assert_allclose(require_variables(file_recording), memory_recording, atol=1e-5)


def test_replacing_a_recording_leaves_no_other_file(netcdf_path):
    assert list(netcdf_path.parent.iterdir()) == [netcdf_path]


@pytest.mark.parametrize("name", ["action", "phase", "reward"])
def test_file_masks_steps_after_the_end_of_an_episode(netcdf_path, memory_recording, name):
    with netCDF4.Dataset(netcdf_path) as file:
        np.testing.assert_array_equal(np.ma.getmaskarray(file[name][:]), ~memory_recording.live)


def test_file_does_not_mask_a_gaze_of_minus_one(netcdf_path):
    with netCDF4.Dataset(netcdf_path) as file:
        assert -1 in file["gaze"][:].compressed()


def test_mean_of_a_file_variable_excludes_padding(file_recording, memory_recording):
    expected = memory_recording.action.values[memory_recording.live].mean()
    assert float(file_recording.action.mean()) == pytest.approx(expected)


def test_analyses_of_file_equal_analyses_in_memory(file_recording, memory_recording):
    assert study.gaze_paths(file_recording).equals(study.gaze_paths(memory_recording))
    assert study.by_label(file_recording, "phase").equals(study.by_label(memory_recording, "phase"))


def test_unrelated_file_is_not_replaced(gru_run, tmp_path):
    path = tmp_path / "notes.nc"
    path.write_text("notes")
    with pytest.raises(gemjax.InputError, match="not a recording"):
        gemjax.record(gru_run, out=path)
    assert path.read_text() == "notes"
    assert list(tmp_path.iterdir()) == [path]


def test_command_rejects_zero_steps(tmp_path, capsys):
    assert cli.main(["record", str(TWO_MEMBER_GRU_PATH), "--steps", "0", "--out", str(tmp_path / "trials.nc")]) == 2
    assert "steps: 0 in an episode is out of range" in capsys.readouterr().err
