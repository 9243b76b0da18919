"""Conversion of the configs and checkpoint arrays of runs in earlier formats.

The conversion happens in memory, and no file is rewritten until the run resumes. Each checkpoint records its own
format, because a resumed run keeps its earlier checkpoints.

`upgrade_arrays` and `add_format_9_arrays` produce the array names of format 9, which `field_renames` then maps to the
current names. The array names in this module are therefore stored data, and do not follow renames in the source.
"""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from gemjax.config.files import ConfigLayer, read_layer
from gemjax.config.loading import build_config, merge_layers
from gemjax.runtime.types import JSONObject
from gemjax.settings.agents import AGENT_SETTINGS, AgentSettings
from gemjax.settings.faculties import EpisodicSettings
from gemjax.settings.removed import drop_removed_settings
from gemjax.settings.tasks import is_hosted_task

RUN_FORMAT_VERSION = 12
"""The format in which runs and checkpoints are written."""

MIN_FORMAT_WITH_LAZY_ARRAYS = 3
"""A checkpoint of an earlier format must be read in full and converted by `upgrade_arrays`."""

type NamedArrays = dict[str, np.ndarray]
"""Arrays `[M, ...]`, each named by the dotted path of its leaf in the training state."""

type NamedShapes = Mapping[str, tuple[int, ...]]
"""The shape `[M, ...]` of each array, by name."""

_FORMAT_2_DMS_KEYS = (
    "task.saccades",
    "task.non_match",
    "task.simultaneous",
    "task.targets",
    "task.samples",
    "task.parts",
    "task.distractors",
    "task.foil_similarity",
    "task.sensory_noise",
    "task.colours",
    "task.shapes",
    "task.first_shape",
    "task.conflict",
    "task.trials",
    "task.feedback_steps",
    "task.tutor_trials",
    "task.tutor_steps",
    "task.pixels",
    "task.resolution",
    "task.periphery_resolution",
    "task.transform",
)

KEYS_ADDED_BY_FORMAT = {
    2: (
        "agent.space.",
        "agent.motivation.",
        "agent.templates.",
        "agent.vision.",
        *_FORMAT_2_DMS_KEYS,
        "task.drives",
        "task.satiation",
        "task.hunger_time",
        "agent.sgm.image_weight",
        "curriculum.",
        "train.products",
    ),
    5: ("task.early_cost", "task.time_cost", "task.fixation_cost", "agent.timeline.noise"),
    9: ("train.checkpoint_minutes", "task.step_mask."),
    11: ("task.text_encoding.", "train.lr_end", "agent.image_input"),
    12: ("train.temperature", "train.log_barrier", "train.exploration_halving"),
}
"""For each format, the prefixes of the keys that earlier configs may lack.

The defaults of these settings reproduce the earlier behaviour, and a test pins them.
"""

FORMAT_10_IMAGE_DEFAULTS = {
    "agent.image_input": False,
    "agent.vision.enabled": False,
    "agent.vision.channels": 8,
    "agent.vision.features": 16,
}
"""The constant values that these settings had by default up to format 10. They are now derived from the task."""

DERIVED_VALUES_BEFORE_FORMAT: dict[int, ConfigLayer] = {
    11: FORMAT_10_IMAGE_DEFAULTS | {"task.text_encoding.enabled": False},
    12: {"train.advantage_floor": 0.0, "agent.episodic.addressing": "tables"},
}
"""For each format since 11, the derived values that reproduce the behaviour of the formats before it."""

FORMAT_2_RETURN_PEAK_COUNT = 16
"""The number of recent peaks of the return that the normaliser stores, from format 2."""

RNN_GATE_NAMES = {"gru": "rzn", "lstm": "ifog"}
"""One letter for each gate, in the order in which formats 1 and 2 concatenated the gates' params."""

# The tables below map the names of formats 1 and 2 to those of format 9. Each key is a regular expression for the start
# of a name, and each value is its replacement. The entries of a table are applied in order.
STATE_FIELD_RENAMES = {"brain": "agent_state", "worlds": "envs", "store": "buffer", "course": "curriculum"}

GEM_PARAM_RENAMES = {
    "perception": "faculties",
    "attention": "faculties.space.attention",
    "sgm(?=.(trust|implication|decoder|painter))": "faculties.content",
    "sgm": "world_model",
}

GATED_GEM_PARAM_RENAMES = {"controller": "faculties.motivation.habit", "motor": "controller"}

