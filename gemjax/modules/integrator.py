"""A recurrent network that learns to integrate velocity, and whose units become grid cells as a result."""

from typing import override

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.modules.cells import AnyArray, PlaceCells
from gemjax.runtime.errors import InputError

MAX_BOX_LENGTH = 1e30

# The lengths below are fractions of the box's longer side.
PLACE_FIELD_WIDTH = 0.07
MAX_START_MARGIN = 0.1  # the distance by which a start position may be outside the box
MAX_PATH_MARGIN = 0.5  # the same for later positions, which accumulate the noise of the moves

PLACE_CELLS_PER_SIDE = 20
_PLACE_CELL_INDICES = np.indices((PLACE_CELLS_PER_SIDE, PLACE_CELLS_PER_SIDE)).reshape(2, -1).T.astype(np.float32)
PLACE_CELL_CENTRES = (_PLACE_CELL_INDICES + 0.5) * 1.2 / PLACE_CELLS_PER_SIDE - 0.1  # a square grid over [-0.1, 1.1]
DECODED_CELL_COUNT = 3  # the number of place cells whose centres `locate` averages

VELOCITY_GAIN = 10.0  # the distance that a module's activity moves while the animal moves by one side of the box
STATIC_RECURRENCE_GAIN = 0.3  # the factor on the recurrent term that does not depend on the move
MODULE_SCALE_RATIO = 1.4  # in the isometry loss, the last module's velocity gain divided by the first module's
MAX_ISOMETRY_DISTANCE = 1.25  # the isometry loss ignores larger targets, since activity lies on a unit sphere


def parse_box_size(size: float | tuple[float, float]) -> np.ndarray:
    """Validate the size of a box, and convert it to a width and a height.

    Args:
        size: The side of a square box, or the width and height of a rectangular one.

    Returns:
        The width and height, `[2]`.

    Raises:
        InputError: If `size` is not one or two positive, finite numbers.
    """
    lengths = np.asarray(size)
    is_numeric = lengths.shape in ((), (2,)) and lengths.dtype.kind in "iuf"
    if not (is_numeric and np.all((lengths > 0) & (lengths < MAX_BOX_LENGTH))):
        raise InputError(f"size: expected a positive length, or a width and a height, not {size!r}.")
    return np.broadcast_to(lengths, 2).astype(np.float32)


