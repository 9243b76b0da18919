"""A plugin that registers small Gymnasium environments for tests."""

import os
from pathlib import Path

import gymnasium as gym
import jax.numpy as jnp
import numpy as np
from gymnasium import spaces

ACTION_SPACES = {
    "discrete": spaces.Discrete(5, start=2),
    "multi_discrete": spaces.MultiDiscrete([2, 3]),
    "multi_binary": spaces.MultiBinary(12),
    "mixed": spaces.Dict(
        {"hand": spaces.Discrete(3), "arm": spaces.Tuple([spaces.Box(0, 2, (2,)), spaces.Discrete(2)])}
    ),
}
CHOICE_COUNTS = {"discrete": [5], "multi_discrete": [2, 3], "multi_binary": [2] * 12, "mixed": [2, 3]}
PARENT_PROCESS_ID = os.getpid()


class Strict(gym.Env):
    """Raises an exception for an action that is masked or outside its space.

    One legal choice of the action's first discrete entry is rewarded, and the observation's `hint` identifies it.

    Args:
        actions: A key of `ACTION_SPACES`.
        mask: Where the action mask is: `info` or `observation`.
        fault_file: While this file exists, `step` raises `OSError`. If its text is `exit`, a forked worker exits.
        uses_jax: Whether `step` calls jax.
    """

    # These select the observation's `extra` entry. Tests patch them, because a setting would cause recompilation.
    observes_process_id = False
    observes_unseeded_noise = False
    max_steps = 11  # the adapter reads the episode length from this attribute

    def __init__(self, actions="discrete", mask="info", fault_file=None, uses_jax=False):
        self.action_space = ACTION_SPACES[actions]
        self.choice_counts = CHOICE_COUNTS[actions]
        self.is_mask_observed = mask == "observation"
        self.fault_file = fault_file and Path(fault_file)
        self.uses_jax = uses_jax
        entry_spaces = {
            "hint": spaces.Tuple([spaces.MultiDiscrete([5, 2]), spaces.MultiBinary(2)]),
            "text": spaces.Text(9),
            "extra": spaces.Box(0, np.inf, (), np.float64),
        }
        if self.is_mask_observed:
            entry_spaces["action_mask"] = spaces.MultiBinary(sum(self.choice_counts))
        self.observation_space = spaces.Dict(entry_spaces)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.sample_observation()

    def step(self, action):
        if self.uses_jax:
            action = int(jnp.abs(action))
        assert self.action_space.contains(action), action
        if isinstance(action, dict):
            choices = [action["arm"][1], action["hand"]]
        else:
            choices = np.ravel(action - getattr(self.action_space, "start", 0))
        assert all(mask[choice] for mask, choice in zip(self.masks, choices, strict=True)), "The action is masked."
        self.time += 1
        if self.time > 3:  # the adapter takes up to 3 steps when it creates the task
            self.raise_requested_fault()
        reward = float(choices[0] == self.rewarded_choice)
        observation, info = self.sample_observation()
        return observation, reward, self.np_random.random() < 0.1, self.time >= self.max_steps, info

    def sample_observation(self):
        """Sample the masks and the rewarded choice, and return the observation and `info`."""
        self.masks = tuple(np.int8(self.np_random.random(count) < 0.5) for count in self.choice_counts)
        legal_choices = [self.np_random.integers(count) for count in self.choice_counts]
        for mask, choice in zip(self.masks, legal_choices, strict=True):
            mask[choice] = 1
        self.rewarded_choice = legal_choices[0]

        extra = 0
        if self.observes_process_id:
            extra = os.getpid()
        if self.observes_unseeded_noise:
            extra = np.random.default_rng().random()
        hint = (np.array([self.rewarded_choice, 1]), np.int8([0, 1]))
        observation = {"hint": hint, "text": "hello", "extra": np.array(extra)}
        if self.is_mask_observed:
            return observation | {"action_mask": np.concatenate(self.masks)}, {}
        return observation, {"action_mask": self.masks if len(self.masks) > 1 else self.masks[0]}

    def raise_requested_fault(self):
        if not self.fault_file or not self.fault_file.exists():
            return
        if self.fault_file.read_text() == "exit" and os.getpid() != PARENT_PROCESS_ID:
            os._exit(1)
        raise OSError("the simulator is disconnected")


class Scripted(gym.Env):
    """Terminates after 6 steps. The reward is the sum of the action's entries.

    Args:
        mask: The action mask in `info`.
        mask_from: The first step whose `info` has the mask. `reset` is step 0.
        last_mask: The mask on the last step, if it differs.
        choices: The size of a `Discrete` action space, or the sizes of a `MultiDiscrete` one.
        shape: The shape of the reward and of the flags `terminated` and `truncated`.
    """

    EPISODE_LENGTH = 6
    observation_space = spaces.Discrete(2)

    def __init__(self, mask=(1, 0, 0), mask_from=99, last_mask=None, choices=3, shape=()):
        self.action_space = spaces.Discrete(choices) if np.isscalar(choices) else spaces.MultiDiscrete(choices)
        self.mask = mask
        self.mask_from = mask_from
        self.last_mask = last_mask or mask
        self.shape = shape

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return 0, self.get_info()

    def step(self, action):
        self.time += 1
        reward = np.full(self.shape, np.sum(action))
        terminated = np.full(self.shape, self.time == self.EPISODE_LENGTH)
        return 0, reward, terminated, np.full(self.shape, False), self.get_info()

    def get_info(self):
        if self.time < self.mask_from:
            return {}
        return {"action_mask": np.int8(self.last_mask if self.time == self.EPISODE_LENGTH else self.mask)}


gym.register("Strict-v0", Strict)
gym.register("Scripted-v0", Scripted)
