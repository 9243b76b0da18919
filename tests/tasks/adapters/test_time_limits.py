"""Time limits of gymnax environments: omitted ones, and explicit ones that equal the default of 1."""

import gymnax
import jax.numpy as jnp
import pytest
from flax import struct
from gymnax.environments import environment, spaces
from task_episodes import play_first_episode

import gemjax

ONE_STEP_PARAMS = environment.EnvParams(max_steps_in_episode=1)


@struct.dataclass
class ParamsWithoutLimit(environment.EnvParams):
    gain: float = 1.0


@struct.dataclass
class OneStepParams(environment.EnvParams):
    max_steps_in_episode: int = 1


class InheritedLimit(environment.Environment):
    """Terminates after 3 steps."""

    default_params = ParamsWithoutLimit()

    def observation_space(self, params):
        return spaces.Box(0, 1, (1,))

    def action_space(self, params):
        return spaces.Discrete(2)

    def reset_env(self, key, params):
        return jnp.ones(1), environment.EnvState(0)

    def step_env(self, key, state, action, params):
        state = state.replace(time=state.time + 1)
        return jnp.ones(1), state, 1.0, state.time >= 3, {}


class BaseParams(InheritedLimit):
    default_params = environment.Environment.default_params


class FieldLimit(InheritedLimit):
    default_params = OneStepParams()


class KeywordLimit(InheritedLimit):
    @property
    def default_params(self):
        return ParamsWithoutLimit(max_steps_in_episode=1)


class PositionalLimit(InheritedLimit):
    default_params = environment.EnvParams(1)


class ConstantLimit(InheritedLimit):
    default_params = ONE_STEP_PARAMS


for env_class in (InheritedLimit, BaseParams, FieldLimit, KeywordLimit, PositionalLimit, ConstantLimit):
    gymnax.register(f"{env_class.__name__}-toy", env_class)


def load_config(env_class, *overrides):
    return gemjax.load_config("gymnax", f"task.id={env_class.__name__}-toy", overrides)


@pytest.mark.parametrize("env_class", [InheritedLimit, BaseParams])
def test_task_without_limit_runs_until_it_terminates(env_class):
    length, outcome = play_first_episode(load_config(env_class))
    assert length == 3
    assert outcome.terminated


def test_task_without_limit_has_default_horizon():
    assert load_config(InheritedLimit).agent.timeline.tau_max == 1000


@pytest.mark.parametrize("env_class", [FieldLimit, KeywordLimit, PositionalLimit, ConstantLimit])
def test_explicit_limit_of_one_is_kept(env_class):
    assert load_config(env_class).task.max_steps_in_episode == 1


def test_configured_limit_of_one_is_kept():
    length, _ = play_first_episode(load_config(InheritedLimit, "task.max_steps_in_episode=1"))
    assert length == 1
