"""Arrays of size zero in a sharded state. If one reaches XLA's partitioner, the process ends with SIGSEGV."""

import gymnax
import jax
import jax.numpy as jnp
import pytest
from flax import struct
from gymnax.environments import environment, spaces
from helpers import STEPS_PER_UPDATE, load_quick_config, train_quietly
from jax.sharding import Mesh, PartitionSpec

from gemjax.training.sharding import map_over_shards


@struct.dataclass
class ObstacleState(environment.EnvState):
    obstacles: jax.Array


class NoObstacles(environment.Environment):
    """A task whose state has an empty array, and whose reward is the action's index."""

    default_params = environment.EnvParams(max_steps_in_episode=4)

    def reset_env(self, key, params):
        return jnp.zeros(1), ObstacleState(time=0, obstacles=jnp.zeros((0, 2)))

    def step_env(self, key, state, action, params):
        return jnp.zeros(1), state.replace(time=state.time + 1), 1.0 * action, False, {}

    def observation_space(self, params):
        return spaces.Box(0, 1, (1,))

    def action_space(self, params):
        return spaces.Discrete(2)


gymnax.register("NoObstacles-toy", NoObstacles)


def train_and_list_returns(run_directory, *overrides):
    config = load_quick_config("agent.kind=mlp", "task.id=NoObstacles-toy", *overrides)
    return [line["return"] for line in train_quietly(config, run_directory).metrics]


@pytest.mark.cpu
@pytest.mark.long
def test_empty_state_array_trains_and_resumes_on_two_devices_as_on_one(tmp_path):
    expected = train_and_list_returns(tmp_path / "one device")
    train_and_list_returns(tmp_path / "two devices", "devices=2", f"train.steps={2 * STEPS_PER_UPDATE}")
    actual = train_and_list_returns(tmp_path / "two devices", "devices=2")
    assert len(actual) == 3
    assert actual == pytest.approx(expected, abs=0.05)


@pytest.mark.cpu
def test_function_may_close_over_empty_array():
    obstacles = jnp.zeros((0, 2))

    def add_obstacle_count(position, _):
        return jnp.concatenate([obstacles[:, 0], position + 1 + (obstacles < position[0]).sum()]), None

    def advance_position(position):
        return jax.lax.scan(add_obstacle_count, position, length=3)[0]

    spec = PartitionSpec("envs")
    sharded = map_over_shards(advance_position, Mesh(jax.devices()[:2], ("envs",)), spec, spec)
    assert jax.jit(sharded)(jnp.zeros(4)).tolist() == [3] * 4
