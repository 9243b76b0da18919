"""A config that is saved as YAML loads again as the same config."""

import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gemjax
from gemjax.config.files import list_presets
from gemjax.config.formatting import to_yaml
from gemjax.config.loading import flatten_config

KEYS = st.sampled_from(sorted(flatten_config(gemjax.load_config("dms"))))
VALUES = st.one_of(st.none(), st.booleans(), st.integers(0, 9), st.floats(0, 1), st.floats(), st.text(max_size=6))
CURRICULUM_KEYS = st.sampled_from(["curriculum.start.delay_max", "curriculum.start.delay_min"])
OVERRIDES = st.tuples(KEYS, VALUES) | st.tuples(CURRICULUM_KEYS, st.integers(0, 9))


@pytest.mark.parametrize("preset", list_presets())
def test_preset_round_trips(preset, save_config):
    config = gemjax.load_config(preset, plugins=["popgym"] if preset == "popgym" else [])
    assert flatten_config(gemjax.load_config(save_config(config))) == flatten_config(config)


@pytest.mark.parametrize(
    "arguments", ["dms curriculum.start.delay_max=4", "gymnax task.max_steps_in_episode=2e9", "dms log.project=a:}"]
)
def test_value_with_special_yaml_form_round_trips(arguments, save_config):
    config = gemjax.load_config(*arguments.split())
    assert gemjax.load_config(save_config(config)) == config


@pytest.mark.long
@given(st.text())
def test_any_text_round_trips(save_config, text):
    config = gemjax.load_config("dms_gru", {"log.project": text})
    assert gemjax.load_config(save_config(config)).log.project == text


@pytest.mark.long
@settings(max_examples=40)
@given(st.lists(OVERRIDES, min_size=8, max_size=12))
def test_any_accepted_config_round_trips(save_config, overrides):
    config = gemjax.load_config("dms")
    for key, value in overrides:
        with contextlib.suppress(gemjax.InputError):
            config = gemjax.load_config(config, {key: value})
    reloaded = gemjax.load_config(save_config(config))
    assert reloaded == config
    assert to_yaml(reloaded) == to_yaml(config)
