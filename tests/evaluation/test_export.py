"""`gemjax export` and `Run.export`: a policy as a file that runs without gemjax."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import SUPPORT_DIRECTORY, TIMEOUT_SECONDS
from policy_loop import play_episodes
from stored_runs import load_stored_run

import gemjax
from gemjax import cli


@pytest.fixture(scope="module")
def mlp_run():
    return load_stored_run("9d23e11/mlp")


@pytest.fixture(scope="module")
def exported_bytes(mlp_run, tmp_path_factory):
    """The export of the sampling policy of `mlp_run`."""
    return mlp_run.export(tmp_path_factory.mktemp("export") / "policy.jax").read_bytes()


def replay_without_gemjax(export_path, episodes):
    """Return the actions that the export takes in a new process, given each episode's inputs."""
    inputs_json = json.dumps([episode.inputs for episode in episodes], default=lambda array: array.tolist())
    command = [sys.executable, SUPPORT_DIRECTORY / "replay_export.py", export_path]
    return json.loads(subprocess.check_output(command, input=inputs_json, text=True, timeout=TIMEOUT_SECONDS))


@pytest.mark.long
@pytest.mark.parametrize("name", ["format-1", "9d23e11/gem-box", "9d23e11/gem-map", "9d23e11/lstm"])
def test_export_takes_same_actions_as_policy_without_gemjax(name, tmp_path):
    run = load_stored_run(name)
    episodes = play_episodes(run, 3)
    if name != "9d23e11/gem-box":  # its action is always at the bound
        action_sequences = {tuple(np.ravel(episode.actions)) for episode in episodes}
        assert len(action_sequences) > 1

    export_path = tmp_path / "new_directory" / "policy.jax"
    assert cli.main(["export", str(run.path), "--out", str(export_path)]) == 0
    for episode, actions in zip(episodes, replay_without_gemjax(export_path, episodes), strict=True):
        np.testing.assert_allclose(actions, episode.actions, atol=1e-5)


def test_export_replaces_earlier_export(mlp_run, exported_bytes, tmp_path):
    export_path = tmp_path / "policy.jax"
    export_path.write_bytes(exported_bytes)
    mlp_run.export(export_path, greedy=True)
    assert export_path.read_bytes() != exported_bytes


def test_export_contains_no_source_path(exported_bytes):
    package_directory = Path(gemjax.__file__).parent
    assert str(package_directory).encode() not in exported_bytes


def test_export_does_not_replace_other_file(mlp_run, tmp_path):
    other_path = tmp_path / "notes.jax"
    other_path.write_text("notes")
    with pytest.raises(gemjax.InputError, match="not a policy"):
        mlp_run.export(other_path)
    assert other_path.read_text() == "notes"


def test_export_does_not_replace_directory(mlp_run, tmp_path):
    with pytest.raises(gemjax.InputError, match="not a policy"):
        mlp_run.export(tmp_path)
