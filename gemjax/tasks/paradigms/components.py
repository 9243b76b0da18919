"""The components of a paradigm's trial: screens, and the source of its random numbers.

A colour is an angle in radians. A place is an index: 0 to `RING_POSITION_COUNT - 1` around a ring, or `CENTRE_PLACE`.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from gemjax.runtime.xla_hints import add_barrier
from gemjax.settings.paradigms import RING_POSITION_COUNT

if TYPE_CHECKING:
    import pandas as pd

CENTRE_PLACE = RING_POSITION_COUNT
"""The index of the place at the centre of the ring."""

NO_CUE = -1
"""The value of `cue` that marks no place."""


@dataclass(frozen=True)
class Screen:
    """A display that stays constant for some steps. Create one with the function `screen`.

    Attributes:
        phase: The name of the phase that the screen belongs to, such as `"delay"`.
        steps: The screen's duration. A screen with 0 steps is skipped.
        colours: `[RING_POSITION_COUNT + 1, 2]`. The cosine and sine of the colour at each place, or zeros if the place
            is empty.
        cue: `[RING_POSITION_COUNT]`. 1 at the cued place, and 0 elsewhere.
    """

    phase: str
    steps: ArrayLike
    colours: Array
    cue: Array


@dataclass(frozen=True)
class Trial:
    """The part of a trial that follows the fixation point.

    Attributes:
        screens: The screens in order. The last is the probe, during which an answer is due.
        answer: The index of the correct key in `Paradigm.keys`. In delayed estimation, the correct colour.
        labels: Arrays to record with the trial, such as its set size.
    """

    screens: Sequence[Screen]
    answer: ArrayLike
    labels: dict[str, Array]


def screen(
    phase: str,
    steps: ArrayLike,
    colours: ArrayLike | Sequence[ArrayLike] = (),
    places: ArrayLike | Sequence[ArrayLike] = CENTRE_PLACE,
    shown: ArrayLike | Sequence[ArrayLike] = True,
    cue: ArrayLike = NO_CUE,
) -> Screen:
    """Create a screen that shows coloured items and, optionally, a cue.

    `colours`, `places` and `shown` are scalars or vectors, and are broadcast to one length: the number of items.

    Args:
        phase: The name of the phase that the screen belongs to.
        steps: The screen's duration, which may be 0.
        colours: Each item's colour, in radians. By default there are no items.
        places: Each item's place. The default is the centre.
        shown: Whether each item is visible. Use it for a set size that varies between trials.
        cue: The place on the ring to mark, or -1 for none.

    Returns:
        The screen.
    """
    item_arrays = [jnp.atleast_1d(jnp.array(values)) for values in (colours, places, shown)]
    item_colours, item_places, visibility_mask = jnp.broadcast_arrays(*item_arrays)
    # [items, places]
    placement_mask = visibility_mask[:, None] & (item_places[:, None] == np.arange(RING_POSITION_COUNT + 1))
    colour_vectors = add_barrier(jnp.stack([jnp.cos(item_colours), jnp.sin(item_colours)], -1))
    return Screen(
        phase=phase,
        steps=steps,
        colours=(placement_mask[..., None] * colour_vectors[:, None]).sum(0),
        cue=jnp.float32(cue == np.arange(RING_POSITION_COUNT)),
    )


class Draws:
    """The random numbers of one trial.

    Each method consumes the next elements of one array of uniform samples, because a call to jax's random generator
    costs as much as a whole environment step. A paradigm must therefore draw the same count of numbers on every trial.
    """

    def __init__(self, uniform_samples: Array) -> None:
        """Start at the first sample.

        Args:
            uniform_samples: A vector of samples from the uniform distribution on [0, 1).
        """
        self.uniform_samples = uniform_samples
        self.used_count = 0

    def uniform(self, *shape: int) -> Array:
        """Draw numbers uniformly from [0, 1).

        Args:
            *shape: The shape of the result. With no arguments, the result is a scalar.

        Returns:
            A float array of that shape.
        """
        start = self.used_count
        self.used_count += math.prod(shape)
        return self.uniform_samples[start : self.used_count].reshape(shape)

    def chance(self, probability: float | Array) -> Array:
        """Draw a boolean.

        Args:
            probability: The probability of `True`.

        Returns:
            A boolean scalar.
        """
        return self.uniform() < probability

    def between(self, least: int | Array, most: int | Array) -> Array:
        """Draw an integer uniformly from a range.

        Args:
            least: The smallest possible value.
            most: The largest possible value, inclusive.

        Returns:
            An integer scalar.
        """
        offset = jnp.int32(self.uniform() * (most - least + 1))
        return jnp.minimum(least + offset, most)

    def colours(self, *shape: int) -> Array:
        """Draw colours uniformly from the colour wheel.

        Args:
            *shape: The shape of the result. With no arguments, the result is a scalar.

        Returns:
            Angles in radians, from -pi to pi.
        """
        return 2 * np.pi * self.uniform(*shape) - np.pi

    def shuffled(self, count: int) -> Array:
        """Draw a random permutation.

        Args:
            count: The number of elements.

        Returns:
            The integers from 0 to `count - 1` in random order, `[count]`.
        """
        # For a small `count`, ranking by pairwise comparison is much faster than sorting. Ties are broken by index.
        sort_keys = self.uniform(count)
        lower_index_mask = np.tri(count, k=-1, dtype=bool)
        return jnp.where(lower_index_mask, sort_keys <= sort_keys[:, None], sort_keys < sort_keys[:, None]).sum(-1)


def wrap_angle[Angles: (Array, np.ndarray, "pd.Series", "pd.DataFrame")](angle: Angles) -> Angles:
    """Return the equivalent of `angle` in [-pi, pi).

    Args:
        angle: Angles in radians, as a jax, NumPy or pandas object.
    """
    return (angle + np.pi) % (2 * np.pi) - np.pi
