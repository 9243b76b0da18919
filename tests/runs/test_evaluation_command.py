"""`gemjax eval` on a trained run."""

import json

import pytest

from gemjax import cli

EPISODE_COUNT = 501  # odd, so that it does not fill whole batches


def test_json_reports_accuracy_of_exactly_requested_episodes(reference_run, capsys):
    arguments = ["eval", str(reference_run.path), "--json", "--episodes", str(EPISODE_COUNT), "task.delay_max=3"]
    assert cli.main(arguments) == 0
    result = json.loads(capsys.readouterr().out)
    accuracy = result["accuracy"]
    assert result["episodes"] == EPISODE_COUNT
    assert (accuracy["mean"] * EPISODE_COUNT).is_integer()
    assert 0.35 < accuracy["low"] < result["members"][0]["accuracy"] < accuracy["high"] < 0.6


def test_one_member_of_best_checkpoint_is_evaluated(reference_run, capsys):
    arguments = ["eval", str(reference_run.path), f"--episodes={EPISODE_COUNT}", "--member=0", "--checkpoint=best"]
    assert cli.main(arguments) == 0
    assert "accuracy" in capsys.readouterr().out


@pytest.mark.parametrize(
    "arguments, expected_message",
    [
        pytest.param(["train.lr=1"], "only task", id="training_setting"),
        pytest.param(["task.colour_features=3"], "observations", id="other_observation_size"),
        pytest.param(["--member", "1"], "member", id="missing_member"),
        pytest.param(["--episodes", "0"], "episodes", id="no_episodes"),
        pytest.param(["--lesion", "content"], "lesion", id="missing_part"),
        pytest.param(["--checkpoint", "bset"], "'best'", id="misspelt_checkpoint"),
    ],
)
def test_invalid_evaluation_is_refused(arguments, expected_message, reference_run, capsys):
    assert cli.main(["eval", str(reference_run.path), *arguments]) == 2
    assert expected_message in capsys.readouterr().err
