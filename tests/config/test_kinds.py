"""The `kinds` group: training settings that apply to one kind of agent."""

import pytest

import gemjax
from gemjax.config.formatting import to_yaml
from gemjax.runs.directory import RunDirectory
from gemjax.sweeps.plan import load_plan

CONFIG_TEXT = """
extends: dms
train: {lr: 0.01, clip: 0.11}
kinds:
  gru: {train: {lr: 0.02}}
  s5: {train: {lr: 0.03, clip: 0.13}}
"""


@pytest.fixture
def config_file(tmp_path):
    (tmp_path / "mine.yaml").write_text(CONFIG_TEXT)
    return tmp_path / "mine.yaml"


@pytest.mark.parametrize(
    "overrides, expected",
    [
        ([], (0.01, 0.11)),
        (["agent.kind=gru"], (0.02, 0.11)),
        (["agent.kind=s5"], (0.03, 0.13)),
        (["agent.kind=s5", "train.lr=0.5"], (0.5, 0.13)),
        (["agent.kind=s5", "train.lr=0.5", "kinds.s5.train.lr=0.6"], (0.6, 0.13)),
    ],
)
def test_kind_setting_overrides_own_layer_but_not_later_layers(config_file, overrides, expected):
    train = gemjax.load_config(config_file, overrides).train
    assert (train.lr, train.clip) == expected


def test_swept_kinds_keep_own_settings_except_swept_ones(config_file):
    space = {"agent.kind": {"values": ["gem", "s5"]}, "train.clip": {"values": [0.4]}}
    plan = load_plan({"base": config_file, "parameters": space})
    for loaded_plan in (plan, load_plan(plan.merged_layer, stored_name="sweep")):
        settings = [
            loaded_plan.build_point_config({"agent.kind": kind, "train.clip": 0.4}).train for kind in ("gem", "s5")
        ]
        assert [(train.lr, train.clip) for train in settings] == [(0.01, 0.4), (0.03, 0.4)]


def test_sweep_of_one_kind_stores_only_that_kinds_settings(config_file):
    plan = load_plan({"base": config_file, "parameters": {"train.clip": {"values": [0.4]}}}, "agent.kind=gru")
    assert plan.base_values["train.lr"] == 0.02
    assert not any("kinds" in key for key in plan.merged_layer)


def test_gymnax_preset_raises_value_weight_only_for_gem():
    weights = [gemjax.load_config("gymnax", f"agent.kind={kind}").train.value_weight for kind in ("gem", "gru", "s5")]
    assert weights == [20, 0.5, 0.5]


@pytest.mark.parametrize(
    "override, message",
    [
        ("kinds.gur.train.lr=1", "kinds: 'gur' is not known. Did you mean 'gru'"),
        ("kinds.gru.lr=1", "kinds.gru.lr: only `train` settings can be set"),
        ("kinds=gru", "kinds: only `train` settings can be set"),
        ("kinds.gru.train.lrr=1", "kinds.gru.train.lrr: no such setting. Did you mean train.lr"),
        ("kinds.gru.train.lr=-1", "kinds.gru.train.lr: -1 is out of range"),
    ],
)
def test_invalid_setting_of_unused_kind_is_refused(override, message):
    with pytest.raises(gemjax.InputError, match=message):
        gemjax.load_config("dms", override)


def test_kind_setting_cannot_be_swept():
    with pytest.raises(gemjax.InputError, match="cannot be swept"):
        load_plan({"base": "dms", "parameters": {"kinds.gru.train.lr": {"values": [0.4]}}})


@pytest.mark.parametrize("preset", ["gymnax", "config_file"])
@pytest.mark.parametrize("first_kind, second_kind", [("gem", "gru"), ("gru", "gem"), ("s5", "mlp"), ("gem", "gem")])
def test_changing_kind_of_saved_or_loaded_config_equals_changing_preset(preset, first_kind, second_kind, config_file):
    source = config_file if preset == "config_file" else preset
    loaded = gemjax.load_config(source, f"agent.kind={first_kind}")
    saved_path = config_file.with_name("saved.yaml")
    saved_path.write_text(to_yaml(loaded))
    expected = gemjax.load_config(source, f"agent.kind={second_kind}").train
    for config in (loaded, saved_path):
        assert gemjax.load_config(config, f"agent.kind={second_kind}").train == expected


def test_value_set_on_loaded_config_holds_for_every_kind(config_file):
    config = gemjax.load_config(config_file, "agent.kind=s5").with_values({"train.lr": 0.5})
    assert [gemjax.load_config(config, f"agent.kind={kind}").train.lr for kind in ("s5", "gru")] == [0.5, 0.5]


def test_run_opens_without_plugin_of_another_kind(config_file, tmp_path):
    directory = RunDirectory(tmp_path)
    directory.write_info({})
    config = gemjax.load_config(config_file, "agent.kind=s5")
    directory.write_config(config.with_kind_layer(config.kind_layer | {"kinds.unloaded.train.lr": 0.9}))
    assert directory.read_config() == config
