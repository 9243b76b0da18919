"""Invalid settings of Gymnasium tasks."""

import pytest

from gemjax import cli

INVALID_OVERRIDES = {
    "unknown_version": (["task.id=gymnasium/CartPole-v7"], "Did you mean 'gymnasium/CartPole-v"),
    # Importing the module `this` would print to stdout.
    "module_prefix": (["task.id=gymnasium/this:CartPole-v1"], "is not known"),
    "unknown_argument": (["task.id=gymnasium/Pendulum-v1", "task.gg=1"], "Did you mean 'g'"),
    "constructor_error": (
        ["task.id=gymnasium/FrozenLake-v1", "task.map_name=9x9"],
        "cannot be made with task.map_name='9x9'",
    ),
    "fractional_time_limit": (["task.id=gymnasium/CartPole-v1", "task.max_episode_steps=0.5"], "max_episode_steps"),
}


@pytest.mark.parametrize(("overrides", "message"), INVALID_OVERRIDES.values(), ids=INVALID_OVERRIDES)
def test_invalid_setting_is_usage_error(overrides, message, capsys):
    assert cli.main(["show", "gymnax", *overrides]) == 2
    output = capsys.readouterr()
    assert message in output.err
    assert not output.out
