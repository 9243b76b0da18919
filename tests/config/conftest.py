"""Fixtures for the config tests."""

import pytest

from gemjax.config.formatting import to_yaml


@pytest.fixture(scope="session")
def save_config(tmp_path_factory):
    """A function that writes a config as YAML, over the previous one, and returns the file's path."""
    path = tmp_path_factory.mktemp("config") / "saved.yaml"

    def write_file(config):
        path.write_text(to_yaml(config), encoding="utf-8")
        return path

    return write_file
