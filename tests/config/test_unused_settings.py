"""A setting that could have no effect is refused."""

import pytest
from helpers import QUICK_OVERRIDES, TOY_TASKS_PLUGIN

import gemjax
from gemjax.sweeps.launch import describe_sweep


@pytest.mark.parametrize(
    "arguments, part",
    [
        ("foraging agent.deliberation.enabled=true", "sgm"),
        ("foraging agent.deliberation.cycles=3", "sgm"),
        ("dms agent.content.enabled=false agent.curiosity.enabled=on", "content"),
        ("dms agent.motivation.gate.enabled=true", "motivation"),
        ("dms agent.space.graph.nodes=9", "space"),
        ("dms_gru agent.vision.channels=4", "vision"),
        ("gymnax agent.replay.capacity=2", "replay"),
    ],
)
def test_setting_of_disabled_part_is_refused(arguments, part):
    with pytest.raises(gemjax.InputError, match=f"no effect while agent.{part}.enabled is false"):
        gemjax.load_config(*arguments.split())


def test_sweep_over_setting_of_disabled_part_is_refused():
    source = {"base": "foraging", "parameters": {"agent.deliberation.cycles": {"values": [2, 4]}}}
    with pytest.raises(gemjax.InputError, match="no effect"):
        describe_sweep(source, QUICK_OVERRIDES[:4])


def test_deliberation_with_continuous_actions_is_refused(tmp_path):
    overrides = ["task.id=Clock-toy", "agent.deliberation.enabled=true", "train.steps=1"]
    with pytest.raises(gemjax.InputError, match="needs discrete actions"):
        gemjax.train(gemjax.load_config("gymnax", overrides, plugins=[TOY_TASKS_PLUGIN]), tmp_path)


def test_disabling_part_overrides_its_settings_in_earlier_layers():
    assert not gemjax.load_config("choice_maze", "agent.motivation.enabled=false").agent.motivation.gate.enabled
    assert not gemjax.load_config("gymnax", "agent.sgm.enabled=off").agent.deliberation.enabled
    assert not gemjax.load_config("dms", "agent.replay.enabled=off").agent.replay.enabled