class PathIntegrator(nn.Module):
    """A recurrent network that predicts the activity of centre-surround place cells from moves alone.

    The place cells at the start position set the first state. After that the only input is each move `(dx, dy)`:

        h_0 = unit(relu(E place(x_0) + b))
        h' = unit(relu(h + A h + dx B_x h + dy B_y h))

    `unit` normalises each module's activity to length 1. `A`, `B_x` and `B_y` connect only units of the same module.
    Positions are in metres from the corner of the box.

    Attributes:
        size: The side of a square box, or the width and height of a rectangular one, in metres.
        modules: The number of modules.
        units: The number of units in each module. The network has `H = modules * units` units.
    """

    size: float | tuple[float, float] = 1.0
    modules: int = 6
    units: int = 16

    @override
    def setup(self) -> None:
        unit_count = self.modules * self.units
        self.encoder = nn.Dense(
            unit_count, kernel_init=nn.initializers.normal(0.1), bias_init=nn.initializers.constant(0.2)
        )
        self.decoder = nn.Dense(PLACE_CELLS_PER_SIDE**2, use_bias=False, kernel_init=nn.initializers.normal(0.01))
        self.recurrent = self.param("recurrent", nn.initializers.zeros, (unit_count, 3 * unit_count))  # A, B_x, B_y

    @property
    def side(self) -> float:
        """The length of the box's longer side. Both axes are divided by it, which preserves proportions."""
        return float(parse_box_size(self.size).max())

    @property
    def membership(self) -> np.ndarray:
        """A one-hot matrix `[H, modules]` that assigns each unit to its module.

        It is used as a mask: on a CPU, one masked matrix product is faster than a small product for each module.
        """
        return np.eye(self.modules, dtype=np.float32).repeat(self.units, 0)

    def _normalise_activity(self, drive: Array) -> Array:
        """Return `relu(drive)`, with each module's activity normalised to length 1."""
        rates = nn.relu(drive)
        inverse_norms = jax.lax.rsqrt(rates**2 @ self.membership + 1e-6)
        return rates * (inverse_norms @ self.membership.T)

    def _compute_place_code(self, position: AnyArray) -> Array:
        """Return the activity of the centre-surround place cells at `position`, normalised to length 1."""
        surround_cells = PlaceCells(PLACE_CELL_CENTRES, 2**0.5 * PLACE_FIELD_WIDTH, parent=None)
        surround = surround_cells(jnp.asarray(position) / self.side)
        code = surround**2 - surround / 2  # `surround**2` is the central Gaussian, of width PLACE_FIELD_WIDTH
        return code * jax.lax.rsqrt((code**2).sum(-1, keepdims=True) + 1e-12)

    def __call__(self, start: AnyArray, moves: AnyArray) -> Array:
        """Integrate a sequence of moves.

        The network represents only positions in its box. Under `jax.jit`, where no error can be raised, the activity
        for a path that leaves the box is NaN.

        Args:
            start: The start position of each path, `[B, 2]`.
            moves: The displacement on each step, `[T, B, 2]`.

        Returns:
            The activity after each move, `[T, B, H]`.

        Raises:
            InputError: If a path leaves the box.
        """
        box_size = parse_box_size(self.size)

        def compute_distance_outside(position: AnyArray) -> Array:
            return jnp.maximum(-jnp.asarray(position), position - box_size).max(-1) / self.side

        path = start + jnp.cumsum(moves, 0)
        is_start_outside = compute_distance_outside(start) > MAX_START_MARGIN
        is_outside = is_start_outside | (compute_distance_outside(path) > MAX_PATH_MARGIN).any(0)
        if not isinstance(is_outside, jax.core.Tracer) and is_outside.any():
            raise InputError(
                f"size: a path leaves the box of this integrator, from (0, 0) to ({box_size[0]:g}, {box_size[1]:g}) m. "
                "Train one with the arena's size, such as PathIntegrator(size=(2.5, 3.5)), "
                "and measure positions from the arena's corner."
            )
        return jnp.where(is_outside[:, None], jnp.nan, self._integrate_moves(start, moves))

    def _integrate_moves(self, start: AnyArray, moves: AnyArray) -> Array:
        """Return the activity `[T, B, H]` after each move, without checking that the path stays in the box."""
        same_module_mask = self.membership @ self.membership.T
        recurrent_kernel = self.recurrent * np.tile(same_module_mask, 3)

        def apply_move(hidden: Array, move: AnyArray) -> tuple[Array, Array]:
            static_term, x_term, y_term = jnp.split(hidden @ recurrent_kernel, 3, -1)
            drive = hidden + STATIC_RECURRENCE_GAIN * static_term + move[:, :1] * x_term + move[:, 1:] * y_term
            hidden = self._normalise_activity(drive)
            return hidden, hidden

        initial_hidden = self._normalise_activity(self.encoder(self._compute_place_code(start)))
        _, activity = jax.lax.scan(apply_move, initial_hidden, VELOCITY_GAIN / self.side * moves)
        return activity

    def locate(self, hidden: Array) -> Array:
        """Decode a position, as the mean centre of the three place cells with the highest predicted activity.

        Args:
            hidden: The network's activity, `[..., H]`.

        Returns:
            The position in metres, `[..., 2]`.
        """
        _, cell_indices = jax.lax.top_k(self.decoder(hidden), DECODED_CELL_COUNT)
        return self.side * jnp.asarray(PLACE_CELL_CENTRES)[cell_indices].mean(-2)

    def losses(self, path: Array) -> dict[str, Array]:
        """Compute the unweighted training losses. None of them specifies a grid pattern.

        - `place` is the squared error of the predicted place cells.
        - `consistency` requires that activity depends on the position, and not on the route to it.
        - `isometry` requires that activity changes in proportion to the distance moved, in every direction.

        Args:
            path: The true positions, `[T, B, 2]`.

        Returns:
            The three scalar losses, by name.
        """
        moves = jnp.diff(path, axis=0)
        place_code = self._compute_place_code(path)
        integrated = self._integrate_moves(path[0], moves)
        encoded = self._normalise_activity(self.encoder(place_code))

        module_gains = VELOCITY_GAIN / self.side * MODULE_SCALE_RATIO ** np.linspace(-0.5, 0.5, self.modules)
        target_distance = jnp.linalg.norm(moves, axis=-1, keepdims=True) * module_gains
        activity_distance = jnp.sqrt(jnp.diff(encoded, axis=0) ** 2 @ self.membership + 1e-8)
        is_short_move = target_distance < MAX_ISOMETRY_DISTANCE
        return {
            "place": ((self.decoder(integrated) - place_code[1:]) ** 2).sum(-1).mean(),
            "consistency": ((integrated - encoded[1:]) ** 2).sum(-1).mean() / self.modules,
            "isometry": ((activity_distance - target_distance) ** 2 * is_short_move).mean(),
        }
