"""How the command line reports bad input."""

import subprocess
import sys

import pytest

from gemjax.cli import main

BAD_OVERRIDES = [
    ("train.setps=5", ["train.setps", "train.steps"]),
    ("lr=0.1", ["lr", "train.lr"]),
    ("task.delay_mx=5", ["task.delay_mx", "task.delay_max"]),
    ("agent.timeline=off", ["agent.timeline", "agent.timeline.enabled"]),
    ("train.lr.x=1", ["train.lr.x", "train.lr"]),
    ("train.lr=fast", ["train.lr", "a number", "0.003"]),
    ("train.lr=true", ["train.lr", "a number"]),
    ("train.lr=.nan", ["train.lr", "a number"]),
    ("train.lr=0", ["train.lr", "above 0"]),
    ("train.epochs=2.6", ["train.epochs", "an integer", "is 3"]),
    ("train.gamma=1.5", ["train.gamma", "valid value is 1"]),
    ("train.num_envs=127", ["train.num_envs", "128"]),
    ("task.delay_max=1", ["task.delay_max", "is 2"]),
    ("task.rule=color", ["task.rule", "'colour'"]),
    ("agent.kind=gur", ["agent.kind", "'gru'"]),
    ("agent.content.decay_time=-1", ["agent.content.decay_time", "above 0"]),
    ("task.id=DMS", ["task.id", "'DMS-gemjax'"]),
    ("task.id=cartpole", ["task.id", "'CartPole-v1'"]),
    ("devices=0", ["devices", "valid value is 1"]),
    ("devices=all", ["devices", "auto"]),
    pytest.param("devices=3", ["devices", "valid value is 2"], marks=pytest.mark.cpu),
    ("eval.target=0.9", ["eval.target", "eval.every"]),
    ("seeds", ["'seeds'", "key=value"]),
    ("--ot", ["--ot", "--out"]),
    ("train.init_from=nowhere", ["train.init_from", "nowhere"]),
]


@pytest.mark.parametrize("override, expected_fragments", BAD_OVERRIDES)
def test_bad_override_gives_one_line_and_writes_nothing(override, expected_fragments, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["train", "dms", override]) == 2
    output = capsys.readouterr()
    assert output.out == ""
    assert output.err.count("\n") == 1
    for fragment in expected_fragments:
        assert fragment in output.err
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("arguments", ["--help", "train dms task.delay_mx=1", "train gymnax train.l=1", "show dms"])
def test_help_and_config_errors_do_not_import_jax(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "gemjax", *arguments.split()]
    import_log = subprocess.run(command, capture_output=True, text=True).stderr
    assert "gemjax.cli" in import_log
    assert " jax" not in import_log


def test_invalid_sweep_point_is_reported_without_importing_jax(tmp_path):
    (tmp_path / "sweep.yaml").write_text("base: dms\nparameters: {train.lr: {values: [1e-3, fast]}}\n")
    source = "import sys, gemjax.cli; print(gemjax.cli.main(['sweep', 'sweep.yaml']), 'jax' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path, text=True) == "2 False\n"
