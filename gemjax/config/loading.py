"""Merging of layers, and validation of the result as a `Config`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_origin

from pydantic import JsonValue, ValidationError, create_model
from pydantic.fields import FieldInfo

from gemjax.config.files import (
    ConfigLayer,
    Override,
    find_config_file,
    flatten_mapping,
    merge_layer,
    parse_overrides,
    read_layers,
)
from gemjax.config.kinds import (
    KINDS_KEY,
    UNKNOWN_KIND_HINT,
    apply_kind_overrides,
    drop_superseded_kind_overrides,
    extract_kind_layer,
    group_overrides_by_kind,
)
from gemjax.config.plugins import load_plugins
from gemjax.config.unused_settings import check_unused_settings
from gemjax.config.validation_errors import collect_fields, convert_validation_error, create_unknown_key_error
from gemjax.runtime import backend
from gemjax.runtime.errors import InputError, create_unknown_choice_error
from gemjax.runtime.types import SettingValue
from gemjax.settings.agents import (
    AGENT_SETTINGS,
    EXTRA_FACULTY_SETTINGS,
    AgentSettings,
    GEMSettings,
    VisualAgentSettings,
)
from gemjax.settings.base import FacultySettings, Settings
from gemjax.settings.run import Config, TrainSettings
from gemjax.settings.task import TaskSettings
from gemjax.settings.tasks import TASK_SETTINGS

if TYPE_CHECKING:
    from gemjax.settings.task_spec import TaskSpec

DEFAULT_LAYER = {"task.id": "DMS-gemjax", "agent.kind": "gem"}
"""The defaults of the two settings that select a config's schema."""
TASK_KEY_PREFIXES = ("task.", "curriculum.start.")
"""Prefixes of the keys that are specific to one `task.id`."""

_IMAGE_SPECS: dict[tuple[type[TaskSettings], str], "TaskSpec | None"] = {}
"""The results of `_find_image_spec`, by the task's schema and settings, so that a sweep creates each task once."""


class _TrainOnlySettings(Settings):
    """A schema that validates `train.*` keys without a task or an agent."""

    train: TrainSettings


def load_config(source: str | Path | Config, *overrides: Override, plugins: Iterable[str | Path] = ()) -> Config:
    """Load and validate a config.

    Args:
        source: A preset's name, the path or bucket URL of a YAML file, or another config.
        *overrides: Settings that replace those of `source`. Each is a string such as `"train.lr=1e-3"`, a list of such
            strings, or a dict such as `{"train.lr": 1e-3}`.
        plugins: Python files or modules to import first, for the tasks, memories, faculties or agents that they
            register.

    Returns:
        The config, with its derived settings filled in. If `source` is a config and there are no overrides, they keep
        the values that they have in `source`.

    Raises:
        InputError: If `source` or a plugin cannot be loaded, or a setting is unknown, is invalid or has no effect.
    """
    if isinstance(source, Config):
        source_layers = [get_explicit_settings(source)]
    else:
        source_path = find_config_file(source)
        source_layers = read_layers(source_path)
    override_layer = parse_overrides(overrides)
    layers = [*source_layers, override_layer]
    values = merge_layers(layers)
    load_plugins(plugins, values.get("devices"))
    config = build_config(values, layers)
    if isinstance(source, Config) and not override_layer:
        return config.with_derived_values(source.derived_values)
    return config


def flatten_config(config: Config) -> ConfigLayer:
    """Convert a config to a layer of the values that are in effect.

    Args:
        config: The config to convert.

    Returns:
        Every setting by dotted key, including the derived values.
    """
    return flatten_mapping(config.model_dump(), "config")


def get_explicit_settings(config: Config) -> ConfigLayer:
    """Convert a config to a layer on which another config can be built.

    Args:
        config: The config to convert.

    Returns:
        Every setting by dotted key. Derived settings are null, so that they are derived again, and `kinds.*` overrides
        are listed separately from the shared `train.*` values.
    """
    null_derived_values = dict.fromkeys(config.derived_values)
    return flatten_config(config) | null_derived_values | config.kind_layer


def rederive_config(config: Config, values: ConfigLayer) -> Config:
    """Replace the values of some derived settings, and derive the others again from those.

    Args:
        config: The config.
        values: Values by dotted key. Keys of settings that are not derived in `config` are ignored.

    Returns:
        A config in which the same settings are marked as derived.
    """
    replaced_values = {key: values[key] for key in config.derived_values.keys() & values.keys()}
    if not replaced_values:
        return config
    return config.with_derived_values(flatten_config(build_config(get_explicit_settings(config) | replaced_values)))


