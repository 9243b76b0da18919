"""The drives of a forager, for `task.drives=true`. In shapes, `U` is the number of kinds of food."""

from typing import Self

import jax.numpy as jnp
from flax import struct
from jax import Array

from gemjax.settings.outcome_value import worth
from gemjax.tasks.base import Observation


class HungerState(struct.PyTreeNode):
    """One drive for each kind of food, which meals reduce and which recovers towards a baseline.

    A meal reduces its drive one step later, so the agent observes the meal together with the drive that set its value.

    Attributes:
        baseline_drives: `[U]`. The level that each drive returns to.
        drives: `[U]`. The current drives, from 0 to 1.
        meal: `[U]`. The food that was eaten on this step.
        effort: The effort of this step.
        accumulated_effort: The effort since the previous meal, including this step's.
    """

    baseline_drives: Array
    drives: Array
    meal: Array
    effort: Array
    accumulated_effort: Array

    @classmethod
    def from_baseline_drives(cls, baseline_drives: Array) -> Self:
        """Return the state at the start of an episode, with every drive at its baseline.

        Args:
            baseline_drives: `[U]`. The level that each drive returns to.
        """
        return cls(
            baseline_drives=baseline_drives,
            drives=baseline_drives,
            meal=jnp.zeros_like(baseline_drives),
            effort=jnp.zeros(()),
            accumulated_effort=jnp.zeros(()),
        )

    def update_drives(self, meal: Array, effort: Array, satiation: float, time_constant: float) -> Self:
        """Advance the drives by one step.

        Args:
            meal: `[U]`. The food that is eaten on the new step.
            effort: The effort of the new step.
            satiation: The amount by which one meal reduces its drive.
            time_constant: The time constant, in steps, of the drives' return to their baselines.

        Returns:
            The new state. Its drives are reduced by the previous step's meal, and not yet by `meal`.
        """
        recovery = (self.baseline_drives - self.drives) / time_constant
        return self.replace(
            drives=jnp.clip(self.drives + recovery - satiation * self.meal, 0, 1),
            meal=meal,
            effort=jnp.float32(effort),
            accumulated_effort=self.accumulated_effort * ~self.meal.any() + effort,
        )

    @property
    def meal_value(self) -> Array:
        """The value of this step's meal under the current drives, discounted by the accumulated effort."""
        return worth(self.meal, self.drives, self.accumulated_effort)

    @property
    def observation_parts(self) -> Observation:
        """The senses `drives` `[U]`, `outcomes` `[U + 1]` and `effort` `[1]`. The last (aversive) outcome is 0."""
        return {"drives": self.drives, "outcomes": jnp.append(self.meal, 0), "effort": self.effort[None]}
