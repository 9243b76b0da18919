"""Invalid names and faculties are rejected."""

import flax.linen as nn
import pytest
from helpers import EXAMPLE_PLUGINS, SMALL_OVERRIDES, train_quietly

import gemjax
from gemjax import agents
from gemjax.agents.gem.faculties import FACULTIES
from gemjax.config.plugins import load_plugins
from gemjax.settings.agents import EXTRA_FACULTY_SETTINGS


@pytest.mark.parametrize("name", ["gru", "sgm", "width", "space", "model_config"])
def test_name_in_use_is_rejected(name):
    with pytest.raises(ValueError, match="already taken"):
        agents.register_cell(name, nn.GRUCell)


@pytest.mark.parametrize("name", ["a.b", ""], ids=["dotted", "empty"])
def test_name_that_is_not_identifier_is_rejected(name):
    with pytest.raises(ValueError, match="cannot name"):
        agents.register_cell(name, nn.GRUCell)


@pytest.mark.parametrize(
    ("class_attributes", "message"),
    [
        ({"read": lambda self, output: {"location": output.code}}, "use the name 'location'"),
        ({"losses": lambda self, output, inputs, segment: {"value": output.error}}, "use the name 'loss/value'"),
        ({"applies": lambda self, spec: False, "needs": "a camera"}, "agent.faulty.enabled: this needs a camera"),
    ],
    ids=["duplicate_feature", "duplicate_loss", "unsupported_task"],
)
def test_invalid_faculty_is_rejected_before_run_directory_is_created(class_attributes, message, tmp_path, monkeypatch):
    load_plugins(EXAMPLE_PLUGINS)
    monkeypatch.setitem(FACULTIES, "faulty", type("Faulty", (FACULTIES["primacy"],), class_attributes))
    monkeypatch.setitem(EXTRA_FACULTY_SETTINGS, "faulty", EXTRA_FACULTY_SETTINGS["primacy"])
    config = gemjax.load_config("memory_chain", SMALL_OVERRIDES, "devices=1", "agent.faulty.enabled=true")

    with pytest.raises(gemjax.InputError, match=message):
        train_quietly(config, tmp_path / "run")
    assert not (tmp_path / "run").exists()
