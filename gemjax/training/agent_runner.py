"""Stepping an agent, with one member's params, in a batch of environments."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.agents import AGENTS
from gemjax.agents.interface import Agent, Appraisal, Decision, MemoryState, Percept
from gemjax.modules.distributions import constrain_policy, sample_uniform_noise
from gemjax.modules.recurrence import clear_by_mask
from gemjax.runtime.types import PRNGKey, PyTree
from gemjax.runtime.xla_hints import annotate_phase, product_dtype_context
from gemjax.settings.run import Config
from gemjax.tasks.adapters.task import StepOutcome, Task
from gemjax.training.shard import Shard
from gemjax.training.state import AgentState, EnvBatch

KEYS_PER_STEP = 3  # one each for the decision, the action sample and the environment


class Transition(struct.PyTreeNode):
    """One step of every environment. The leading axes are `[B]`, or `[T, B]` for a rollout.

    Attributes:
        percept: The agent's input, packed and not normalised.
        decision: The agent's output.
        action: The action sampled from `decision.policy`, `[..., A]`.
        outcome: The environment's response to `action`.
        episode_return: The episode's return so far, including this step's reward.
        discounted_return: The running discounted return, including this step's reward.
        is_complete_episode: True where the policy has acted since the episode's first step.
        final_appraisal: The appraisal that `Agent.conclude` returned, if any. It is valid where the episode ended.
    """

    percept: Percept
    decision: Decision
    action: Array
    outcome: StepOutcome
    episode_return: Array
    discounted_return: Array
    is_complete_episode: Array
    final_appraisal: Appraisal | None = None

    @property
    def final_percept(self) -> Percept:
        """The percept that the step led to, before any reset."""
        return Percept(
            observation=self.outcome.final_observation,
            last_action=self.action,
            last_reward=self.outcome.reward,
            first=jnp.zeros_like(self.is_complete_episode),
        )


@dataclass(frozen=True)
class AgentRunner:
    """One member's agent and task. It is built inside a compiled function, so its settings can be tracers.

    Attributes:
        config: The config, with the member's traced settings.
        task: The task, with the member's traced task settings.
        agent: The unbound Flax module.
        agent_state: The member's params, normaliser and lifetime state.
    """

    config: Config
    task: Task
    agent: Agent
    agent_state: AgentState

    @classmethod
    def from_config(
        cls,
        config: Config,
        task: Task,
        traced_settings: dict[str, Array],
        agent_state: AgentState,
        lesions: frozenset[str] = frozenset(),
    ) -> "AgentRunner":
        """Build the runner of one member.

        Args:
            config: The run's config.
            task: The run's task.
            traced_settings: The member's scalar values, by dotted key. They replace those in `config` and `task`.
            agent_state: The member's state, without a member axis.
            lesions: The names of the agent's parts to disable.

        Returns:
            The runner.
        """
        config = config.with_values(traced_settings)
        task_settings = {
            key.removeprefix("task."): value for key, value in traced_settings.items() if key.startswith("task.")
        }
        task = task.replace_params(task_settings).with_image_input(config.agent.image_input)
        trained_step_count = agent_state.update_count * float(config.train.steps_per_update)
        agent = AGENTS[config.agent.kind](
            settings=config.agent,
            spec=task.spec,
            gamma=config.train.gamma,
            step=trained_step_count,
            lesions=lesions,
            lifetime=agent_state.lifetime,
            value_scale=agent_state.normaliser.value_scale,
        )
        return cls(config, task, agent, agent_state)

    @property
    def learning_rate(self) -> Array | float:
        """The learning rate at the current step: `train.lr`, decayed by `train.lr_halving` and `train.lr_end`."""
        settings = self.config.train
        learning_rate: Array | float = settings.lr
        if settings.lr_halving is not None:
            learning_rate = learning_rate * self.compute_decay(settings.lr_halving)
        if settings.lr_end is not None:
            learning_rate = learning_rate * jnp.maximum(1 - self.agent.step / settings.lr_end, 0)
        return learning_rate

    def compute_decay(self, halving_step: Array | float) -> Array | float:
        """Compute a schedule's factor at the current step, `1 / (1 + (step / halving_step)^2)`.

        Args:
            halving_step: The environment step at which the factor is one half.

        Returns:
            A scalar from 0 to 1.
        """
        return 1 / (1 + (self.agent.step / halving_step) ** 2)

    def call_agent(self, method: str | Callable[..., PyTree], *args: PyTree) -> PyTree:
        """Call a method of the agent with this member's params.

        Args:
            method: The method's name, or a function whose first argument is the bound agent.
            *args: The method's arguments.

        Returns:
            The method's result.
        """
        with product_dtype_context(self.config.train.products):
            return self.agent.apply({"params": self.agent_state.params}, *args, method=method)

    def normalise_percept(self, percept: Percept) -> Percept:
        """Apply this member's normaliser.

        Args:
            percept: A percept in the task's units.

        Returns:
            The percept in the form that the agent receives.
        """
        return self.agent_state.normaliser.normalise_percept(percept, self.task.spec)

    def start_episodes(self, keys: PRNGKey) -> EnvBatch:
        """Reset a batch of environments and create the agent's initial memory for each.

        Args:
            keys: One key for each environment, `[B]`.

        Returns:
            The environments at their first step.
        """
        envs = self.reset_environments(keys)
        return envs.replace(memory=self.call_agent("initial_memory", len(keys)))

    def reset_environments(self, keys: PRNGKey) -> EnvBatch:
        """Reset a batch of environments. This does not call the agent, so it works before there are params.

        Args:
            keys: One key for each environment, `[B]`.

        Returns:
            The environments at their first step, with `memory` set to None.
        """
        env_count = len(keys)
        env_state, observation = self.task.reset_batch(keys)
        zeros = jnp.zeros(env_count)
        all_true = jnp.ones(env_count, bool)
        last_action = jnp.zeros((env_count, self.task.spec.action_size))
        return EnvBatch(
            env_state=env_state,
            percept=Percept(observation=observation, last_action=last_action, last_reward=zeros, first=all_true),
            memory=None,
            episode_return=zeros,
            discounted_return=zeros,
            is_complete_episode=all_true,
        )

    def compute_lifetime(self, memory: MemoryState, shard: Shard) -> PyTree:
        """Average the agent's lifetime state over all of the member's environments.

        Args:
            memory: The agent's memory in this shard's environments, `[B, ...]`.
            shard: This device's shard of the environments.

        Returns:
            The mean of `Agent.lasting`, or None if the agent has no lifetime state.
        """
        lifetime_per_env = self.call_agent("lasting", memory)
        return shard.all_reduce_mean(jax.tree.map(lambda leaf: leaf.mean(0), lifetime_per_env))

    def decide_in_environments(self, envs: EnvBatch, keys: PRNGKey) -> tuple[MemoryState, Decision]:
        """Run the agent on each environment's current percept. Subclasses override this to intervene.

        Args:
            envs: The environments, with the agent's memory.
            keys: One key for each environment, `[B]`.

        Returns:
            The agent's new memory, and its decision.
        """
        return self.decide_from_percept(envs.memory, envs.percept, keys)

    def decide_from_percept(self, memory: MemoryState, percept: Percept, keys: PRNGKey) -> tuple[MemoryState, Decision]:
        """Run the agent for one step.

        Args:
            memory: The agent's memory, `[B, ...]`.
            percept: Its input, not normalised, `[B, ...]`.
            keys: One key for each environment, `[B]`.

        Returns:
            The agent's new memory, and its decision, whose policy is constrained to the task's legal actions.
        """
        percept = self.normalise_percept(percept)
        memory, decision = self.call_agent("act", memory, percept, keys)
        policy = constrain_policy(decision.policy, self.task.spec, percept.mask)
        return memory, decision.replace(policy=policy)

    def appraise_percept(self, memory: MemoryState, percept: Percept, keys: PRNGKey) -> Appraisal:
        """Evaluate a percept with the critic, without acting.

        Args:
            memory: The agent's memory before the percept, `[B, ...]`.
            percept: The agent's input, not normalised, `[B, ...]`.
            keys: One key for each environment, `[B]`.

        Returns:
            The appraisal, `[B]`, in units of the value scale.
        """
        return self.call_agent("appraise", memory, self.normalise_percept(percept), keys)

    def sample_action(self, decision: Decision, keys: PRNGKey) -> Array:
        """Sample from a decision's policy.

        Args:
            decision: The agent's decision, `[B, ...]`.
            keys: One key for each environment, `[B]`.

        Returns:
            The actions, `[B, A]`.
        """
        noise = sample_uniform_noise(keys, self.task.spec.action_size)
        return decision.policy.sample(noise)

    @annotate_phase("task")
    def step_environments(
        self, envs: EnvBatch, action: Array, keys: PRNGKey, active_mask: Array | None = None
    ) -> tuple[EnvBatch, StepOutcome, Array, Array]:
        """Apply an action in each environment, and reset those whose episode ends.

        Args:
            envs: The environments.
            action: The actions, `[B, A]`.
            keys: One key for each environment, `[B]`.
            active_mask: False where the caller discards the result, `[B]`. Environments on the host skip those steps.

        Returns:
            The environments after the step, the step's outcome, and each episode's return and discounted return
            before any reset, both `[B]`.
        """
        env_state, outcome = self.task.step_batch(keys, envs.env_state, action, active_mask)
        episode_return = envs.episode_return + outcome.reward
        discounted_return = self.config.train.gamma * envs.discounted_return + outcome.reward
        last_action, last_reward, next_episode_return, next_discounted_return = clear_by_mask(
            (action, outcome.reward, episode_return, discounted_return), outcome.done
        )
        next_envs = EnvBatch(
            env_state=env_state,
            percept=Percept(outcome.observation, last_action, last_reward, first=outcome.done),
            memory=envs.memory,
            episode_return=next_episode_return,
            discounted_return=next_discounted_return,
            is_complete_episode=envs.is_complete_episode | outcome.done,
        )
        return next_envs, outcome, episode_return, discounted_return

    def run_step(self, envs: EnvBatch, keys: PRNGKey, active_mask: Array | None = None) -> tuple[EnvBatch, Transition]:
        """Run the agent, sample its actions and step the environments.

        Args:
            envs: The environments, with the agent's memory.
            keys: The keys for the decision, the action sample and the environment, `[B, 3]`.
            active_mask: As in `step_environments`.

        Returns:
            The environments after the step, and the transition, which has no `final_appraisal` yet.
        """
        memory, decision = self.decide_in_environments(envs, keys[:, 0])
        action = self.sample_action(decision, keys[:, 1])
        next_envs, outcome, episode_return, discounted_return = self.step_environments(
            envs.replace(memory=memory), action, keys[:, 2], active_mask
        )
        transition = Transition(
            percept=envs.percept,
            decision=decision,
            action=action,
            outcome=outcome,
            episode_return=episode_return,
            discounted_return=discounted_return,
            is_complete_episode=envs.is_complete_episode,
        )
        return next_envs, transition

    def conclude_episodes(self, envs: EnvBatch, transition: Transition) -> tuple[EnvBatch, Transition]:
        """Give the agent the final percept of each episode that has just ended.

        Args:
            envs: The environments that `run_step` returned.
            transition: The transition that `run_step` returned.

        Returns:
            `envs` with the agent's new memory, and `transition` with its `final_appraisal`.
        """
        final_percept = self.normalise_percept(transition.final_percept)
        memory, final_appraisal = self.call_agent("conclude", envs.memory, final_percept, transition.outcome.done)
        return envs.replace(memory=memory), transition.replace(final_appraisal=final_appraisal)

    def run_step_and_conclude(
        self, envs: EnvBatch, keys: PRNGKey, active_mask: Array | None = None
    ) -> tuple[EnvBatch, Transition]:
        """Call `run_step` and then `conclude_episodes`. This can be the body of a `jax.lax.scan` over keys.

        Args:
            envs: The environments, with the agent's memory.
            keys: One time step of `split_step_keys`, `[B, 3]`.
            active_mask: As in `step_environments`.

        Returns:
            The environments after the step, and the transition.
        """
        envs, transition = self.run_step(envs, keys, active_mask)
        return self.conclude_episodes(envs, transition)


def split_step_keys(keys: PRNGKey, step_count: int) -> PRNGKey:
    """Derive the keys for consecutive calls of `AgentRunner.run_step`.

    Args:
        keys: One key for each environment, `[B]`.
        step_count: The number of steps, T.

    Returns:
        Keys of shape `[T, B, 3]`.
    """
    return jax.vmap(lambda key: jax.random.split(key, (step_count, KEYS_PER_STEP)), out_axes=1)(keys)
