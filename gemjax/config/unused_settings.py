"""Rejection of settings that have no effect because their part of the agent is disabled.

In this module, keys are relative to `agent`, and a *switch* is the `enabled` setting of a part.
"""

from collections.abc import Sequence

from gemjax.config.files import ConfigLayer
from gemjax.runtime.errors import InputError
from gemjax.settings.agents import AgentSettings

DEFAULT_LAYER_INDEX = -1
"""The layer index of a switch that no layer sets. A default precedes every layer."""


def check_unused_settings(agent: AgentSettings, merged_values: ConfigLayer, layers: Sequence[ConfigLayer]) -> None:
    """Check that no layer sets a setting of a part that is already disabled.

    A later layer may disable a part that earlier layers configure. A layer may also list the settings of a part that
    it disables, as a stored config does, but it may not enable a part and disable the part that it requires.

    Args:
        agent: The agent's settings, after `resolve_task_switches` and before `resolve_derived_values`.
        merged_values: The merged settings of the whole config, by dotted key.
        layers: The layers that `merged_values` was merged from, in order.

    Raises:
        InputError: If a setting has no effect.
    """
    agent_values = {key: value for key, value, _ in agent.iterate_leaves()}
    layer_index_by_key = _find_last_layer_indices(merged_values, layers)

    for key, value in agent_values.items():
        if key not in layer_index_by_key or key in agent.ALWAYS_EFFECTIVE_KEYS:
            continue
        part, _, name = key.rpartition(".")
        is_switch = name == "enabled"
        if is_switch and (not value or merged_values[f"agent.{key}"] is None):
            continue  # A switch that is false or null does not request its part.
        switch_keys = _find_disabling_switches(key, agent_values, agent.PART_DEPENDENCIES)
        if not switch_keys:
            continue

        setting_layer_index = layer_index_by_key[key]
        disabling_layer_index = max(layer_index_by_key.get(switch, DEFAULT_LAYER_INDEX) for switch in switch_keys)
        is_set_after_disabling = setting_layer_index > disabling_layer_index
        enables_dependent_part = is_switch and part in agent.PART_DEPENDENCIES
        is_contradicted_in_layer = enables_dependent_part and setting_layer_index == disabling_layer_index
        if is_set_after_disabling or is_contradicted_in_layer:
            raise InputError(
                f"agent.{key}: this setting has no effect while agent.{switch_keys[0]} is false. "
                "Enable that part, or remove the setting."
            )


def _find_last_layer_indices(merged_values: ConfigLayer, layers: Sequence[ConfigLayer]) -> dict[str, int]:
    """Return the index of the last layer that sets each key of `merged_values`, with any `agent.` prefix removed."""
    layer_index_by_key = {}
    for layer_index, layer in enumerate(layers):
        for key in layer:
            if key in merged_values:
                layer_index_by_key[key.removeprefix("agent.")] = layer_index
    return layer_index_by_key


def _find_disabling_switches(key: str, agent_values: ConfigLayer, part_dependencies: dict[str, str]) -> list[str]:
    """Return the false switches of the parts that contain `key` and of the parts they require, outermost first."""
    components = key.split(".")
    switch_keys = []
    for component_count in range(1, len(components)):
        part = ".".join(components[:component_count])
        if part in part_dependencies:
            switch_keys.append(f"{part_dependencies[part]}.enabled")
        switch_keys.append(f"{part}.enabled")
    return [switch_key for switch_key in switch_keys if switch_key != key and agent_values.get(switch_key) is False]