def merge_layers(layers: Iterable[ConfigLayer]) -> ConfigLayer:
    """Merge layers on top of `DEFAULT_LAYER`.

    A layer that changes `task.id` discards the earlier layers' task settings. A layer that changes `agent.kind`
    discards their agent settings, except those that the kinds have in common, such as `agent.width`.

    Args:
        layers: The layers. Later ones take precedence.

    Returns:
        The merged settings by dotted key. They are not validated.
    """
    values: ConfigLayer = dict(DEFAULT_LAYER)
    for layer in layers:
        task_id = layer.get("task.id", values["task.id"])
        if task_id != values["task.id"]:
            values = _drop_task_settings(values)
        kind = layer.get("agent.kind", values["agent.kind"])
        if kind != values["agent.kind"]:
            values = _drop_kind_specific_settings(values, str(kind))
        values = merge_layer(drop_superseded_kind_overrides(values, layer), layer)
    return values


def _drop_task_settings(values: ConfigLayer) -> ConfigLayer:
    return {key: value for key, value in values.items() if not key.startswith(TASK_KEY_PREFIXES)}


def _drop_kind_specific_settings(values: ConfigLayer, new_kind: str) -> ConfigLayer:
    """Return `values` without the `agent.*` settings that do not carry over to an agent of the kind `new_kind`."""
    has_vision = issubclass(AGENT_SETTINGS.get(new_kind, AgentSettings), VisualAgentSettings)
    common_schema = VisualAgentSettings if has_vision else AgentSettings
    common_prefixes = tuple(f"agent.{name}" for name in common_schema.model_fields)
    return {
        key: value for key, value in values.items() if not key.startswith("agent.") or key.startswith(common_prefixes)
    }


def build_config(values: ConfigLayer, layers: Sequence[ConfigLayer] = ()) -> Config:
    """Validate merged settings, and fill in the derived ones.

    Args:
        values: Settings by dotted key. They must include `task.id` and `agent.kind`.
        layers: The layers that `values` was merged from. If they are given, a setting of a disabled part is rejected,
            as described in `check_unused_settings`.

    Returns:
        The config.

    Raises:
        InputError: If a setting is unknown, is invalid or has no effect.
    """
    kind = values["agent.kind"]
    if not isinstance(kind, str) or kind not in AGENT_SETTINGS:
        raise create_unknown_choice_error("agent.kind", kind, AGENT_SETTINGS, UNKNOWN_KIND_HINT)
    _check_kind_overrides(values)
    kind_layer = extract_kind_layer(values, kind)
    values = apply_kind_overrides(values, kind)

    task_schema = _load_task_schema(values)
    config_schema = _create_config_schema(task_schema, AGENT_SETTINGS[kind], _select_extra_faculties(values))
    config = build_settings(config_schema, values)
    _check_curriculum_start(config, values)

    get_task_spec = functools.cache(functools.partial(_create_task_spec, config))
    image_values = config.agent.derive_image_settings(functools.partial(_find_image_spec, config, get_task_spec))
    config = config.resolve_task_switches(get_task_spec, image_values)
    check_unused_settings(config.agent, values, layers)
    return config.resolve_derived_values().with_kind_layer(kind_layer)


def build_settings[Schema: Settings](schema: type[Schema], values: ConfigLayer) -> Schema:
    """Validate settings against a schema.

    Args:
        schema: The settings class.
        values: Settings by dotted key, relative to `schema`.

    Returns:
        An instance of `schema`.

    Raises:
        InputError: If a key is unknown or a value is invalid. The message starts with the key.
    """
    fields = collect_fields(schema)
    for key in values:
        if not _is_known_key(key, fields):
            raise create_unknown_key_error(key, fields)
    try:
        return schema.model_validate(_unflatten_layer(values))
    except ValidationError as error:
        raise convert_validation_error(error, fields) from None


def _is_known_key(key: str, fields: dict[str, FieldInfo]) -> bool:
    """Return whether `key` is a setting in `fields`, or an entry of a setting that is a dict."""
    if key in fields or any(key.startswith(f"{name}.") for name in fields if fields[name].annotation is JsonValue):
        return True
    parent_field = fields.get(key.rpartition(".")[0])
    return parent_field is not None and get_origin(parent_field.annotation) is dict


def _unflatten_layer(values: ConfigLayer) -> dict[str, SettingValue]:
    """Return `values` as nested dicts, with one level for each component of a dotted key."""
    root: dict[str, SettingValue] = {}
    for key, value in values.items():
        *group_names, name = key.split(".")
        group = root
        for group_name in group_names:
            group = group.setdefault(group_name, {})
            if not isinstance(group, dict):
                raise InputError(f"{key}: its group `{group_name}` is also set, to a value that is not a mapping.")
        group[name] = value
    return root


