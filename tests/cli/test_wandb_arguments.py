"""Overrides in the form that `wandb agent` passes them."""

import pytest
from helpers import REPOSITORY_DIRECTORY
from ruamel.yaml import YAML

import gemjax
from gemjax import cli
from gemjax.config.formatting import to_yaml
from gemjax.config.loading import flatten_config

PYTHON_LITERALS = [
    "--train.lr=1e-05",
    "--agent.deliberation.habit=None",
    "--agent.replay.enabled=False",
    "--log.wandb=False",
]
FLAT_VALUES = {
    "train.lr": 1e-05,
    "train.gamma": 1.0,
    "train.steps": 300_000,
    "train.lr_halving": None,
    "train.init_from": None,
    "seed": 3,
    "agent.content.attention": False,
    "task.recentre": True,
    "task.rule": "shape",
}
NESTED_VALUES = {"agent.timeline": {"cells": 4, "associations": True}, "agent.deliberation": {"habit": None}}
FLATTENED_VALUES = {"agent.timeline.cells": 4, "agent.timeline.associations": True, "agent.deliberation.habit": None}


def test_python_literals_are_parsed():
    config = gemjax.load_config("dms", PYTHON_LITERALS)
    assert config.train.lr == 1e-5
    assert config.agent.deliberation.habit is None
    assert config.agent.replay.enabled is False


def test_hyphenated_overrides_mix_with_plain_ones(capsys):
    assert cli.main(["show", "dms", "seed=1", *PYTHON_LITERALS, "seeds=2"]) == 0
    assert capsys.readouterr().out == to_yaml(gemjax.load_config("dms", PYTHON_LITERALS, {"seed": 1, "seeds": 2}))


@pytest.mark.parametrize("argument_form", ["args", "args_no_hyphens"])
def test_agent_arguments_for_example_sweep_keep_values_and_types(argument_form):
    from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

    example = YAML(typ="safe").load(REPOSITORY_DIRECTORY / "docs" / "examples" / "wandb_sweep.yaml")
    program, *fixed_arguments, placeholder = example["command"]
    assert (program, placeholder) == ("gemjax", "${args}")
    values = {key: entry.get("value", entry.get("min")) for key, entry in example["parameters"].items()} | FLAT_VALUES
    trial = {"args": {key: {"value": value} for key, value in (values | NESTED_VALUES).items()}}

    arguments = cli.parse_arguments([*fixed_arguments, *create_sweep_command_args(trial)[argument_form]])
    actual = flatten_config(gemjax.load_config(arguments.subject, arguments.overrides))
    for key, expected in (values | FLATTENED_VALUES).items():
        assert (actual[key], type(actual[key])) == (expected, type(expected)), key
