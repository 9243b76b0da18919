"""`run_all` launches valid commands, and skips only those that have passed."""

import argparse
import runpy
import sys

import pytest

from scripts.experiments import run_all


class ArgumentsParsedError(Exception):
    """Stops a script once it has accepted its command line."""


def test_only_a_passed_command_is_skipped(tmp_path, capsys):
    results = []
    for attempt, status in enumerate([1, 0, 1]):
        command = [sys.executable, "-c", f"print({attempt}); raise SystemExit({status})"]
        results.append(run_all.run_unless_passed(command, tmp_path / "passed" / "output.txt"))
    assert results == [False, True, True]
    assert capsys.readouterr().out.split() == ["0", "1", "1"]


@pytest.mark.filterwarnings("ignore:.*found in sys.modules:RuntimeWarning")
@pytest.mark.parametrize("name", run_all.EXPERIMENT_ARGUMENTS)
def test_experiment_accepts_its_command_line(name, tmp_path, monkeypatch):
    _, _, module_name, *arguments = run_all.build_command(name, tmp_path)
    parse_args = argparse.ArgumentParser.parse_args

    def parse_and_stop(parser):
        parse_args(parser, arguments)
        raise ArgumentsParsedError

    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", parse_and_stop)
    with pytest.raises(ArgumentsParsedError):
        runpy.run_module(module_name, run_name="__main__")
