"""Copies of the logs in W&B and TensorBoard."""

import json
import os
import struct
import sys
from unittest import mock

import numpy as np
import pytest
from helpers import QUICK_OVERRIDES, drop_timings, load_quick_config, run_command, train_quietly
from process_control import reserve_port

import gemjax
from gemjax.runs import trackers
from gemjax.runs.active_run import ActiveRun

pytestmark = pytest.mark.shared_programs

# An offline W&B run is a LevelDB log: a file header, and then blocks that hold fragments of records.
WANDB_FILE_HEADER_BYTES = 7
WANDB_BLOCK_BYTES = 32768
WANDB_FRAGMENT_HEADER = struct.Struct("<IHB")  # checksum, length, type
WANDB_FINAL_FRAGMENT_TYPES = (1, 4)  # a whole record, and the last fragment of one

TENSORBOARD_RECORD_HEADER = struct.Struct("<QI")  # length, checksum of the length
TENSORBOARD_CHECKSUM_BYTES = 4


@pytest.fixture
def mock_wandb(monkeypatch):
    """The `wandb` module, with mocks for the functions that would start a session."""
    import wandb

    monkeypatch.delenv("WANDB_MODE", raising=False)
    for name in ("init", "login", "Image"):
        monkeypatch.setattr(wandb, name, mock.MagicMock())
    return wandb


def train_one_update(directory, *overrides):
    return train_quietly(load_quick_config("train.steps=1", *overrides), directory)


def test_missing_package_is_refused_with_its_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(gemjax.InputError, match=r"log.tensorboard needs tensorboardX.*gemjax\[tensorboard\]"):
        train_one_update(tmp_path, "log.tensorboard=true")
    assert not list(tmp_path.iterdir())


def test_tracker_failure_does_not_stop_training(reference_run, tmp_path, monkeypatch):
    write_metrics = mock.Mock(side_effect=ZeroDivisionError)
    monkeypatch.setattr(trackers.TensorBoardTracker, "write_metrics", write_metrics)
    run = train_quietly(load_quick_config("log.tensorboard=true"), tmp_path)
    write_metrics.assert_called_once()
    assert drop_timings(run.metrics) == drop_timings(reference_run.metrics)


