"""Conversion of validation failures to one-line messages that name the key and suggest a valid value."""

from collections.abc import Collection
from typing import Literal, get_args, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from gemjax.runtime.errors import InputError, create_unknown_choice_error, find_nearest_choice
from gemjax.settings.base import SettingConflictError, Settings
from gemjax.settings.removed import REMOVED_GROUP, is_removed_setting
from gemjax.settings.run import MAX_QUOTED_VALUE_LENGTH

# For each type of range error in pydantic: the bound's key in the error's `ctx`, and the relation in words.
_BOUND_DESCRIPTIONS = {
    "greater_than": ("gt", "above"),
    "greater_than_equal": ("ge", "at least"),
    "less_than_equal": ("le", "at most"),
}
_TYPE_DESCRIPTIONS: dict[object, str] = {
    int: "an integer",
    float: "a number",
    bool: "true or false",
    str: "a string",
    list: "a list",
    dict: "a number for each key",
    type(None): "null",
}


def collect_fields(schema: type[Settings], prefix: str = "") -> dict[str, FieldInfo]:
    """Collect the settings that a schema and its nested groups declare.

    Args:
        schema: The settings class.
        prefix: Text to put before each key, including any trailing dot.

    Returns:
        The pydantic field of each setting, by dotted key.
    """
    fields: dict[str, FieldInfo] = {}
    for name, field in schema.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Settings):
            fields |= collect_fields(field.annotation, f"{prefix}{name}.")
        else:
            fields[prefix + (field.alias or name)] = field
    return fields


def describe_type(annotation: object) -> str:
    """Describe the values that a setting's type accepts.

    Args:
        annotation: The setting's type annotation.

    Returns:
        A phrase such as "an integer or null". It is empty for a type that has no description.
    """
    type_arguments = get_args(annotation)
    if get_origin(annotation) is Literal:
        return " or ".join(map(str, type_arguments))
    if get_origin(annotation) is dict:
        return _TYPE_DESCRIPTIONS[dict]
    if not type_arguments:
        return _TYPE_DESCRIPTIONS.get(annotation, "")
    # The metadata of an `Annotated` type are among its arguments, and have empty descriptions.
    descriptions = [describe_type(argument) for argument in type_arguments]
    return " or ".join(filter(None, descriptions))


def create_unknown_key_error(key: str, known_keys: Collection[str]) -> InputError:
    """Create the error for a key that is not a setting.

    Args:
        key: The unknown dotted key.
        known_keys: The dotted keys of all settings.

    Returns:
        An error that suggests the most similar setting, or says that the setting was removed.
    """
    if is_removed_setting(key):
        return InputError(f"{key}: {REMOVED_GROUP} was removed from gemjax. Delete its settings.")
    nested_keys = [known_key for known_key in known_keys if known_key.startswith(f"{key}.")]
    if nested_keys:
        return InputError(f"{key} is a group of settings, not a value. Did you mean {nested_keys[0]}?")

    group, _, name = key.rpartition(".")
    keys_with_same_name = [known_key for known_key in known_keys if known_key.endswith(f".{name}")]
    suggestion = find_nearest_choice(key, keys_with_same_name or known_keys)
    message = f"{key}: no such setting. Did you mean {suggestion}?"
    is_known_group = any(known_key.startswith(f"{group}.") for known_key in known_keys)
    if group.startswith("agent.") and not is_known_group:
        message += " Only GEM has faculties, and one of your own needs --plugin."
    return InputError(message)


def convert_validation_error(validation_error: ValidationError, fields: dict[str, FieldInfo]) -> InputError:
    """Convert pydantic's report of invalid settings to an error about the first of them.

    Args:
        validation_error: The exception that pydantic raised.
        fields: The schema's fields, as returned by `collect_fields`.

    Returns:
        An error whose message starts with the setting's dotted key.
    """
    errors = validation_error.errors()
    first_error = errors[0]
    location = _format_location(first_error)

    cause = first_error.get("ctx", {}).get("error")
    if isinstance(cause, SettingConflictError):
        conflict_key = f"{location}.{cause.key}".strip(".")  # Either component can be empty.
        return InputError(f"{conflict_key}: {cause}")

    key = _find_setting_key(first_error, fields)
    if key is None or first_error["type"] == "missing":
        return InputError(f"{location}: {first_error['msg']}.")
    field = fields[key]
    value = first_error["input"]

    # A union has one error for each of its member types, so the range error need not be the first.
    for error in errors:
        if error["type"] in _BOUND_DESCRIPTIONS and _format_location(error).startswith(key):
            return _create_range_error(key, value, field, error)
    if get_origin(field.annotation) is Literal:
        return create_unknown_choice_error(key, value, get_args(field.annotation))
    return _create_type_error(key, value, field, first_error)


def _format_location(error: ErrorDetails) -> str:
    return ".".join(map(str, error["loc"]))


def _find_setting_key(error: ErrorDetails, fields: dict[str, FieldInfo]) -> str | None:
    """Return the longest key in `fields` that starts the error's location, which can end in a union's member type."""
    components = [str(component) for component in error["loc"]]
    for component_count in range(len(components), 0, -1):
        key = ".".join(components[:component_count])
        if key in fields:
            return key
    return None


def _create_range_error(key: str, value: object, field: FieldInfo, error: ErrorDetails) -> InputError:
    bound_name, relation = _BOUND_DESCRIPTIONS[error["type"]]
    bound = error["ctx"][bound_name]
    bound_text = f"{bound:g}" if isinstance(bound, float) else str(bound)
    if bound_name == "gt":  # An exclusive bound is not a valid value itself.
        suggestion = f"The default is {_format_default(field.default)}"
    else:
        suggestion = f"The nearest valid value is {bound_text}"
    return InputError(f"{key}: {value} is out of range: it must be {relation} {bound_text}. {suggestion}.")


def _create_type_error(key: str, value: object, field: FieldInfo, error: ErrorDetails) -> InputError:
    if error["type"] == "int_type" and isinstance(value, float) and abs(value) < 2**63:
        suggestion = f"The nearest valid value is {round(value)}"
    elif field.is_required():
        suggestion = "It has no default"
    else:
        suggestion = f"The default is {_format_default(field.default)}"
    quoted_value = repr(value)[:MAX_QUOTED_VALUE_LENGTH]
    return InputError(f"{key}: expected {describe_type(field.annotation)}, not {quoted_value}. {suggestion}.")


def _format_default(value: object) -> str:
    """Return `value` as text, with YAML's spelling of null and the booleans."""
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)
