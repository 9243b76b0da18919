"""The value scale during training: rescaled tasks, outlying rewards, and felt values."""

from unittest import mock

import jax.numpy as jnp
import numpy as np
import pytest
from helpers import SMALL_OVERRIDES, TOY_TASKS_PLUGIN, load_quick_config, train_quietly
from train_states import CLOCK_OVERRIDES, flatten_tree, train_members, train_new_members

import gemjax
from gemjax import agents
from gemjax.agents.gem.faculties import FACULTIES
from gemjax.config.plugins import load_plugins
from gemjax.settings.agents import EXTRA_FACULTY_SETTINGS
from gemjax.training.trainer import Trainer

pytestmark = pytest.mark.long

FELT_VALUE = 1000.0


@pytest.fixture(scope="module")
def clock_trainer():
    return Trainer(load_quick_config(*CLOCK_OVERRIDES))


def test_params_do_not_depend_on_scale_of_observations_and_rewards(clock_trainer):
    expected = train_new_members(clock_trainer, 5).agent_state.params
    actual = train_new_members(clock_trainer, 5, "task.gain=1000", "task.pay=1000").agent_state.params
    np.testing.assert_allclose(flatten_tree(actual), flatten_tree(expected), atol=1e-4, equal_nan=False)


def test_value_scale_falls_with_reward(clock_trainer):
    members = train_new_members(clock_trainer, 2)
    assert members.agent_state.normaliser.value_scale > 1
    members = train_members(clock_trainer, members, 20, "task.pay=0.001")
    assert members.agent_state.normaliser.value_scale < 0.02


@pytest.fixture(scope="module")
def members_after_jackpot():
    """A member of which a few environments received a reward of 1e6 in the third of five rollouts."""
    load_plugins(["scripts.experiments.jackpot"])
    config = load_quick_config("agent.kind=mlp", "task.id=Jackpot-check", "train.num_envs=64", "task.after=46")
    members = train_new_members(Trainer(config), 5)
    assert members.metric_totals["return"] > 1e6
    return members


def test_outlying_reward_causes_no_divergence(members_after_jackpot):
    assert not members_after_jackpot.fault.any()


def test_outlying_reward_leaves_value_scale_unchanged(members_after_jackpot):
    assert members_after_jackpot.agent_state.normaliser.value_scale == 1


class ConstantFeltValue(agents.Faculty):
    """A faculty that values every step at `FELT_VALUE`, whatever the task's reward."""

    def initial_state(self, batch):
        return jnp.zeros((batch, 1))

    def step(self, state, inputs):
        return state, state

    def felt(self, output):
        return jnp.full(output.shape[:-1], FELT_VALUE)

    def bonus(self, output):
        return self.felt(output)


@pytest.fixture(scope="module")
def felt_run(tmp_path_factory):
    """Ten updates on episodes of five steps, with a discount of 0.5."""
    disabled_parts = [f"agent.{name}.enabled=false" for name in ("location", "content", "timeline", "sgm")]
    overrides = ["task.id=Steady-toy", "devices=1", "agent.constant_felt_value.enabled=true", "train.gamma=0.5"]
    overrides += ["train.steps=1280", "train.log_every=128", "train.normalise=false"]
    with mock.patch.dict(FACULTIES), mock.patch.dict(EXTRA_FACULTY_SETTINGS):
        agents.register_faculty("constant_felt_value", ConstantFeltValue)
        config = gemjax.load_config("gymnax", SMALL_OVERRIDES, disabled_parts, overrides, plugins=[TOY_TASKS_PLUGIN])
        yield train_quietly(config, tmp_path_factory.mktemp("felt"))


def test_value_scale_follows_felt_values(felt_run):
    expected_peak = FELT_VALUE * sum(0.5**step for step in range(5))
    assert felt_run.brain().normaliser.value_scale == pytest.approx(expected_peak, rel=1e-5)


def test_value_loss_on_felt_values_is_in_units_of_value_scale(felt_run):
    assert felt_run.metrics[-1]["loss/value"] < 2


def test_warm_start_rejects_different_scale_felt(felt_run, tmp_path):
    config = gemjax.load_config(felt_run.config, {"agent.scale_felt": False, "train.init_from": felt_run.path})
    with pytest.raises(gemjax.InputError, match=r"agent\.scale_felt=true"):
        train_quietly(config, tmp_path / "run")