@pytest.mark.parametrize(
    "variable, setting, expected_modes",
    [
        pytest.param("offline", "online", ["offline"], id="offline_variable"),
        pytest.param("disabled", "online", [], id="disabled_variable"),
        pytest.param("online", "offline", ["offline"], id="offline_setting"),
    ],
)
def test_more_restrictive_wandb_mode_applies(variable, setting, expected_modes, mock_wandb, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_MODE", variable)
    train_one_update(tmp_path, f"log.wandb={setting}")
    assert [call.kwargs["mode"] for call in mock_wandb.init.call_args_list] == expected_modes
    mock_wandb.login.assert_not_called()


def test_wandb_variables_name_and_resume_run(mock_wandb, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_RUN_ID", "my-id")
    monkeypatch.setenv("WANDB_NAME", "my-name")
    monkeypatch.setenv("WANDB_RUN_GROUP", "my-group")
    monkeypatch.setenv("WANDB_PROJECT", "my-project")
    train_one_update(tmp_path, "log.wandb=online")
    expected = {"id": "my-id", "name": "my-name", "group": "my-group", "project": "my-project", "resume": "allow"}
    assert {key: mock_wandb.init.call_args.kwargs[key] for key in expected} == expected


def test_interrupted_run_is_marked_failed_in_wandb(mock_wandb, tmp_path, monkeypatch):
    monkeypatch.setattr(ActiveRun, "log_metrics", mock.Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        train_one_update(tmp_path, "log.wandb=offline")
    mock_wandb.init.return_value.finish.assert_called_once_with(exit_code=1)


def test_invalid_project_name_is_refused_before_training(mock_wandb, tmp_path):
    with pytest.raises(gemjax.InputError, match=r"log.project.*cannot contain"):
        train_one_update(tmp_path / "run", "log.wandb=offline", "log.project=lab/memory")
    assert not (tmp_path / "run").exists()


def train_with_real_wandb(directory, *overrides):
    """Run `gemjax train` into `directory / "run"`. W&B has no API key, and its server's port refuses connections."""
    env = {name: value for name, value in os.environ.items() if name not in ("WANDB_API_KEY", "WANDB_MODE")}
    with reserve_port() as port:
        env |= {"NETRC": str(directory / "missing"), "WANDB_BASE_URL": f"http://127.0.0.1:{port}"}
        return run_command("train", "dms", *QUICK_OVERRIDES, *overrides, "--out", directory / "run", env=env)


@pytest.mark.long
def test_online_mode_without_key_is_refused_before_training(tmp_path):
    result = train_with_real_wandb(tmp_path, "log.wandb=online")
    assert result.returncode == 2
    assert "wandb login" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def tracked_run(tmp_path_factory):
    """A run of two members with both trackers."""
    directory = tmp_path_factory.mktemp("tracked")
    result = train_with_real_wandb(directory, "agent.kind=mlp", "seeds=2", "log.wandb=offline", "log.tensorboard=true")
    assert result.returncode == 0, result.stderr
    assert "failed" not in result.stderr
    return gemjax.load_run(directory / "run")


def read_metric(run, name):
    """Return the metric `name` of a tracked run, with a row for each logged step and a column for each member."""
    return np.reshape([line[name] for line in run.metrics], (3, 2))


def read_wandb_records(run):
    from wandb.proto.wandb_internal_pb2 import Record

    [path] = run.path.glob("wandb/offline-run-*/*.wandb")
    data = path.read_bytes()
    offset = WANDB_FILE_HEADER_BYTES
    record_bytes = b""
    while offset + WANDB_FRAGMENT_HEADER.size <= len(data):
        bytes_left_in_block = -offset % WANDB_BLOCK_BYTES
        if bytes_left_in_block < WANDB_FRAGMENT_HEADER.size:
            offset += bytes_left_in_block
        if offset == len(data):
            return
        _, length, fragment_type = WANDB_FRAGMENT_HEADER.unpack_from(data, offset)
        offset += WANDB_FRAGMENT_HEADER.size
        record_bytes += data[offset : offset + length]
        offset += length
        if fragment_type in WANDB_FINAL_FRAGMENT_TYPES:
            yield Record.FromString(record_bytes)
            record_bytes = b""


def parse_wandb_items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def read_wandb_history(run):
    return [parse_wandb_items(record.history.item) for record in read_wandb_records(run)]


def read_tensorboard_values(run):
    from tensorboardX.proto.event_pb2 import Event

    [path] = (run.path / "tensorboard").iterdir()
    data = path.read_bytes()
    offset = 0
    while offset < len(data):
        length, _ = TENSORBOARD_RECORD_HEADER.unpack_from(data, offset)
        offset += TENSORBOARD_RECORD_HEADER.size
        yield from Event.FromString(data[offset : offset + length]).summary.value
        offset += length + TENSORBOARD_CHECKSUM_BYTES


@pytest.mark.long
def test_wandb_receives_config(tracked_run):
    config = {}
    for record in read_wandb_records(tracked_run):
        config |= parse_wandb_items(record.run.config.update)
    assert config["train"]["num_envs"] == 8
    assert config["task"]["id"] == "DMS-gemjax"


@pytest.mark.long
def test_wandb_receives_mean_and_member_metrics(tracked_run):
    rows = [row for row in read_wandb_history(tracked_run) if "accuracy" in row]
    accuracies = read_metric(tracked_run, "accuracy")
    assert [row["step"] for row in rows] == read_metric(tracked_run, "step")[:, 0].tolist()
    np.testing.assert_allclose([row["accuracy"] for row in rows], accuracies.mean(1))
    np.testing.assert_allclose([row["member_1/accuracy"] for row in rows], accuracies[:, 1])


@pytest.mark.long
def test_wandb_receives_learning_curve(tracked_run):
    assert any(key.startswith("figures/accuracy") for row in read_wandb_history(tracked_run) for key in row)


@pytest.mark.long
def test_tensorboard_receives_mean_metrics(tracked_run):
    accuracies = [value.simple_value for value in read_tensorboard_values(tracked_run) if value.tag == "accuracy"]
    np.testing.assert_allclose(accuracies, read_metric(tracked_run, "accuracy").mean(1), rtol=1e-6)