# These follow the prefix in `STATE_RENAMES_BY_AGENT_KIND`, which is group 1, so a group here is group 2.
_FACULTY_STATE_RENAMES = {
    "slots": "content",
    "record": "timeline",
    "map": "space",
    "motive": "motivation",
    "atlas": "space",
    "(weights|exposure)": r"timeline.\2",
    "history": "timeline",
    "(position|facts|headings)": r"space.\2",
    "felt": "motivation.value",
    "(intent|withheld)": r"motivation.\2",
    "bias": "deliberation",
}

STATE_RENAMES_BY_AGENT_KIND = {
    "gem": {
        f"(worlds.memory.|brain.lifetime.|store.segments.extras.){pattern}": rf"\1{replacement}"
        for pattern, replacement in _FACULTY_STATE_RENAMES.items()
    },
    "lstm": {"worlds.memory.cell": "worlds.memory.0", "worlds.memory.hidden": "worlds.memory.1"},
}


def read_stored_settings(path: Path, info: JSONObject) -> tuple[ConfigLayer, ConfigLayer]:
    """Read a run's `config.yaml`, and convert it to the current format.

    Where a later format added a derived setting, the run gets the derived value that reproduces its earlier behaviour.

    Args:
        path: The path of `config.yaml`.
        info: The contents of `run.json`. Only `format` and `derived` are read.

    Returns:
        The stored settings, in which each derived setting is None, and the values of the derived settings.
    """
    version = info["format"]
    derived = dict(info["derived"]) if isinstance(info.get("derived"), dict) else {}
    if version > 1:
        layer = read_layer(path)
    else:
        layer, derived = _read_format_1_settings(path, derived)

    if version < 4 and "agent.space.enabled" in layer:  # a grid module always had 2 phases
        layer.setdefault("agent.space.phases", None)
        if (layer | derived)["agent.space.enabled"]:
            derived["agent.space.phases"] = 2
    if version < 6 and "agent.replay.enabled" in layer:  # stored rollouts were never rounded
        layer.setdefault("agent.replay.bits", None)
        if (layer | derived)["agent.replay.enabled"]:
            derived["agent.replay.bits"] = 32
    if version < 9:
        layer = drop_removed_settings(layer)
        derived = drop_removed_settings(derived)
        if is_hosted_task(layer.get("task.id")):  # an action mask from `step` alone was ignored
            derived["task.step_mask.enabled"] = False
        if "agent.replay.enabled" in layer:  # in GEM, felt values were not divided by the value scale
            layer.setdefault("agent.scale_felt", None)
            if layer["agent.scale_felt"] is None:
                derived["agent.scale_felt"] = False
    if version < 11 and is_hosted_task(layer.get("task.id")):  # text entries of an observation were dropped
        derived["task.text_encoding.enabled"] = False
    if version < 11:  # pixels were ordinary features
        _derive_image_settings(layer, derived)
    if version < 12:  # advantages were always divided by their standard deviation
        layer.setdefault("train.advantage_floor", None)
        derived["train.advantage_floor"] = 0.0
        if "agent.episodic.enabled" in layer:
            _derive_table_settings(layer, derived)
    return layer, derived


def _derive_image_settings(layer: ConfigLayer, derived: ConfigLayer) -> None:
    """Move each of `FORMAT_10_IMAGE_DEFAULTS` that a run did not change from `layer` to `derived`, in place."""
    schema = AGENT_SETTINGS.get(str(layer.get("agent.kind")), AgentSettings)
    for key, default in FORMAT_10_IMAGE_DEFAULTS.items():
        is_known = key in layer or key.split(".")[1] in schema.model_fields
        if is_known and layer.get(key, default) == default:
            layer[key] = None
            derived.setdefault(key, default)


def _derive_table_settings(layer: ConfigLayer, derived: ConfigLayer) -> None:
    """Give episodic memory its tables, and mark each size that had its default as derived, in place."""
    layer["agent.episodic.addressing"] = None
    derived["agent.episodic.addressing"] = "tables"
    for name, default in EpisodicSettings.DEFAULT_SIZES["tables"].items():
        key = f"agent.episodic.{name}"
        if layer.get(key) == default:
            layer[key] = None
            derived[key] = default


def collect_earlier_derived_values(version: int) -> ConfigLayer:
    """Collect the derived values that make a new run behave like a run of an earlier format.

    Args:
        version: The earlier format, which is at least 10.

    Returns:
        The values by dotted key, for `rederive_config`.
    """
    values: ConfigLayer = {}
    for later_version, earlier_values in DERIVED_VALUES_BEFORE_FORMAT.items():
        if version < later_version:
            values |= earlier_values
    return values


