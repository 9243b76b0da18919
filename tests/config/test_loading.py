"""Merging layers and validating the result."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gemjax
from gemjax.config.loading import flatten_config

KEYS = st.sampled_from(sorted(flatten_config(gemjax.load_config("dms"))))
VALUES = st.recursive(st.none() | st.booleans() | st.integers() | st.floats() | st.text(), st.lists, max_leaves=3)


def test_changing_task_drops_task_settings_of_preset():
    config = gemjax.load_config("memory_chain", "task.id=DMS-gemjax", "task.delay_max=20")
    assert config.task.delay_max == 20
    assert "task.memory_length" not in flatten_config(config)


def test_changing_kind_drops_agent_settings_of_preset():
    config = gemjax.load_config("memory_chain", "agent.kind=gru")
    assert config.agent.width == 64
    assert not hasattr(config.agent, "timeline")


def test_repeating_task_id_keeps_task_settings_of_preset():
    assert gemjax.load_config("memory_chain", "task.id=MemoryChain-bsuite").task.memory_length == 100


def test_key_inside_group_that_is_set_to_null_is_refused():
    with pytest.raises(gemjax.InputError, match=r"curriculum\.start\.delay_max"):
        gemjax.load_config("dms", "curriculum.start=null", "curriculum.start.delay_max=5")


@given(KEYS, VALUES)
def test_any_value_is_accepted_or_error_names_its_key(key, value):
    try:
        json.dumps(flatten_config(gemjax.load_config("dms", {key: value})), allow_nan=False)
    except gemjax.InputError as error:
        assert key.rpartition(".")[2] in str(error)


def test_job_that_exceeds_memory_is_refused_before_writing(tmp_path):
    with pytest.raises(gemjax.InputError, match="GB of memory"):
        gemjax.train(gemjax.load_config("dms", "seeds=1000", "train.num_envs=1e6"), tmp_path / "run")
    assert not (tmp_path / "run").exists()
