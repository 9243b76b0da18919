"""A memory, a cell and a faculty from plugins work with every command."""

import functools
import json
import shutil

import jax
import pytest
from helpers import EXAMPLE_PLUGINS, SMALL_OVERRIDES, STEPS_PER_UPDATE, assert_same_state, run_command, train_quietly
from items_run import ITEMS_RUN_DIRECTORY
from random_agents import create_random_agent

import gemjax
from gemjax.config.formatting import to_yaml
from gemjax.runs.provenance import compute_plugin_digests
from gemjax.training.agent_runner import AgentRunner

pytestmark = pytest.mark.long

EPISODE_COUNT = 100

# A GEM whose only faculty is the example memory.
MEMORY_GEM_OVERRIDES = [
    *(f"agent.{name}.enabled=false" for name in ("location", "content", "timeline", "sgm")),
    "agent.averages={width: 4, longest: 9}",
]
# The first is a baseline with a cell as its memory. The second has both the example memory and the example faculty.
AGENT_OVERRIDES = {
    "cell": ["agent.kind=minimal"],
    "faculty": [*MEMORY_GEM_OVERRIDES, "agent.primacy.units=3"],
}


def load_chain_config(*overrides, update_count=4):
    schedule = [f"train.steps={update_count * STEPS_PER_UPDATE}", f"train.log_every={STEPS_PER_UPDATE}"]
    task_overrides = ["task.memory_length=5", "devices=1"]
    return gemjax.load_config(
        "memory_chain", SMALL_OVERRIDES, task_overrides, schedule, *overrides, plugins=EXAMPLE_PLUGINS
    )


@pytest.fixture(scope="module")
def get_run(tmp_path_factory):
    """A function from a key of `AGENT_OVERRIDES` to a run of four updates, which it trains once."""

    @functools.cache
    def train_run(plugin_kind):
        return train_quietly(load_chain_config(AGENT_OVERRIDES[plugin_kind]), tmp_path_factory.mktemp(plugin_kind))

    return train_run


@pytest.mark.parametrize("plugin_kind", AGENT_OVERRIDES)
def test_resumed_run_equals_uninterrupted_run(get_run, plugin_kind, tmp_path):
    train_quietly(load_chain_config(AGENT_OVERRIDES[plugin_kind], update_count=2), tmp_path)
    resumed_run = train_quietly(load_chain_config(AGENT_OVERRIDES[plugin_kind]), tmp_path)
    assert_same_state(resumed_run, get_run(plugin_kind))


@pytest.mark.parametrize("plugin_kind", AGENT_OVERRIDES)
def test_run_is_evaluated(get_run, plugin_kind):
    accuracy = gemjax.evaluate(get_run(plugin_kind), episodes=EPISODE_COUNT)["accuracy"]["mean"]
    assert 0.2 < accuracy <= 1


@pytest.mark.parametrize(("plugin_kind", "variable"), [("cell", "hidden"), ("faculty", "primacy_error")])
def test_activity_is_recorded(get_run, plugin_kind, variable):
    recording = gemjax.record(get_run(plugin_kind), episodes=2)
    assert recording[variable].any()


@pytest.mark.parametrize("plugin_kind", AGENT_OVERRIDES)
def test_policy_is_exported(get_run, plugin_kind, tmp_path):
    path = get_run(plugin_kind).export(tmp_path / "policy.jax")
    exported = jax.export.deserialize(bytearray(path.read_bytes()))
    action_type = exported.out_avals[0]
    assert action_type.shape == ()


@pytest.mark.parametrize(("plugin_kind", "expected_count"), [("cell", 1), ("faculty", 2)])
def test_run_stores_digest_of_each_plugin_that_it_uses(get_run, plugin_kind, expected_count):
    digest_names = [name for name in get_run(plugin_kind).info["inputs"] if name.startswith("the code of")]
    assert len(digest_names) == expected_count


def test_faculty_loss_falls_in_training(get_run):
    losses = [line["loss/primacy"] for line in get_run("faculty").metrics]
    assert losses[-1] < losses[0]


def test_faculty_lesion_sets_its_features_to_zero(get_run):
    recording = gemjax.record(get_run("faculty"), episodes=2, lesions="primacy")
    assert not recording["primacy"].any()
    assert recording["averages"].any()


def test_eval_command_loads_plugins_and_varies_faculty_lesion(get_run):
    run = get_run("faculty")
    plugin_options = [f"--plugin={path}" for path in EXAMPLE_PLUGINS]
    options = [*plugin_options, f"--episodes={EPISODE_COUNT}", "--vary=lesion=none,primacy", "--json"]
    process = run_command("eval", run.path, *options, check=True)
    intact, lesioned = json.loads(process.stdout)["points"]
    assert intact["accuracy"] == gemjax.evaluate(run, episodes=EPISODE_COUNT)["accuracy"]
    assert lesioned["accuracy"] == gemjax.evaluate(run, episodes=EPISODE_COUNT, lesions="primacy")["accuracy"]


def test_eval_command_asks_for_missing_plugin(get_run):
    process = run_command("eval", get_run("faculty").path)
    assert process.returncode == 2
    assert "--plugin" in process.stderr


def test_saved_config_mentions_only_plugins_in_use(get_run):
    saved_config = (get_run("faculty").path / "config.yaml").read_text("utf-8")
    assert "primacy" in saved_config
    assert "minimal" not in saved_config
    assert "primacy" not in to_yaml(load_chain_config(MEMORY_GEM_OVERRIDES))


def test_resuming_with_added_faculty_is_rejected(tmp_path):
    run_directory = shutil.copytree(ITEMS_RUN_DIRECTORY, tmp_path / "run")
    config = gemjax.load_config(gemjax.load_run(run_directory).config, "agent.primacy.units=3", plugins=EXAMPLE_PLUGINS)
    with pytest.raises(gemjax.InputError, match=r"another config: agent\.primacy"):
        train_quietly(config, run_directory)


def test_warm_start_without_source_faculty_is_rejected(get_run, tmp_path):
    config = load_chain_config(MEMORY_GEM_OVERRIDES, {"train.init_from": get_run("faculty").path})
    with pytest.raises(gemjax.InputError, match=r"init_from.*primacy"):
        train_quietly(config, tmp_path)


def test_memory_is_also_baseline_with_its_fields_as_settings():
    config = load_chain_config("agent.kind=averages", "agent.longest=20")
    task, agent_state = create_random_agent(config)
    runner = AgentRunner.from_config(config, task, {}, agent_state)
    assert runner.call_agent(lambda agent: agent.memory.longest) == 20


def test_baseline_with_plugin_memory_has_one_digest():
    assert len(compute_plugin_digests(load_chain_config("agent.kind=averages"))) == 1
