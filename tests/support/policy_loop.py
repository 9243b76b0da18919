"""Playing episodes with `Run.policy` in a Python loop, as a user would."""

from dataclasses import dataclass, field

import jax

FIRST_ENV_SEED = 10**6


@dataclass
class Episode:
    """The `(observation, last_reward)` and the action of each step, and the sum of the rewards."""

    inputs: list = field(default_factory=list)
    actions: list = field(default_factory=list)
    episode_return: float = 0.0


@jax.jit
def split_key(key):
    return tuple(jax.random.split(key))


def play_episodes(run, episode_count):
    """Return episodes of the run's task. In each, the policy's seed is the episode's index."""
    policy = run.policy()
    task = run.initialiser.task
    step_env = jax.jit(lambda key, env_state, action: task.env.step(key, env_state, action, task.params))
    reset_env = jax.jit(lambda key: task.env.reset(key, task.params))

    def play_episode(index):
        episode = Episode()
        env_key = jax.random.key(FIRST_ENV_SEED + index)
        observation, env_state = reset_env(env_key)
        policy_state = policy.reset(jax.random.key(index))
        reward = 0.0
        is_done = False
        while not is_done:
            action, policy_state = policy(policy_state, observation, reward)
            episode.inputs.append((observation, reward))
            episode.actions.append(action.tolist())
            env_key, step_key = split_key(env_key)
            observation, env_state, reward, is_terminated, is_truncated, _ = step_env(step_key, env_state, action)
            reward = float(reward)  # the same type on every step, so that the policy compiles once
            episode.episode_return += reward
            is_done = bool(is_terminated) or bool(is_truncated)
        return episode

    return [play_episode(index) for index in range(episode_count)]
