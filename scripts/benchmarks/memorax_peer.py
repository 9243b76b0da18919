"""Train memorax's PPO with the task and schedule of a gemjax config, and write a JSON line for each logging interval.

`scripts.benchmarks.speed` runs this file in a virtual environment that has memorax and gemjax.
"""

import argparse
import json
import math
import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import optax
from gymnax.environments import spaces
from jax import Array
from memorax import networks
from memorax.algorithms import PPO, PPOConfig

import gemjax
from gemjax.runtime.types import PRNGKey, PyTree
from gemjax.settings.run import Config
from gemjax.tasks.adapters.factory import create_task
from gemjax.tasks.adapters.task import Task

CELL_FACTORIES = {
    "gru": lambda width: networks.RNN(nn.GRUCell(width)),
    "mingru": lambda width: networks.Memoroid(networks.MinGRUCell(width)),
    "s5": lambda width: networks.Memoroid(networks.S5Cell(width, width // 2)),
    "ffm": lambda width: networks.Memoroid(networks.FFMCell(width, width // 4, 4)),
}


class MemoraxEnvironment:
    """A gemjax task with the environment interface that memorax expects.

    Its observation is the input of gemjax's baselines: the task's observation, the last action and the last reward.

    Attributes:
        task: The wrapped task.
        action_count: The number of discrete actions.
    """

    def __init__(self, task: Task) -> None:
        """Wrap a task.

        Args:
            task: A task with discrete actions.
        """
        self.task = task
        self.action_count = task.spec.action_size

    def action_space(self, params: None) -> spaces.Discrete:
        """Return the action space.

        Args:
            params: Unused. The task holds its own parameters.
        """
        return spaces.Discrete(self.action_count)

    def reset(self, key: PRNGKey, params: None) -> tuple[Array, PyTree]:
        """Return the first observation and the state of a new episode.

        Args:
            key: The random key.
            params: Unused.
        """
        state, observation = self.task.reset_environment(key)
        return jnp.pad(observation, (0, self.action_count + 1)), state

    def step(
        self, key: PRNGKey, state: PyTree, action: Array, params: None
    ) -> tuple[Array, PyTree, Array, Array, dict[str, Array]]:
        """Return the observation, state, reward, done flag and trial counts after an action.

        Args:
            key: The random key.
            state: The task's state.
            action: The index of the action.
            params: Unused.
        """
        one_hot_action = jax.nn.one_hot(action, self.action_count)
        state, outcome = self.task.step_environment(key, state, one_hot_action)
        last_action_and_reward = jnp.append(one_hot_action, outcome.reward) * ~outcome.done
        observation = jnp.concatenate([outcome.observation, last_action_and_reward])
        info = {"trials": outcome.trial_end, "correct": outcome.correct}
        return observation, state, outcome.reward, outcome.done, info


def build_agent(config: Config, cell_name: str) -> PPO:
    """Return memorax's PPO with the layers of gemjax's baselines: a dense layer, the cell, and another dense layer.

    In memorax, the actor and the critic each have their own copy of these layers.

    Args:
        config: Provides the task, the width and the learning settings.
        cell_name: A key of `CELL_FACTORIES`.
    """
    train = config.train
    width = config.agent.width
    env = MemoraxEnvironment(create_task(config.task))
    ppo_config = PPOConfig(
        name=cell_name,
        num_envs=train.num_envs,
        num_eval_envs=0,
        num_steps=train.rollout,
        gamma=train.gamma,
        gae_lambda=train.gae_lambda,
        num_minibatches=train.minibatches,
        update_epochs=train.epochs,
        normalize_advantage=True,
        clip_coef=train.clip,
        clip_vloss=False,
        ent_coef=train.entropy,
        vf_coef=train.value_weight,
    )
    torso = networks.Stack((CELL_FACTORIES[cell_name](width), networks.SequenceModelWrapper(networks.MLP(width))))
    actor_head = networks.heads.Categorical(env.action_count, nn.initializers.normal(0.01))
    actor = networks.Network(networks.FeatureExtractor(networks.MLP(width)), torso, actor_head)
    critic = networks.Network(networks.FeatureExtractor(networks.MLP(width)), torso, networks.heads.VNetwork())
    optimiser = optax.chain(optax.clip_by_global_norm(train.max_grad_norm), optax.adam(train.lr, eps=1e-5))
    return PPO(ppo_config, env, None, actor, critic, optimiser, optimiser)


def main() -> None:
    """Train until `train.steps`, or until the accuracy that `--until` gives."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cell", choices=CELL_FACTORIES, help="memorax's recurrent cell")
    parser.add_argument("config", help="a gemjax preset or config file")
    parser.add_argument("overrides", nargs="*", metavar="key=value", help="changes to the config")
    parser.add_argument("--until", type=float, default=math.inf, help="stop at this accuracy")
    parser.add_argument("--log", type=argparse.FileType("w"), default="-", help="the log file (default: stdout)")
    args = parser.parse_args()

    config = gemjax.load_config(args.config, args.overrides)
    start_time = time.monotonic()
    agent = build_agent(config, args.cell)
    interval_steps = config.train.count_updates(config.train.log_every) * config.train.steps_per_update
    key, state = agent.init(jax.random.key(config.seed))
    # Weakly typed leaves would make the second call of agent.train compile again.
    state = jax.tree.map(lambda leaf: jnp.asarray(leaf, leaf.dtype), state)

    for step in range(interval_steps, config.train.steps + interval_steps, interval_steps):
        key, state, transitions = agent.train(key, state, interval_steps)
        trial_count = int(jax.device_get(transitions.info["trials"]).sum())
        correct_count = int(jax.device_get(transitions.info["correct"]).sum())
        accuracy = correct_count / max(trial_count, 1)
        seconds = time.monotonic() - start_time
        line = {"step": step, "seconds": seconds, "member": 0, "accuracy": accuracy, "trials": trial_count}
        print(json.dumps(line), file=args.log, flush=True)
        if accuracy >= args.until:
            break


if __name__ == "__main__":
    main()