def list_optional_keys(version: int) -> tuple[str, ...]:
    """List the settings that a stored config may lack because a later format added them.

    Args:
        version: The format of the stored config.

    Returns:
        The prefixes of the settings' keys.
    """
    prefixes: list[str] = []
    for added_version, added_prefixes in KEYS_ADDED_BY_FORMAT.items():
        if version < added_version:
            prefixes += added_prefixes
    return tuple(prefixes)


def _read_format_1_settings(path: Path, derived: ConfigLayer) -> tuple[ConfigLayer, ConfigLayer]:
    """Return the stored settings and the derived values of a run in format 1."""
    layer = read_layer(path, _repair_format_1_curriculum)
    task_settings = build_config(merge_layers([layer])).task

    # Format 1 did not record which settings were derived, so `tau_max` counts as derived if it equals the task's
    # length. For a gymnax task that was its time limit, even if no episode can reach the limit.
    tau_max = layer.get("agent.timeline.tau_max")
    if tau_max and tau_max in (task_settings.get_max_episode_steps(), layer.get("task.max_steps_in_episode")):
        derived = {"agent.timeline.tau_max": tau_max}
        layer["agent.timeline.tau_max"] = None

    # Format 1 read an arena's coordinates as degrees wherever their unit was ambiguous.
    if layer.get("task.coordinates") == "auto":
        arena_path = task_settings.get_input_files().get("task.arena")
        if arena_path and _has_ambiguous_units(Path(arena_path)):
            layer["task.coordinates"] = "degrees"
    return layer, derived


def _repair_format_1_curriculum(yaml_text: bytes) -> bytes:
    """Return `yaml_text` with the braces that format 1 omitted from a `curriculum.start` with one parameter."""
    return re.sub(rb"(?m)^(  start: )(\w+: [^\s#]+)", rb"\1{\2}", yaml_text)


def _has_ambiguous_units(arena_path: Path) -> bool:
    """Return whether the GeoJSON file exists and the unit of its coordinates is ambiguous."""
    from gemjax.tasks.foraging.geojson import read_shapes

    return arena_path.is_file() and read_shapes(arena_path).has_ambiguous_units


def add_format_9_arrays(arrays: NamedArrays) -> NamedArrays:
    """Add the arrays that format 9 introduced to an earlier checkpoint.

    The rewards of an unfinished logging interval are unknown. Their total is set to NaN, which is logged as null.

    Args:
        arrays: The arrays of a checkpoint of format 3 to 8, or the result of `upgrade_arrays`.

    Returns:
        All arrays of format 9, under the names of that format. `field_renames` maps them to the current names.
    """
    has_unfinished_interval = np.asarray(arrays["totals.updates"]) > 0
    return arrays | {
        "retry_count": np.zeros(has_unfinished_interval.shape, np.int32),
        "totals.reward_per_step": np.where(has_unfinished_interval, np.nan, 0).astype(np.float32),
    }


def add_trial_counters(arrays: NamedArrays, counter_names: Iterable[str]) -> NamedArrays:
    """Add the trial counters that a checkpoint lacks. Before format 11, a Gymnasium task had no `scored_apart`.

    Args:
        arrays: The arrays of a checkpoint, under their current names.
        counter_names: The task's `trial_counter_names`.

    Returns:
        The arrays, with zeros for each missing counter.
    """
    zeros = np.zeros(arrays["metric_totals.trials"].shape, np.float32)
    return {f"metric_totals.{name}": zeros for name in counter_names} | arrays


def upgrade_arrays(arrays: NamedArrays, version: int, kind: str, shapes: NamedShapes) -> NamedArrays:
    """Convert the arrays of a checkpoint of format 1 or 2 to the names and layout of format 9.

    Args:
        arrays: The checkpoint's arrays. The dict is not modified.
        version: The checkpoint's format, 1 or 2.
        kind: The run's `agent.kind`.
        shapes: The shape of each array in the run's current training state, by its name in format 9.

    Returns:
        The arrays under the names of format 9, without those of `add_format_9_arrays`. `field_renames` maps these names
        to the current ones.
    """
    arrays = _upgrade_format_1_arrays(arrays) if version == 1 else dict(arrays)
    param_trees = _pop_param_trees(arrays)
    arrays = _rename_prefixes(arrays, STATE_RENAMES_BY_AGENT_KIND.get(kind, {}) | STATE_FIELD_RENAMES)
    for prefix, params in param_trees.items():
        if kind == "gem":
            param_shapes = {
                name.removeprefix(prefix): shape for name, shape in shapes.items() if name.startswith(prefix)
            }
            params = _upgrade_gem_params(params, param_shapes)
        elif kind in RNN_GATE_NAMES:
            params = _upgrade_rnn_params(params, kind, prefix)
        arrays |= {prefix + name: array for name, array in params.items()}
    return arrays


