"""Training settings that apply to only one kind of agent.

For example, `kinds.gru.train.lr` overrides `train.lr` when `agent.kind` is `gru`, and is ignored otherwise.
"""

from gemjax.config.files import ConfigLayer
from gemjax.runtime.errors import InputError, create_unknown_choice_error
from gemjax.settings.agents import AGENT_SETTINGS
from gemjax.settings.run import TrainSettings

KINDS_KEY = "kinds"
KINDS_PREFIX = f"{KINDS_KEY}."
UNKNOWN_KIND_HINT = "An agent of your own needs --plugin."


def group_overrides_by_kind(values: ConfigLayer) -> dict[str, ConfigLayer]:
    """Collect the `kinds.*` keys for each kind of agent.

    Args:
        values: Settings by dotted key.

    Returns:
        The overrides of each kind, by the keys that they override, such as `{"gru": {"train.lr": 0.001}}`.

    Raises:
        InputError: If a key names an unknown kind, or a setting outside `train`.
    """
    overrides_by_kind: dict[str, ConfigLayer] = {}
    for key, value in values.items():
        if not _is_in_kinds_section(key):
            continue
        kind, setting_key = _split_kind_key(key)
        if kind and kind not in AGENT_SETTINGS:
            raise create_unknown_choice_error(KINDS_KEY, kind, AGENT_SETTINGS, UNKNOWN_KIND_HINT)
        if not setting_key.startswith("train."):
            example_key = f"{KINDS_PREFIX}{kind or 'gru'}.train.lr"
            raise InputError(f"{key}: only `train` settings can be set for one kind of agent, such as {example_key}.")
        overrides_by_kind.setdefault(kind, {})[setting_key] = value
    return overrides_by_kind


def drop_superseded_kind_overrides(values: ConfigLayer, later_layer: ConfigLayer) -> ConfigLayer:
    """Remove the `kinds.*` overrides of the settings that a later layer sets for every kind.

    Args:
        values: The settings that have been merged so far.
        later_layer: The layer that is merged next.

    Returns:
        A copy of `values` without those overrides.
    """

    def is_superseded(key: str) -> bool:
        return key.startswith(KINDS_PREFIX) and key.split(".", 2)[-1] in later_layer

    return {key: value for key, value in values.items() if not is_superseded(key)}


def apply_kind_overrides(values: ConfigLayer, kind: str) -> ConfigLayer:
    """Compute the settings that are in effect for one kind of agent.

    Args:
        values: Settings by dotted key, which may include `kinds.*` keys.
        kind: The kind of agent.

    Returns:
        A copy of `values` with the overrides of `kind` applied, and without any `kinds.*` key.

    Raises:
        InputError: If a `kinds.*` key is invalid.
    """
    shared_values = {key: value for key, value in values.items() if not _is_in_kinds_section(key)}
    return shared_values | group_overrides_by_kind(values).get(kind, {})


def extract_kind_layer(values: ConfigLayer, kind: str) -> ConfigLayer:
    """Collect what `apply_kind_overrides` discards, so that a config can later be rebuilt for another kind.

    Args:
        values: Settings by dotted key, which may include `kinds.*` keys.
        kind: The kind of agent.

    Returns:
        All `kinds.*` keys, and the shared value (or else the default) of each `train.*` key that `kind` overrides.

    Raises:
        InputError: If a `kinds.*` key is invalid.
    """
    defaults = {f"train.{name}": default for name, default in TrainSettings()}
    overridden_keys = group_overrides_by_kind(values).get(kind, {})
    shared_values = {key: values.get(key, defaults.get(key)) for key in overridden_keys}
    kind_overrides = {key: value for key, value in values.items() if key.startswith(KINDS_PREFIX)}
    return shared_values | kind_overrides


def drop_unregistered_kinds(values: ConfigLayer) -> ConfigLayer:
    """Remove the `kinds.*` keys of agents whose plugin is not loaded.

    Args:
        values: Settings by dotted key.

    Returns:
        A copy of `values` without those keys.
    """

    def is_unregistered(key: str) -> bool:
        return key.startswith(KINDS_PREFIX) and key.split(".")[1] not in AGENT_SETTINGS

    return {key: value for key, value in values.items() if not is_unregistered(key)}


def _is_in_kinds_section(key: str) -> bool:
    return key == KINDS_KEY or key.startswith(KINDS_PREFIX)


def _split_kind_key(key: str) -> tuple[str, str]:
    """Return `KIND` and `SETTING` from a `key` of the form `kinds.KIND.SETTING`. A missing component is empty."""
    _, _, remainder = key.partition(".")
    kind, _, setting_key = remainder.partition(".")
    return kind, setting_key
