"""Check that GEM's critic learns the infinite-horizon value under a time limit, also after the reward falls."""

from pathlib import Path

import jax
import numpy as np
from jax import Array

import gemjax
from gemjax.settings.run import Config
from gemjax.training.agent_runner import AgentRunner
from gemjax.training.initialisation import broadcast_traced_settings
from gemjax.training.state import TrainState
from gemjax.training.trainer import Trainer

TOY_TASKS_PLUGIN = Path(__file__).resolve().parents[3] / "tests" / "support" / "toy_tasks.py"
OVERRIDES = {
    "task.id": "Steady-toy",  # a reward of `task.pay` on every step, and truncation after 5 steps
    "seeds": 3,
    "devices": 1,
    "agent": {"width": 8, "replay": {"enabled": True, "updates": 1}},
    "train": {"num_envs": 8, "rollout": 16, "minibatches": 2, "epochs": 1, "gamma": 0.9, "lr_halving": 20_000},
}
LOW_REWARD_OVERRIDES = {"task.pay": 0.001, "train.lr_halving": 200_000}

# The infinite-horizon value is pay / (1 - gamma). Without bootstrapping, values would be from 1 to 4.1 times pay.
BOUNDS: dict[str, tuple[float, float]] = {
    "min_value": (9.7, 10.3),
    "max_value": (9.7, 10.3),
    "min_value_after_reward_falls": (0.008, 0.012),
    "max_value_after_reward_falls": (0.008, 0.012),
    "max_value_scale_after_reward_falls": (0.0, 0.02),
}


def measure_value_scale() -> dict[str, float]:
    """Train for 600 updates with a reward of 1, and then for 500 with a reward of 0.001.

    Returns:
        The quantities in `BOUNDS`. Each is an extreme over all members and environments, in the task's units.
    """
    config = gemjax.load_config("gymnax", OVERRIDES, plugins=[TOY_TASKS_PLUGIN])
    trainer = Trainer(config)

    def train_members(members: TrainState, traced_config: Config, update_count: int) -> TrainState:
        traced_settings = broadcast_traced_settings(traced_config)
        return jax.device_get(trainer.run_updates(trainer.distribute_members(members), traced_settings, update_count))

    @jax.jit
    @jax.vmap
    def compute_values(member: TrainState) -> Array:
        runner = AgentRunner.from_config(config, trainer.task, {}, member.agent_state)
        keys = jax.random.split(jax.random.key(0), config.train.num_envs)
        appraisal = runner.appraise_percept(member.envs.memory, member.envs.percept, keys)
        return appraisal.value * member.agent_state.normaliser.value_scale

    members = train_members(trainer.initialiser.create_members(), config, 600)
    values = np.asarray(compute_values(members))
    members = train_members(members, gemjax.load_config(config, LOW_REWARD_OVERRIDES), 500)
    low_reward_values = np.asarray(compute_values(members))
    return {
        "min_value": float(values.min()),
        "max_value": float(values.max()),
        "min_value_after_reward_falls": float(low_reward_values.min()),
        "max_value_after_reward_falls": float(low_reward_values.max()),
        "max_value_scale_after_reward_falls": float(members.agent_state.normaliser.value_scale.max()),
    }
