"""The base classes of all schemas, common value ranges, and the distinction between static and traced settings.

A traced setting is an argument of the compiled program, so changing it needs no recompilation. A static setting
determines the program's structure. By default, floats are traced and all other settings are static.
"""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self, cast, get_args

from pydantic import BaseModel, ConfigDict, Field, JsonValue, ValidationInfo, field_validator
from pydantic.fields import FieldInfo

from gemjax.runtime.types import SettingValue

if TYPE_CHECKING:
    # `task_spec` imports numpy, which would delay `--help` and the report of an invalid config.
    from gemjax.settings.task_spec import TaskSpec

TRACED = "traced"
"""`Annotated` metadata that makes a setting traced. Use it for an integer that determines no array shape."""
STATIC = "static"
"""`Annotated` metadata that makes a float setting static."""

INT32_MAX = 2**31 - 1

PositiveFloat = Annotated[float, Field(gt=0, le=1e30)]
"""A float setting that is greater than 0."""
Weight = Annotated[float, Field(ge=0, le=1e30)]
"""A float setting that is at least 0."""
Fraction = Annotated[float, Field(ge=0, le=1)]
"""A float setting from 0 to 1."""
Size = Annotated[int, Field(ge=1, le=65_536)]
"""A static integer setting from 1 to 65,536, such as the length of an array axis."""
StepCount = Annotated[int, Field(ge=1, le=10**15)]
"""A positive number of environment steps."""

NULL_VALUES = (None, "None", "none", "off")
"""The values that mean null for a setting that accepts null."""
_BOOLEAN_STRINGS = {"on": True, "yes": True, "true": True, "off": False, "no": False, "false": False}


def is_integral_float(value: object) -> bool:
    """Check whether a value is a float, such as `1e6`, that equals a 64-bit integer.

    Args:
        value: A value of any type.

    Returns:
        Whether `int(value)` converts a float exactly and fits in 64 bits.
    """
    return isinstance(value, float) and value.is_integer() and abs(value) < 2**63


class Settings(BaseModel):
    """An immutable, strictly validated group of settings. Each field's docstring is the description that users see."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        strict=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        serialize_by_alias=True,  # The key of a field with an alias is that alias.
    )

    @field_validator("*", mode="before")
    @classmethod
    def _coerce_value(cls, value: SettingValue, info: ValidationInfo) -> SettingValue:
        """Return `1e6` as an integer, `off` as a boolean and `None` as null, where the field's type allows it."""
        annotation = cls.model_fields[info.field_name or ""].annotation
        if is_integral_float(value) and annotation is not JsonValue:
            return int(value)
        if isinstance(value, str) and annotation in (bool, bool | None) and value.lower() in _BOOLEAN_STRINGS:
            return _BOOLEAN_STRINGS[value.lower()]
        if value in NULL_VALUES and type(None) in get_args(annotation):
            return None
        return value

    def iterate_leaves(self, prefix: str = "") -> Iterator[tuple[str, SettingValue, FieldInfo]]:
        """Iterate over the settings of this group and of all nested groups, in declaration order.

        Args:
            prefix: Text to put before each key, including any trailing dot.

        Yields:
            The dotted key, the value and the pydantic field of each setting.
        """
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if isinstance(value, Settings):
                yield from value.iterate_leaves(f"{prefix}{name}.")
            else:
                yield prefix + (field.alias or name), value, field

    def iterate_unresolved_parts(self, prefix: str = "") -> Iterator[tuple[str, "TaskDependentPartSettings"]]:
        """Iterate over the nested parts whose `enabled` is null, and is therefore determined by the task.

        Args:
            prefix: Text to put before each key, including any trailing dot.

        Yields:
            The dotted key of the part's `enabled` setting, and the part's settings.
        """
        for name, group in self:
            if isinstance(group, TaskDependentPartSettings) and group.enabled is None:
                yield f"{prefix}{name}.enabled", group
            if isinstance(group, Settings):
                yield from group.iterate_unresolved_parts(f"{prefix}{name}.")

    def get_traced_values(self) -> dict[str, float]:
        """Return the traced settings that are not null, by dotted key."""
        return {key: value for key, value, field in self.iterate_leaves() if _is_traced(value, field)}

    def with_values(self, values: Mapping[str, SettingValue]) -> Self:
        """Copy these settings and replace some of their values.

        The new values are not validated, so they may be jax tracers.

        Args:
            values: The new values, by dotted key.

        Returns:
            The modified copy.
        """
        field_name_by_alias = {field.alias: name for name, field in type(self).model_fields.items() if field.alias}
        updates: dict[str, SettingValue] = {}
        for key, value in values.items():
            first_component, _, nested_key = key.partition(".")
            field_name = field_name_by_alias.get(first_component, first_component)
            if nested_key:
                group = updates.get(field_name, getattr(self, field_name))
                updates[field_name] = group.with_values({nested_key: value})
            else:
                updates[field_name] = value
        return self.model_copy(update=updates)


