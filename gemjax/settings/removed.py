"""Settings that no longer exist, but that stored runs and sweeps may still contain."""

from collections.abc import Mapping

from gemjax.runtime.types import SettingValue

REMOVED_GROUP = "agent.replay.consolidation"


def is_removed_setting(key: str) -> bool:
    """Check whether a key belongs to a removed group of settings.

    Args:
        key: A dotted key.

    Returns:
        Whether `key` is `REMOVED_GROUP` or a key inside it.
    """
    return key == REMOVED_GROUP or key.startswith(f"{REMOVED_GROUP}.")


def drop_removed_settings(values: Mapping[str, SettingValue]) -> dict[str, SettingValue]:
    """Filter out the removed settings.

    Args:
        values: Settings by dotted key.

    Returns:
        A copy of `values` without the removed settings.
    """
    return {key: value for key, value in values.items() if not is_removed_setting(key)}
