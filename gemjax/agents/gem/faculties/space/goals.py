"""The memory of reward sites, and the learned attention that chooses among navigation options."""

import chex
import flax.linen as nn
import jax
import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.modules.cells import compute_safe_norm
from gemjax.modules.layers import Dense

MAX_CONTENT_SQUARED_DISTANCE = 0.25
"""The squared distance below which the fovea matches a goal's content."""

MAX_SITE_DISTANCE = 2.5
"""The distance, in strides, below which the agent's position matches a goal's position."""

# The goal with the lowest cost is selected. These offsets rank a matching goal first and an unused goal second.
MATCH_PRIORITY = 1e9
UNUSED_PRIORITY = 1e8

SCORE_GAIN = 3.0
"""The gain on the attention's logits."""

HEADING_GAIN = 2.0
"""The scale of the feature `heading`."""

ABSENT_OPTION_PENALTY = 1e4
"""Subtracted from the logit of an option that does not exist, so that its attention weight is zero."""


class GoalMemory(struct.PyTreeNode):
    """A fixed number of goals, each a site at which the agent has received a reward. An unused goal is all zeros.

    Attributes:
        position: `[B, goals, 2]` The mean of the positions at which the goal's content was sensed.
        visit_counts: `[B, goals]` The number of steps spent at the goal.
        content: `[B, goals, F]` The fovea at the goal's first reward.
        reward: `[B, goals]` The latest reward at the goal.
        age: `[B, goals]` The steps since that reward.
    """

    position: Array
    visit_counts: Array
    content: Array
    reward: Array
    age: Array

    @classmethod
    def create_empty(cls, batch_size: int, goal_count: int, fovea_size: int) -> "GoalMemory":
        """Return a memory in which every goal is unused.

        Args:
            batch_size: The number of environments.
            goal_count: The capacity of the memory.
            fovea_size: The number of fovea features.
        """
        goal_zeros = jnp.zeros((batch_size, goal_count))
        return cls(
            position=jnp.zeros((batch_size, goal_count, 2)),
            visit_counts=goal_zeros,
            content=jnp.zeros((batch_size, goal_count, fovea_size)),
            reward=goal_zeros,
            age=goal_zeros,
        )

    def record_visit(
        self, position: Array, fovea: Array, reward: Array, is_localised: Array
    ) -> tuple["GoalMemory", Array, Array]:
        """Update the goal that matches the current position and fovea, or create a goal at a reward.

        A new goal takes an unused entry, or else replaces the goal that was rewarded least recently.

        Args:
            position: `[B, 2]` The estimated position.
            fovea: `[B, F]` The current fovea.
            reward: `[B]` The last reward. Any value other than zero can create a goal.
            is_localised: `[B]` Whether `position` is valid. Where it is false, the goals only age.

        Returns:
            The updated memory, a mask `[B, goals]` of the goal that the agent is at, and a mask `[B, goals]` of the
            goal that was created on this step.
        """
        is_used = self.visit_counts > 0
        distances = compute_safe_norm(self.position - position[:, None])
        content_distances = ((self.content - fovea[:, None]) ** 2).sum(-1)
        is_match = is_used & (distances < MAX_SITE_DISTANCE) & (content_distances < MAX_CONTENT_SQUARED_DISTANCE)
        has_match = is_match.any(-1, keepdims=True)
        has_reward = (reward != 0)[:, None]

        replacement_costs = jnp.where(is_used, -self.age, -UNUSED_PRIORITY)
        selected_index = jnp.argmin(jnp.where(is_match, distances - MATCH_PRIORITY, replacement_costs), -1)
        is_selected = jnp.arange(self.visit_counts.shape[1]) == selected_index[:, None]
        current_mask = is_selected & (has_match | has_reward) & is_localised[:, None]
        new_mask = current_mask & ~has_match
        rewarded_mask = current_mask & has_reward

        visit_counts = jnp.where(new_mask, 1, self.visit_counts + current_mask)
        averaging_rates = current_mask / jnp.maximum(visit_counts, 1)
        goals = GoalMemory(
            position=self.position + averaging_rates[..., None] * (position[:, None] - self.position),
            visit_counts=visit_counts,
            content=jnp.where(new_mask[..., None], fovea[:, None], self.content),
            reward=jnp.where(rewarded_mask, reward[:, None], self.reward),
            age=jnp.where(rewarded_mask, 0, self.age + is_used),
        )
        return goals, current_mask, new_mask


class GoalAttention(nn.Module):
    """Softmax attention over navigation options. One small network scores each option from its features.

    Attributes:
        width: The number of hidden units in the scoring network.
    """

    width: int = 16

    @nn.compact
    def __call__(self, option_features: Array, headings: Array) -> dict[str, Array]:
        """Compute the features that the controller reads.

        Args:
            option_features: `[..., options, features]` The first feature is 1 if the option exists, and otherwise 0.
            headings: `[..., options, directions]` The rates of each option's direction cells.

        Returns:
            The attention-weighted sums `heading` `[..., directions]` and `goal` `[..., features - 1]`, and `goals`
            `[..., width]`, which is the mean over options of the hidden layer, with zeros for absent options.
        """
        chex.assert_equal_shape_prefix([option_features, headings], option_features.ndim - 1)
        exists = option_features[..., 0]
        hidden = nn.relu(Dense(self.width, name="hidden")(option_features))
        score_layer = Dense(1, use_bias=False, kernel_init=nn.initializers.normal(0.05), name="score")
        scores = score_layer(hidden)[..., 0]
        weights = jax.nn.softmax(SCORE_GAIN * scores - ABSENT_OPTION_PENALTY * (1 - exists))
        return {
            "heading": HEADING_GAIN * (weights[..., None] * headings).sum(-2),
            "goal": (weights[..., None] * option_features[..., 1:]).sum(-2),
            "goals": (exists[..., None] * hidden).mean(-2),
        }
