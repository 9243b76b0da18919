"""Removal of directory names from settings, for outputs that leave the user's machine."""

from pathlib import PurePath

from gemjax.runtime.types import SettingValue
from gemjax.settings.run import Config
from gemjax.settings.tasks import FILE_KEYS

PATH_KEYS = ("train.init_from", *FILE_KEYS)
"""The settings whose values are always treated as paths."""
PATH_PREFIXES = ("~/", "./", "../")
"""The prefixes that identify a relative path in any other setting."""


class PathRedactor:
    """Replaces each path with a label, which is its last component.

    Different paths with the same last component get numbered labels: `run`, `run (2)`, `run (3)`.
    """

    def __init__(self) -> None:
        """Create a redactor that has assigned no labels."""
        self._label_by_path: dict[str, str] = {}

    def label_path(self, path: str) -> str:
        """Look up the label of a path, and assign one if it has none yet.

        Args:
            path: The path.

        Returns:
            A label that this redactor gives to no other path.
        """
        if path not in self._label_by_path:
            self._label_by_path[path] = self._find_unused_label(PurePath(path).name or path)
        return self._label_by_path[path]

    def _find_unused_label(self, name: str) -> str:
        label = name
        number = 1
        while label in self._label_by_path.values():
            number += 1
            label = f"{name} ({number})"
        return label

    def redact_setting(self, key: str, value: SettingValue) -> SettingValue:
        """Replace the paths in a setting's value with their labels.

        Outside `PATH_KEYS`, paths are recognised by their form, because an external environment does not declare which
        of its arguments are paths.

        Args:
            key: The setting's dotted key.
            value: The setting's value. Dicts, lists and tuples are redacted recursively.

        Returns:
            The redacted value.
        """
        if isinstance(value, dict):
            return {name: self.redact_setting(f"{key}.{name}", item) for name, item in value.items()}
        if isinstance(value, list | tuple):
            return type(value)(self.redact_setting(key, item) for item in value)
        if isinstance(value, str) and _is_path(key, value):
            return self.label_path(value)
        return value


def redact_config(config: Config) -> Config:
    """Replace every path in a config with its label.

    Args:
        config: The config to redact.

    Returns:
        A copy without directory names. It is for display, and cannot be used for training.
    """
    redactor = PathRedactor()
    redacted_values = {key: redactor.redact_setting(key, value) for key, value, _ in config.iterate_leaves()}
    return config.with_values(redacted_values)


def _is_path(key: str, value: str) -> bool:
    return key in PATH_KEYS or PurePath(value).is_absolute() or value.startswith(PATH_PREFIXES)