def _upgrade_format_1_arrays(arrays: NamedArrays) -> NamedArrays:
    """Return a copy of `arrays` in format 2."""
    arrays = dict(arrays)
    largest_return = arrays.pop("brain.normaliser.largest_return")
    arrays["brain.normaliser.scale.size"] = largest_return
    arrays["brain.normaliser.scale.peaks"] = largest_return[:, None].repeat(FORMAT_2_RETURN_PEAK_COUNT, 1)
    # Format 1 stored each felt value one step after its action. The array is `[M, segments, T, B]`.
    felt_values = arrays.get("store.segments.extras.felt")
    if felt_values is not None:
        last_step = np.zeros_like(felt_values[:, :, :1])
        arrays["store.segments.felt"] = np.concatenate([felt_values[:, :, 1:], last_step], axis=2)
    return arrays


def _pop_param_trees(arrays: NamedArrays) -> dict[str, NamedArrays]:
    """Return the params and Adam's two moments, each under its prefix in format 9, and remove them from `arrays`.

    Formats 1 and 2 stored each moment as one vector for each member, in the order of the params.
    """
    stored_prefix = "brain.params."
    param_names = [name for name in arrays if name.startswith(stored_prefix)]
    params = {name.removeprefix(stored_prefix): arrays.pop(name) for name in param_names}
    split_indices = np.cumsum([param[0].size for param in params.values()])[:-1]
    param_trees = {"agent_state.params.": params}
    for moment_name in ("optimiser.1.0.mu", "optimiser.1.0.nu"):
        flat_moments = np.split(arrays.pop(moment_name), split_indices, axis=1)
        param_trees[f"{moment_name}."] = {
            name: flat_moment.reshape(params[name].shape)
            for name, flat_moment in zip(params, flat_moments, strict=True)
        }
    return param_trees


def _rename_prefixes(arrays: NamedArrays, renames: dict[str, str]) -> NamedArrays:
    """Return `arrays` with each pattern of `renames`, in order, replaced at the start of the names."""
    for pattern, replacement in renames.items():
        arrays = {re.sub(rf"^{pattern}\b", replacement, name): array for name, array in arrays.items()}
    return arrays


def _upgrade_gem_params(params: NamedArrays, shapes: NamedShapes) -> NamedArrays:
    """Return GEM's params renamed, with each kernel over all features split into a block of rows for each feature.

    The blocks were in the order of the features' names, or in the reverse order in a gated agent's controller.
    """
    is_gated = "motor.hidden.kernel" in params
    if is_gated:
        params = _rename_prefixes(params, GATED_GEM_PARAM_RENAMES)
    params = _rename_prefixes(params, GEM_PARAM_RENAMES)
    for kernel_name in params.keys() - shapes.keys():
        is_reversed = is_gated and kernel_name.startswith("controller")
        block_names = sorted((name for name in shapes if name.startswith(f"{kernel_name}.")), reverse=is_reversed)
        split_indices = np.cumsum([shapes[name][1] for name in block_names])[:-1]
        blocks = np.split(params.pop(kernel_name), split_indices, axis=1)
        params.update(zip(block_names, blocks, strict=False))  # a param with no current blocks is dropped
    return params


def _upgrade_rnn_params(params: NamedArrays, kind: str, prefix: str) -> NamedArrays:
    """Return the params of a GRU or LSTM split by gate. `prefix` distinguishes the params from Adam's moments."""
    params = dict(params)
    gates = RNN_GATE_NAMES[kind]
    name_templates = {
        "recurrent": "memory.h{}.kernel",
        "drive.kernel": "memory.i{}.kernel",
        "drive.bias": "memory.i{}.bias" if kind == "gru" else "memory.h{}.bias",
    }
    for stored_name, name_template in name_templates.items():
        gate_arrays = np.split(params.pop(stored_name), len(gates), axis=-1)
        for gate, gate_array in zip(gates, gate_arrays, strict=True):
            params[name_template.format(gate)] = gate_array

    if kind == "gru":
        # The GRU had no recurrent bias, so that starts at 0. It takes the input bias's second moment, because with a
        # second moment of 0 Adam's first steps on it would be very large.
        input_bias = params["memory.in.bias"]
        params["memory.hn.bias"] = input_bias.copy() if prefix.endswith("nu.") else np.zeros_like(input_bias)
    elif prefix.endswith("params."):
        # The LSTM added a constant 1 to its forget gate, which is now part of the bias.
        params["memory.hf.bias"] = params["memory.hf.bias"] + 1
    return params
