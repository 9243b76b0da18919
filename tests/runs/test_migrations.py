"""The settings of stored runs, and the defaults of the presets, keep their values."""

import json

import pytest
from helpers import STORED_DIRECTORY
from stored_runs import FORMAT_1_REFERENCE_RUN_NAMES, find_changed_settings, flatten_config, load_stored_run, read_json

import gemjax
from gemjax.config.files import flatten_mapping

STORED_PRESETS = read_json("9d23e11/presets.json")
WBAI_PRESET_NAMES = [name for name in STORED_PRESETS if name.startswith("wbai")]
UNCHANGED_PRESET_NAMES = [name for name in STORED_PRESETS if name not in {"hunger", *WBAI_PRESET_NAMES}]


@pytest.mark.parametrize("name", FORMAT_1_REFERENCE_RUN_NAMES)
def test_format_1_run_keeps_its_settings(name):
    run = load_stored_run(name)
    expected_settings = flatten_mapping(read_json(f"{name}.json"), name)
    for key in run.config.task.get_input_files():  # the reference has paths relative to the run directory
        expected_settings[key] = str(run.path / expected_settings[key])
    assert find_changed_settings(expected_settings, run.config) == {}


@pytest.mark.parametrize(
    ("name", "key", "expected"),
    [
        ("9d23e11/gem-map", "agent.space.phases", 2),
        ("format-3/map", "agent.space.phases", 2),
        ("format-3/map", "agent.replay.bits", 32),
        ("format-6/map", "agent.scale_felt", False),
        ("format-10/felt", "train.advantage_floor", 0),
        ("format-10/felt", "train.temperature", 0),
        ("format-10/felt", "train.log_barrier", 0),
        ("format-3/symbols", "agent.episodic.addressing", "tables"),
        ("format-3/symbols", "agent.episodic.heads", 2),
    ],
)
def test_setting_added_by_later_format_reproduces_earlier_behaviour(name, key, expected):
    assert flatten_config(load_stored_run(name).config)[key] == expected


def test_new_config_has_three_grid_phases():
    assert gemjax.load_config("foraging").agent.space.phases == 3


@pytest.mark.parametrize("name", ["format-7/routine", "format-8/explorers"])
def test_config_of_run_trained_with_consolidation_loads_as_base(name, tmp_path):
    expected_config = load_stored_run(name).config
    config_path = tmp_path / "derived.yaml"
    config_path.write_text(json.dumps({"extends": str(STORED_DIRECTORY / name / "config.yaml")}))
    config = gemjax.load_config(config_path)
    assert config.with_derived_values(expected_config.derived_values) == expected_config


def test_consolidation_setting_is_rejected_as_removed():
    with pytest.raises(gemjax.InputError, match="was removed"):
        gemjax.load_config("dms", "agent.replay.consolidation.enabled=true")


@pytest.mark.parametrize("preset", UNCHANGED_PRESET_NAMES)
def test_preset_keeps_its_defaults(preset):
    # A changed default changes the results of users' commands and the points of their sweeps, so it needs a migration.
    assert find_changed_settings(STORED_PRESETS[preset], gemjax.load_config(preset)) == {}


def test_hunger_preset_differs_only_in_settings_converted_to_value_scale_units():
    changed_settings = find_changed_settings(STORED_PRESETS["hunger"], gemjax.load_config("hunger"))
    assert changed_settings == {"agent.space.graph.bonus": (0.3, 0.04), "train.value_weight": (0.02, 2.0)}


@pytest.mark.parametrize("preset", WBAI_PRESET_NAMES)
def test_wbai_preset_keeps_its_task_defaults(preset):
    changed_settings = find_changed_settings(STORED_PRESETS[preset], gemjax.load_config(preset))
    assert [key for key in changed_settings if key.startswith("task.")] == []
