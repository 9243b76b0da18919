"""Hebbian associations between present events and the timeline of past events, which predict future events."""

import jax.numpy as jnp
from flax import struct
from jax import Array


class Associations(struct.PyTreeNode):
    """A Hebbian record of how often event `i` occurred about `tau_n` after event `j`.

        M[i, j, n] += f_i(t) T[j, n](t)

    `f` is the vector of events, and `T` is the time cells of a `Timeline`. In the source the sums never decay. Here
    they decay if `keep` is below 1, and `per_event` converts them to rates.

    Attributes:
        weights: The associations `M`, `[..., E, E, L]`.
        exposure: The sum of each channel's squared events, `[..., E]`. For events of size 1 this is their count.
    """

    weights: Array
    exposure: Array

    @classmethod
    def empty(cls, shape: tuple[int, ...], cells: int) -> "Associations":
        """Create associations that are all zero.

        Args:
            shape: The shape of one step's events, `[..., E]`.
            cells: The number of time cells for each channel, L.

        Returns:
            The initial associations.
        """
        return cls(weights=jnp.zeros((*shape, shape[-1], cells)), exposure=jnp.zeros(shape))

    def learn(self, events: Array, time_cells: Array, keep: float | Array = 1.0) -> "Associations":
        """Associate the present events with the time cells that are active now.

        Args:
            events: The present events, `[..., E]`.
            time_cells: The present activity of the time cells, `[..., E, L]`.
            keep: The factor by which `weights` and `exposure` decay before the update. 1 means no decay.

        Returns:
            The updated associations.
        """
        outer_product = events[..., :, None, None] * time_cells[..., None, :, :]
        return Associations(weights=keep * self.weights + outer_product, exposure=keep * self.exposure + events**2)

    def per_event(self) -> "Associations":
        """Convert the sums to rates, which do not grow with experience.

        Returns:
            Associations in which each weight is divided by the earlier event's `exposure`, if that is above 1.
        """
        divisor = jnp.maximum(self.exposure, 1)
        return Associations(weights=self.weights / divisor[..., None, :, None], exposure=self.exposure / divisor)

    def predict(self, time_cells: Array) -> Array:
        """Predict the present events from the past: `p_i = sum over j, n of M[i, j, n] T[j, n]`.

        Args:
            time_cells: The present activity of the time cells, `[..., E, L]`.

        Returns:
            The prediction `p`, `[..., E]`.
        """
        return (self.weights * time_cells[..., None, :, :]).sum((-1, -2))

    def future(self, events: Array) -> Array:
        """Predict the timeline of the events that follow the given ones.

        Args:
            events: The events that act as the cue, `[..., E]`.

        Returns:
            Each channel's predicted density at each lag `tau`, `[..., E, L]`.
        """
        return (self.weights * events[..., None, :, None]).sum(-2)