def _is_traced(value: SettingValue, field: FieldInfo) -> bool:
    """Return whether a setting with this `value` and declaration is an argument of the compiled program."""
    if value is None:
        return False
    if TRACED in field.metadata:
        return True
    return isinstance(value, float) and STATIC not in field.metadata


class OptionalPartSettings(Settings):
    """A part of the agent that can be disabled."""

    enabled: bool = True
    """Whether the agent has this part."""


class TaskDependentPartSettings(Settings):
    """A part of the agent that can be enabled, disabled, or enabled only on tasks that it suits."""

    enabled: bool | None = True
    """Whether the agent has this part. Null enables it if the task suits it."""

    def suits(self, spec: "TaskSpec") -> bool:
        """Decide whether this part is enabled on a task when `enabled` is null.

        Args:
            spec: The task's observation and action layout.

        Returns:
            Whether the task provides what this part works with. The default is true for every task.
        """
        return True


class FacultySettings(TaskDependentPartSettings):
    """A faculty of GEM. Subclass this to declare the settings of your own faculty."""

    REQUIRES_RAW_OBSERVATIONS: ClassVar = False
    """Whether the faculty reads observations in the task's units, which rules out `train.normalise`."""
    REQUIRES_FULL_OPTIMISATION: ClassVar = False
    """Whether the faculty's step is faster on a CPU when it is compiled at LLVM's highest optimisation level."""

    def derive_task_values(self, horizon: float, get_spec: Callable[[], "TaskSpec"]) -> dict[str, SettingValue]:
        """Derive the null settings of an enabled faculty that depend on the task's observations or actions.

        Args:
            horizon: The maximum number of steps in an episode.
            get_spec: Returns the task's spec. Call it only if necessary, because it imports jax.

        Returns:
            The value of each of those settings, by name. The default is none.
        """
        return {}

    def resolve_derived_values(self, horizon: float) -> Self:
        """Fill in the null settings that are derived from the task's episode length.

        Args:
            horizon: The maximum number of steps in an episode.

        Returns:
            The settings with the derived values filled in. The default returns them unchanged.
        """
        return self


def build_from_settings[Instance](dataclass_type: type[Instance], settings: Settings, **field_values: Any) -> Instance:
    """Construct a dataclass from the settings that have the same names as its fields.

    Args:
        dataclass_type: The dataclass to construct.
        settings: The source of the field values. Settings that match no field are ignored.
        **field_values: Values of further fields. They take precedence over `settings`.

    Returns:
        An instance of `dataclass_type`.
    """
    field_names = {field.name for field in dataclasses.fields(cast(Any, dataclass_type))}
    matching_settings = {name: value for name, value in settings if name in field_names}
    return dataclass_type(**(matching_settings | field_values))


class SettingConflictError(ValueError):
    """Raised by a validator when a setting is valid by itself, but conflicts with other settings of its group.

    Attributes:
        key: The key of the setting to change, relative to the group or field that was being validated.
    """

    def __init__(self, key: str, message: str) -> None:
        """Create the error.

        Args:
            key: The key of the setting to change, relative to the group or field that is being validated.
            message: The conflict and its fix. Users see it after the full dotted key and a colon.
        """
        super().__init__(message)
        self.key = key
