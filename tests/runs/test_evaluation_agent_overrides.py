"""The agent settings that an evaluation can and cannot override."""

import json

import pytest
from items_run import ITEMS_RUN_DIRECTORY

import gemjax
from gemjax import cli


@pytest.mark.long
def test_varied_agent_setting_changes_only_points_that_differ_from_trained_value(capsys):
    arguments = ["eval", str(ITEMS_RUN_DIRECTORY), "--episodes=256", "--vary=agent.items.noise=0.06,9", "--json"]
    assert cli.main(arguments) == 0
    trained_point, noisy_point = json.loads(capsys.readouterr().out)["points"]
    assert trained_point["accuracy"] == gemjax.evaluate(ITEMS_RUN_DIRECTORY, episodes=256)["accuracy"]
    assert noisy_point["return"] != trained_point["return"]


def test_static_agent_setting_is_rejected():
    with pytest.raises(gemjax.InputError, match="real numbers"):
        gemjax.evaluate(ITEMS_RUN_DIRECTORY, "agent.items.traces=4")


def test_training_only_agent_setting_is_rejected():
    with pytest.raises(gemjax.InputError, match="only in training"):
        gemjax.evaluate(ITEMS_RUN_DIRECTORY, "agent.sgm.reward_weight=1")
