"""The value of outcomes under given drives.

GEM's motivation faculty values outcomes with this function, and the tasks that have drives compute their rewards with
its defaults. It is in this package because both of them import it, and agents must not import tasks.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jax import Array

DEFAULT_DRIVE_FLOOR = 0.5
DEFAULT_EFFORT_DISCOUNT = 0.1


def worth(
    outcomes: "Array",
    drives: "Array",
    effort: "float | Array",
    floor: "float | Array" = DEFAULT_DRIVE_FLOOR,
    discount: "float | Array" = DEFAULT_EFFORT_DISCOUNT,
) -> "Array":
    """Compute the value of outcomes, weighted by drives and discounted by effort.

        value = sum_i outcomes_i * max(drives_i, floor) / (1 + discount * effort)

    The arrays may be jax or NumPy arrays. `U` is the number of kinds of outcome.

    Args:
        outcomes: The amount of each kind of outcome, `[..., U]`.
        drives: The drive for each kind of outcome, `[..., U]`.
        effort: The effort spent to obtain the outcomes, `[...]`.
        floor: The lower limit on each drive.
        discount: The factor on `effort` in the denominator.

    Returns:
        The value, `[...]`.
    """
    weighted_outcomes = outcomes * drives.clip(min=floor)
    return weighted_outcomes.sum(-1) / (1 + discount * effort)
