"""Converting responses on a circle to errors in radians."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from gemjax.fitting.roles import TrialSource
from gemjax.runtime.errors import InputError
from gemjax.storage.tables.numbers import parse_number

UNIT_PERIODS = {"degrees": 360.0, "radians": 2 * math.pi}
ROUNDING_FACTOR = 1.002  # saved angles are rounded, so they may exceed a bound by this factor
BIN_COUNT = 18
CONCENTRATIONS = np.append(0, np.geomspace(0.5, 200, 10))
EM_ITERATIONS = 500
DECISIVE_LOG_RATIO = 2.0  # between the likelihoods of two hypotheses


def compute_angular_errors(
    sources: Sequence[TrialSource], unit: str | float | None, input_name: str
) -> tuple[np.ndarray, float]:
    """Read each trial's error, from an error column or as the response minus the answer.

    Args:
        sources: Each file's trials, with the column index for each role.
        unit: `degrees`, `radians`, the number that represents a full circle, or None to infer it.
        input_name: The name of the input in error messages.

    Returns:
        The unwrapped errors in radians, `[trials]`, and the full circle in the files' unit.

    Raises:
        InputError: If an angle or `unit` is invalid, or `unit` is None and the angles do not determine it.
    """
    angles = [table.parse_numbers(_get_angle_columns(roles)) for table, roles in sources]
    # A file has either one column, the error, or two: the response and the answer.
    errors = np.concatenate([values[:, 0] - values[:, 1:].sum(axis=1) for values in angles])
    period = _infer_period(angles) if unit is None else _parse_period(unit)
    for source, values in zip(sources, angles, strict=True):
        _check_angle_range(source, values, period)
    if unit is None and len(errors):
        cause = _find_period_ambiguity(angles, errors, period)
        if cause:
            raise InputError(
                f"{input_name}: {cause}, which leaves the unit of the angles in doubt. Give --unit degrees, "
                "--unit radians, or the number for a full circle, such as --unit 180 for orientations."
            )
    return errors * 2 * math.pi / period, period


def _get_angle_columns(roles: Mapping[str, int]) -> list[int]:
    return [roles[role] for role in ("error", "response", "answer") if role in roles]


def _check_angle_range(source: TrialSource, angles: np.ndarray, period: float) -> None:
    """Reject a value in `angles` `[trials, angle columns]` that is too large for `period`."""
    table, roles = source
    # An orientation is often saved as a direction, which covers two periods.
    is_orientation = any(math.isclose(2 * period, full_circle, rel_tol=0.01) for full_circle in UNIT_PERIODS.values())
    limit = 2 * period if is_orientation else period
    for index, column_values in zip(_get_angle_columns(roles), angles.T, strict=True):
        # An unwrapped response exceeds its answer by up to half of a period.
        column_limit = max(limit, 1.5 * period) if index == roles.get("response") else limit
        is_valid = abs(column_values) <= ROUNDING_FACTOR * column_limit
        table.check_cells(index, is_valid, f"an angle within {column_limit:.4g} of 0", "Is --unit right?")


def _parse_period(unit: str | float) -> float:
    period = UNIT_PERIODS.get(str(unit).casefold(), parse_number(str(unit)))
    if not 0 < period < math.inf:
        raise InputError(f"unit: expected degrees, radians or the number for a full circle, not {unit!r}.")
    return period


def _infer_period(angles: Sequence[np.ndarray]) -> float:
    """Return 2 pi if no angle exceeds it in absolute value, and otherwise 360."""
    largest_angle = max(abs(values).max(initial=0) for values in angles)
    return UNIT_PERIODS["radians" if largest_angle <= ROUNDING_FACTOR * UNIT_PERIODS["radians"] else "degrees"]


def _find_period_ambiguity(angles: Sequence[np.ndarray], errors: np.ndarray, period: float) -> str | None:
    """Return why the `angles` of each file may have another period than `period`, or None."""
    half_period = ROUNDING_FACTOR * period / 2
    if period == UNIT_PERIODS["radians"] and not any((values % 1).any() for values in angles):
        return "all angles are integers from -6 to 6"
    if any(_infer_period([values]) != period for values in angles if values.any()):
        return "the angles of some files exceed 2 pi and those of others do not"
    answers = np.concatenate([values[:, 1:].ravel() for values in angles])
    if len(answers) and np.ptp(answers) <= half_period:
        return f"the answers range only from {answers.min():.4g} to {answers.max():.4g}"
    has_error_column = len(answers) < len(errors)
    if has_error_column and 2 * abs(errors).max() <= half_period:
        return f"the errors reach only {abs(errors).max():.4g}"
    axial_ratio, unwrapped_ratio = _compare_periods(errors * 2 * math.pi / period)
    if axial_ratio > DECISIVE_LOG_RATIO:
        return f"the errors have a second peak at {period / 2:.4g}, as those of orientations do"
    if has_error_column and unwrapped_ratio > -DECISIVE_LOG_RATIO:
        return "the errors could be unwrapped differences between orientations"
    return None


def _compare_periods(errors: np.ndarray) -> tuple[float, float]:
    """Return two log-likelihood ratios of a period of pi to a period of 2 pi, for `errors` in radians.

    The first is for orientations saved in [0, 2 pi), and the second for differences of orientations in [0, pi).
    Under each hypothesis, the absolute errors are a mixture of von Mises densities with a mean of 0.
    """
    absolute_errors = abs(np.angle(np.exp(1j * errors)))
    counts, edges = np.histogram(absolute_errors, bins=BIN_COUNT, range=(0, math.pi))
    centres = (edges[:-1] + edges[1:]) / 2
    directions = np.exp(np.outer(CONCENTRATIONS, np.cos(centres) - 1))
    orientations = np.exp(np.outer(CONCENTRATIONS, np.cos(2 * centres) - 1))
    # Two orientations in [0, pi) can differ by x only if the smaller one is below pi - x.
    differences = orientations * (math.pi - centres)
    baseline = _fit_mixture(counts, directions)
    return _fit_mixture(counts, orientations) - baseline, _fit_mixture(counts, differences) - baseline


def _fit_mixture(counts: np.ndarray, components: np.ndarray) -> float:
    """Return the maximum log-likelihood of `counts` `[bins]` under mixtures of `components` `[components, bins]`."""
    components = components / components.sum(axis=1, keepdims=True)
    components = components[:, counts > 0]
    counts = counts[counts > 0]
    weights = np.full(len(components), 1 / len(components))
    for _ in range(EM_ITERATIONS):
        weights *= components @ (counts / (weights @ components)) / counts.sum()
    return float(counts @ np.log(weights @ components))
