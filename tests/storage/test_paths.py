"""Output paths: default names, the home directory, special characters and unsupported URLs."""

import errno
import os
import socket
from pathlib import Path
from unittest import mock

import pytest
from helpers import QUICK_OVERRIDES, STEPS_PER_UPDATE, assert_same_state, load_quick_config, train_quietly
from process_control import reserve_port

import gemjax
from gemjax import cli

pytestmark = pytest.mark.shared_programs


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_each_run_gets_new_default_directory(capsys):
    for _ in range(2):
        assert cli.main(["train", "dms", *QUICK_OVERRIDES, "train.steps=1"]) == 0
    first_path, second_path = capsys.readouterr().out.split()
    assert first_path != second_path
    assert gemjax.load_run(first_path).info["status"] == "finished"


def test_unwritable_working_directory_is_refused_with_hint(monkeypatch, capsys):
    # File modes would not stop root.
    monkeypatch.setattr(Path, "mkdir", mock.Mock(side_effect=PermissionError(errno.EACCES, "Permission denied")))
    assert cli.main(["train", "dms", *QUICK_OVERRIDES]) == 2
    assert "Permission denied. Name one with --out" in capsys.readouterr().err


def test_tilde_expands_to_home_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    assert train_quietly(load_quick_config("train.steps=1"), "~/run").path == tmp_path / "home" / "run"
    assert gemjax.load_run("~/run").path == tmp_path / "home" / "run"


@pytest.mark.parametrize(
    "arguments, url_template",
    [
        pytest.param(["train", "dms", *QUICK_OVERRIDES], "az://{host}/x", id="train"),
        pytest.param(["sweep", "tune_gru", *QUICK_OVERRIDES, "trials=1"], "s3://{host}/x", id="sweep"),
        pytest.param(["record", "{run}", "--episodes=1"], "s3://{host}/x.nc", id="record"),
        pytest.param(["report", "{run}"], "https://{host}/x.html", id="report"),
    ],
)
def test_unsupported_url_is_refused(arguments, url_template, reference_run, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(socket, "getaddrinfo", mock.Mock(side_effect=AssertionError("a host name was resolved")))
    arguments = [argument.format(run=reference_run.path) for argument in arguments]
    with reserve_port() as port:
        assert cli.main([*arguments, "--out", url_template.format(host=f"127.0.0.1:{port}")]) == 2
    assert "URL" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


@pytest.fixture(scope="module")
def special_path_run(tmp_path_factory):
    """The reference run, trained in two starts under a path with brackets and a byte that is not UTF-8."""
    directory = tmp_path_factory.mktemp("special") / os.fsdecode(b"a[1] \xff")
    train_quietly(load_quick_config(f"train.steps={2 * STEPS_PER_UPDATE}"), directory)
    return train_quietly(load_quick_config("train.keep_checkpoints=1"), directory)


def test_run_resumes_under_special_characters(special_path_run, reference_run):
    assert_same_state(special_path_run, reference_run)


def test_recording_is_written_under_special_characters(special_path_run, tmp_path):
    with gemjax.record(special_path_run, episodes=4, out=tmp_path / "é [1]#" / "*.nc") as recording:
        assert recording.live.values.any()


@pytest.mark.parametrize("name", [os.fsdecode(b"\xff/trials.nc"), "a\\b.nc"], ids=["not_utf8", "backslash"])
def test_path_that_netcdf_cannot_open_is_refused(name, reference_run, tmp_path):
    with pytest.raises(gemjax.InputError, match="NetCDF library cannot"):
        gemjax.record(reference_run, episodes=4, out=tmp_path / name)