def _check_kind_overrides(values: ConfigLayer) -> None:
    """Validate the overrides of every kind of agent, so that an error is reported before that kind is selected."""
    for kind, overrides in group_overrides_by_kind(values).items():
        train_values = {key: value for key, value in (values | overrides).items() if key.startswith("train.")}
        try:
            build_settings(_TrainOnlySettings, train_values)
        except InputError as error:
            # An error in a shared `train.*` setting is left to the validation of the whole config.
            is_error_in_override = str(error).startswith(tuple(overrides))
            if is_error_in_override:
                raise InputError(f"{KINDS_KEY}.{kind}.{error}") from None


def _load_task_schema(values: ConfigLayer) -> type[TaskSettings]:
    """Return the declared schema of `task.id`, or else a schema that is generated from its environment."""
    task_id = values["task.id"]
    if isinstance(task_id, str) and task_id in TASK_SETTINGS:
        return TASK_SETTINGS[task_id]

    # Generating a schema imports jax, which is slow, so validate the other settings first, with the default task.
    default_task_config = build_config(_drop_task_settings(values) | {"task.id": DEFAULT_LAYER["task.id"]})
    backend.configure_jax(default_task_config.devices)
    from gemjax.tasks.adapters.schema import get_task_schema

    task_values = {key: value for key, value in values.items() if key.startswith("task.")}
    return get_task_schema(_unflatten_layer(task_values)["task"])


def _select_extra_faculties(values: ConfigLayer) -> tuple[tuple[str, type[FacultySettings]], ...]:
    """Return the name and schema of each optional faculty that has at least one key in `values`."""

    def has_keys(faculty_name: str) -> bool:
        return any(key.startswith(f"agent.{faculty_name}.") for key in values)

    return tuple((name, schema) for name, schema in EXTRA_FACULTY_SETTINGS.items() if has_keys(name))


@functools.lru_cache
def _create_config_schema(
    task_schema: type[TaskSettings],
    agent_schema: type[AgentSettings],
    extra_faculties: tuple[tuple[str, type[FacultySettings]], ...],
) -> type[Config]:
    """Return a subclass of `Config` for this task and agent. Only GEM's schema gains the `extra_faculties`."""
    if extra_faculties and issubclass(agent_schema, GEMSettings):
        field_definitions: dict[str, Any] = {name: (schema, ...) for name, schema in extra_faculties}
        agent_schema = create_model(
            agent_schema.__name__,
            __base__=agent_schema,
            __doc__=agent_schema.__doc__,
            __module__=agent_schema.__module__,
            **field_definitions,
        )
    return create_model("Config", __base__=Config, task=(task_schema, ...), agent=(agent_schema, ...))


def _check_curriculum_start(config: Config, values: ConfigLayer) -> None:
    """Check that the curriculum changes only traced task settings, and that its initial values form a valid task."""
    start_values = config.curriculum.start
    if not start_values:
        return
    traced_values = config.task.get_traced_values()
    for name in start_values:
        if name not in traced_values:
            raise create_unknown_choice_error(
                "curriculum.start", name, traced_values, "Only traced task parameters that are not null can change."
            )
    initial_task_values = {f"task.{name}": value for name, value in start_values.items()}
    try:
        build_settings(type(config), values | initial_task_values)
    except InputError as error:
        raise InputError(f"curriculum.start: at the start, {error}") from None


def _find_image_spec(config: Config, get_task_spec: Callable[[], "TaskSpec"]) -> "TaskSpec | None":
    """Return the spec of the config's task if it has an image, and otherwise None."""
    # Creating a task imports jax, so a built-in task declares whether it can have images.
    if config.task.id in TASK_SETTINGS and not config.task.has_pixels():
        return None
    cache_key = (type(config.task), config.task.model_dump_json())
    if cache_key not in _IMAGE_SPECS:
        try:
            spec = get_task_spec()
        except InputError:
            return None  # training first downloads any missing data, and reports an error that remains
        _IMAGE_SPECS[cache_key] = spec if spec.images else None
    return _IMAGE_SPECS[cache_key]


def _create_task_spec(config: Config) -> "TaskSpec":
    """Return the spec of the config's task. This configures and imports jax."""
    backend.configure_jax(config.devices)
    from gemjax.tasks.adapters.factory import create_task

    return create_task(config.task, is_probed=False).spec
