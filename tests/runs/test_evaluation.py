"""`gemjax eval --vary` and `gemjax.vary`: their output, and the requests that they reject."""

import csv
import io
import json

import pytest
from analysed_runs import TWO_MEMBER_GRU_PATH

import gemjax
from gemjax import cli

DELAY_KEYS = "task.delay_min,task.delay_max"


@pytest.fixture(scope="module")
def long_delay_result():
    return gemjax.evaluate(TWO_MEMBER_GRU_PATH, "task.delay_min=30", "task.delay_max=30", episodes=300)


@pytest.fixture
def vary_delay(capsys):
    """A function that evaluates the delays 2 and 30, and returns the command's output in the given format."""

    def run_command(format_option):
        arguments = ["eval", str(TWO_MEMBER_GRU_PATH), "--episodes=300", f"--vary={DELAY_KEYS}=2,30", format_option]
        assert cli.main(arguments) == 0
        return capsys.readouterr().out

    return run_command


def test_json_point_equals_a_separate_evaluation(vary_delay, long_delay_result):
    short_delay_point, long_delay_point = json.loads(vary_delay("--json"))["points"]
    assert long_delay_point == {"values": {DELAY_KEYS: 30}, **long_delay_result}
    assert short_delay_point["members"] != long_delay_result["members"]


def test_csv_has_intervals_over_episodes_and_over_members(vary_delay, long_delay_result):
    rows = list(csv.DictReader(io.StringIO(vary_delay("--csv"))))
    long_delay_rows = rows[3:]
    assert [row["member"] for row in long_delay_rows] == ["0", "1", "all"]
    assert [row["interval"] for row in long_delay_rows] == ["episodes", "episodes", "members"]
    expected_low = long_delay_result["members"][1]["intervals"]["accuracy"]["low"]
    assert float(long_delay_rows[1]["accuracy_low"]) == expected_low


INVALID_REQUESTS = {
    "unknown_phase": (["--lesion=gaze@dealy"], "Did you mean 'delay'"),
    "noise_without_content_layer": (["--noise=1"], "no content layer"),
    "nan_noise": (["--noise=nan"], "noise: expected a number"),
    "invalid_second_point": (["--vary=task.delay_max=20,1"], "below task.delay_min"),
    "training_setting": (["--vary=train.lr=1,2"], "only task.*, agent.deliberation.* and"),
    "no_values": (["--vary=task.delay_max"], "with its values"),
    "changed_observations": (["--vary=task.screen=3,5"], "changes the observations"),
    "key_in_two_options": (
        [f"--vary={DELAY_KEYS}=2,3", "--vary=task.delay_max=4,5"],
        "task.delay_max is varied twice",
    ),
    "repeated_key_with_spaces": (
        ["--vary=task.delay_min, task.delay_max=2", "--vary=task.delay_max =4"],
        "task.delay_max is varied twice",
    ),
    "repeated_key_in_mapping": (
        ["--vary=task={delay_max: 4}", "--vary=task.delay_max=5"],
        "task.delay_max is varied twice",
    ),
    "repeated_noise": (["--vary=noise,task.early_cost=0,1", "--vary=noise=2"], "noise is varied twice"),
    "varied_and_overridden": (
        ["task.delay_max=6", "--vary=task.delay_max=4,5"],
        "task.delay_max is both varied and set",
    ),
    "noise_varied_and_set": (["--noise=1", "--vary=noise=0,2"], "noise is both varied and set"),
}


@pytest.mark.parametrize(("arguments", "message"), INVALID_REQUESTS.values(), ids=INVALID_REQUESTS)
def test_command_rejects_invalid_request(arguments, message, capsys):
    assert cli.main(["eval", str(TWO_MEMBER_GRU_PATH), *arguments, "--episodes=1"]) == 2
    assert message in capsys.readouterr().err


def test_function_rejects_repeated_key():
    with pytest.raises(gemjax.InputError, match=r"task\.delay_max is varied twice"):
        gemjax.vary(TWO_MEMBER_GRU_PATH, {"task.delay_max": [4], " task.delay_max": [5]}, episodes=1)
