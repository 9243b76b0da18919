"""The search space: the values that each swept parameter may take, in the syntax of W&B's sweep files."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from gemjax.config.files import ConfigLayer
from gemjax.config.formatting import format_yaml_value
from gemjax.config.loading import build_settings
from gemjax.runtime.errors import InputError
from gemjax.runtime.types import SettingValue
from gemjax.settings.base import PositiveFloat, Settings

SweepPoint = dict[str, SettingValue]
"""A value for each parameter, by dotted key. The value of a group's key, such as `agent`, is a dict of its settings."""

Distribution = Literal["uniform", "int_uniform", "q_uniform", "log_uniform_values", "q_log_uniform_values"]

PARAMETER_ENTRY_KEYS = ("values", "value", "min", "max", "distribution", "q")
SYNTAX_HINT = "Write `values: [a, b]`, or `min` and `max`."
MAX_STEP_MULTIPLE = 1e12  # `_remove_rounding_error` keeps 12 digits
STEP_TOLERANCE = 1e-9  # a bound this close to a multiple of the step, in steps, is that multiple


@dataclass(frozen=True)
class ChoiceParameter:
    """A parameter that takes one of a list of values.

    Attributes:
        values: The values.
    """

    values: Sequence[SettingValue]

    @property
    def value_count(self) -> float:
        """The number of values."""
        return len(self.values)

    @property
    def boundary_values(self) -> Sequence[SettingValue]:
        """The values to validate before the sweep starts: all of them."""
        return self.values


@dataclass(frozen=True)
class RangeParameter:
    """A parameter that takes a number from a closed range.

    Attributes:
        low: The lower bound.
        high: The upper bound.
        is_logarithmic: Whether values are sampled uniformly in their logarithm.
        step: If it is not None, values are its multiples.
    """

    low: float
    high: float
    is_logarithmic: bool
    step: float | None

    @property
    def value_count(self) -> float:
        """The number of values, which is infinite without a `step`."""
        return round((self.high - self.low) / self.step) + 1 if self.step else math.inf

    @property
    def values(self) -> list[float]:
        """Every value of a range that has a `step`."""
        assert self.step is not None, "a continuous range cannot be listed"
        return [self.round_value(self.low + index * self.step) for index in range(int(self.value_count))]

    @property
    def boundary_values(self) -> list[float]:
        """The values to validate before the sweep starts: the two bounds."""
        return [self.round_value(self.low), self.round_value(self.high)]

    def round_value(self, value: float) -> float:
        """Round a sampled number to a value of the range.

        Args:
            value: The number.

        Returns:
            The nearest multiple of `step`, as an int if it is whole. Without a step, `value` is rounded to about a
            thousandth of the range's width (or of itself, if that is smaller and the range is logarithmic), so that it
            is short enough to type.
        """
        if self.step:
            value = _remove_rounding_error(round(value / self.step) * self.step)
        else:
            width = self.high - self.low
            scale = min(width, value) if self.is_logarithmic else width
            value = round(value, 3 - math.floor(math.log10(scale)))
        value = min(max(value, self.low), self.high)
        return int(value) if self.step and float(value).is_integer() else value


class RangeSettings(Settings):
    """The keys of a range in a sweep file. `q` is the step."""

    min: float
    max: float
    distribution: Distribution = "uniform"
    q: PositiveFloat | None = None


SearchSpace = dict[str, ChoiceParameter | RangeParameter]
"""Each swept parameter, by dotted key."""


def parse_search_space(layer: ConfigLayer) -> SearchSpace:
    """Parse the `parameters` group of a sweep file. W&B's nested `parameters` groups are read as plain nesting.

    Args:
        layer: The group's flattened keys, such as `train.lr.min`.

    Returns:
        The search space.

    Raises:
        InputError: There is no parameter, or an entry is invalid.
    """
    entries: dict[str, ConfigLayer] = {}
    for dotted_key, value in layer.items():
        key, _, entry_key = dotted_key.replace(".parameters.", ".").rpartition(".")
        if entry_key not in PARAMETER_ENTRY_KEYS or not key:
            expected = ", ".join(PARAMETER_ENTRY_KEYS)
            raise InputError(f"parameters.{dotted_key}: expected one of {expected} under a setting. {SYNTAX_HINT}")
        entries.setdefault(key, {})[entry_key] = value
    if not entries:
        raise InputError(f"parameters: a sweep needs at least one, such as `train.lr`. {SYNTAX_HINT}")
    space: SearchSpace = {}
    for key, entry in entries.items():
        try:
            is_choice = "values" in entry or "value" in entry
            space[key] = _parse_choice(entry) if is_choice else _parse_range(entry)
        except InputError as error:
            raise InputError(f"parameters.{key}.{error}") from None
    return space


def quantise_range(parameter: RangeParameter, step: float | None) -> RangeParameter:
    """Restrict a range to the multiples of a step.

    Args:
        parameter: The range.
        step: The step, or None to leave the range as it is.

    Returns:
        The range from the first multiple within `parameter` to the last.

    Raises:
        InputError: The range holds fewer than two multiples, or the step is too small to represent.
    """
    if step is None:
        return parameter
    if not max(-parameter.low, parameter.high) / step < MAX_STEP_MULTIPLE:
        raise InputError(f"q: {step:g} is too fine for the range. Remove it, or choose a larger one.")
    first_multiple = math.ceil(parameter.low / step - STEP_TOLERANCE)
    last_multiple = math.floor(parameter.high / step + STEP_TOLERANCE)
    if first_multiple >= last_multiple:
        raise InputError(f"q: fewer than two multiples of {step:g} lie between min and max.")
    low = _remove_rounding_error(first_multiple * step)
    high = _remove_rounding_error(last_multiple * step)
    return RangeParameter(low, high, parameter.is_logarithmic, step)


def _remove_rounding_error(value: float) -> float:
    """Return `value` to 12 significant digits, so that 3 * 0.1 is 0.3."""
    return float(f"{value:.12g}")


def _parse_choice(entry: ConfigLayer) -> ChoiceParameter:
    entry_key = "values" if "values" in entry else "value"
    for other_key in entry.keys() - {entry_key}:
        if entry[other_key] not in ("categorical", "constant"):  # W&B's names for these distributions
            raise InputError(f"{other_key}: does not go with `{entry_key}`. {SYNTAX_HINT}")
    values = entry["values"] if entry_key == "values" else [entry["value"]]
    if not isinstance(values, list | tuple) or not values:
        raise InputError("values: expected a list with at least one value, such as [1, 2].")
    for index, value in enumerate(values):
        if value in values[:index]:
            raise InputError(f"values: {format_yaml_value(value)} is listed twice.")
    return ChoiceParameter(list(values))


def _parse_range(entry: ConfigLayer) -> RangeParameter:
    if entry.get("distribution") in ("log_uniform", "q_log_uniform"):
        raise InputError(
            f"distribution: in W&B, {entry['distribution']} takes the logarithms of the bounds. "
            f"Write {entry['distribution']}_values, with the bounds themselves."
        )
    settings = build_settings(RangeSettings, entry)
    is_logarithmic = "log" in settings.distribution
    if not 0 < settings.max - settings.min < 1e30:
        raise InputError(f"max: must be above min ({settings.min:g}), by less than 1e30.")
    if is_logarithmic and settings.min <= 0:
        raise InputError("min: a logarithmic range must start above 0.")
    default_step = 1 if settings.distribution.startswith(("q_", "int_")) else None
    return quantise_range(RangeParameter(settings.min, settings.max, is_logarithmic, None), settings.q or default_step)
