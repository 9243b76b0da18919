"""`gemjax fit` and `gemjax.fit`: their arguments, their validation and their output."""

import json
from unittest import mock

import pytest
from analysed_runs import CHANGE_DETECTION_PATH
from trial_tables import SCORES, SUBJECTS, format_delay_trials, format_table, format_trials

import gemjax
from gemjax import cli
from gemjax.fitting.models import build_reference_models


@pytest.fixture
def train_emulator_mock(monkeypatch):
    """Replace the agent's emulator with a closed-form model, so that nothing is compiled."""

    def get_reference_model(request, data, checkpoint):
        return next(iter(build_reference_models(data).values()))

    replacement = mock.Mock(side_effect=get_reference_model)
    monkeypatch.setattr("gemjax.fitting.fit.train_emulator", replacement)
    monkeypatch.setattr("gemjax.fitting.population.LOG2_SAMPLES_BY_ROUND", (7,))  # these tests check no estimate
    return replacement


@pytest.fixture
def run_fit_command(train_emulator_mock, capsys):
    """A function that runs `gemjax fit` successfully, and returns its standard output."""

    def run_command(*arguments):
        assert cli.main(["fit", str(CHANGE_DETECTION_PATH), *map(str, arguments)]) == 0
        return capsys.readouterr().out

    return run_command


INVALID_FITS = {
    "too_few_trials": ("delay,correct\n1,0\n2,1\n", "", "at least 20 trials"),
    "too_few_trials_after_filter": (
        format_delay_trials(),
        "--where delay=2 --where delay=0.5 --where subject=1",
        "It has 8",
    ),
    "chance_of_one": (format_delay_trials(), "--chance 1", "out of range"),
    "one_condition": ("delay,correct\n" + "1,1\n" * 20, "", "two different delays"),
    "large_varied_set_size": ("set_size,correct\n" + "1,1\n12,0\n" * 10, "", "above the limit of 8"),
    "large_constant_set_size": ("set_size,delay,correct\n" + "12,1,1\n12,2,0\n" * 10, "", "above the limit of 8"),
}


@pytest.mark.parametrize(("text", "options", "message"), INVALID_FITS.values(), ids=INVALID_FITS)
def test_invalid_fit_is_rejected_before_simulation(text, options, message, write_file, train_emulator_mock, capsys):
    assert cli.main(["fit", str(CHANGE_DETECTION_PATH), str(write_file(text)), *options.split()]) == 2
    assert message in capsys.readouterr().err
    train_emulator_mock.assert_not_called()


def test_command_takes_several_files_including_one_with_an_equals_sign(write_file, run_fit_command):
    paths = [write_file(format_trials(), name) for name in ("first.csv", "subject=2.csv")]
    result = json.loads(run_fit_command(*paths, "task.change_min=30", "--json"))
    assert list(result["models"]["gem"]["by_subject"]) == ["first", "subject=2"]
    assert result["trials"] == 40


def test_command_applies_overrides_before_and_after_options(write_file, run_fit_command, train_emulator_mock):
    run_fit_command(write_file(format_trials()), "task.change_min=30", "--json", "task.change_max=60")
    request = train_emulator_mock.call_args.args[0]
    assert request.config.task.change_min == 30
    assert request.config.task.change_max == 60


def test_json_names_the_column_of_each_role(write_file, run_fit_command):
    path = write_file(format_table({"Participant": SUBJECTS, "wait": ["short", "long"] * 10, "acc": SCORES}))
    output = run_fit_command(path, "--delay", "wait", "--map", "wait:short=1", "--map", "wait:long=4", "--json")
    assert json.loads(output)["columns"] == {"subject": "Participant", "correct": "acc", "delay": "wait"}


def test_command_prints_what_was_read(write_file, run_fit_command):
    table = format_trials(participant=SUBJECTS, phase=["test"] * 20)
    path = write_file(f"Study one\n{table}2,NA,a,test\n,1,a,test\n2,1,a,practice\n")
    output = " ".join(run_fit_command(path, "--where", "phase=test").split())
    assert output.startswith("20 trials of 2 subjects")
    assert "80.0% are correct" in output
    assert "subject column 'participant' correct column 'correct' set_size column 'set_size'" in output
    assert "1 (title line), 1 (excluded by --where), 1 (missing correct), 1 (missing set_size)" in output


@pytest.mark.usefixtures("train_emulator_mock")
def test_function_takes_several_files_and_a_map(write_file):
    text = format_table({"delay": ["short", "long"] * 10, "correct": SCORES})
    paths = [write_file(text, name) for name in "ab"]
    fit = gemjax.fit(CHANGE_DETECTION_PATH, paths, map={"delay": {"short": 0.5, "long": 4}})
    assert fit.data.subject_names == ["a", "b"]
    assert fit.data.conditions.delay.tolist() == [0.5, 4]
