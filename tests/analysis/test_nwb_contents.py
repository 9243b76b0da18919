"""An NWB file is valid and holds the recording."""

import numpy as np
import pynwb
import pytest
from items_run import ITEMS_RUN_DIRECTORY, RECORDED_EPISODE_COUNT, record_items_run

import gemjax
from gemjax import study

pytestmark = pytest.mark.long

STEP_SECONDS = 0.5


@pytest.fixture(scope="module")
def recording():
    return record_items_run()


@pytest.fixture(scope="module")
def nwb_path(recording, tmp_path_factory):
    """An NWB file with steps of STEP_SECONDS, which has replaced one with the default duration."""
    path = tmp_path_factory.mktemp("nwb") / "agent.nwb"
    study.to_nwb(recording, path)
    return study.to_nwb(recording, path, step_seconds=STEP_SECONDS)


@pytest.fixture(scope="module")
def nwb_file(nwb_path):
    with pynwb.NWBHDF5IO(nwb_path) as reader:
        yield reader.read()


def test_file_is_valid(nwb_path):
    assert pynwb.validate(path=nwb_path) == []


def test_replacing_file_leaves_no_other_file(nwb_path):
    assert list(nwb_path.parent.iterdir()) == [nwb_path]


def test_file_has_activity_of_live_steps(nwb_file, recording):
    expected = recording.shares.values[recording.live.values]
    np.testing.assert_array_equal(nwb_file.processing["activity"]["shares"].data, expected)


def test_file_has_one_epoch_for_each_episode(nwb_file):
    assert len(nwb_file.epochs) == RECORDED_EPISODE_COUNT


def test_trials_have_task_labels(nwb_file, recording):
    expected = recording.set_size.values[recording.trial_end.values]
    assert nwb_file.trials.to_dataframe().set_size.tolist() == expected.tolist()


def test_trial_durations_sum_to_recorded_time(nwb_file, recording):
    trials = nwb_file.trials.to_dataframe()
    assert (trials.stop_time - trials.start_time).sum() == STEP_SECONDS * recording.live.sum()


def test_unrelated_file_is_not_overwritten(tmp_path):
    path = tmp_path / "rat.nwb"
    path.write_text("user data")
    with pytest.raises(gemjax.InputError, match="not a recording"):
        gemjax.record(ITEMS_RUN_DIRECTORY, out=path)
    assert path.read_text() == "user data"
    assert list(tmp_path.iterdir()) == [path]
