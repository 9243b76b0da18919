"""Digests of what a sweep reads from outside its directory. Points are comparable only while these are unchanged."""

import json
from collections.abc import Iterable
from pathlib import Path

from gemjax.config.files import list_presets, read_layer
from gemjax.runs.checkpoints import CheckpointStore
from gemjax.runs.directory import RunDirectory
from gemjax.runs.provenance import Digests, compute_digest, compute_plugin_digests
from gemjax.runtime.errors import InputError
from gemjax.settings.run import Config
from gemjax.storage.paths import resolve_local_path
from gemjax.sweeps.plan import SweepPlan


def compute_input_digests(configs: list[Config]) -> Digests:
    """Compute digests of the plugin code, task files and warm-start runs that some points use.

    Args:
        configs: The points' configs.

    Returns:
        A digest for each input, by name.
    """
    digests: Digests = {}
    configs_by_code = {
        (config.task.id, config.agent.kind, *config.agent.get_enabled_faculties()): config for config in configs
    }
    for config in configs_by_code.values():
        digests |= compute_plugin_digests(config)

    task_files = {file for config in configs for file in config.task.get_input_files().values()}
    for file in task_files:
        digests[file] = compute_digest([Path(file).read_bytes()])

    warm_start_paths = {config.train.init_from for config in configs if config.train.init_from}
    for path in warm_start_paths:
        directory = RunDirectory(resolve_local_path(path))
        run_id = directory.read_info().get("id")
        last_steps = CheckpointStore(directory.checkpoint_directory).list_steps()[-1:]
        digests[f"the weights of {path}"] = compute_digest([json.dumps((run_id, last_steps)).encode()])
    return digests


def compute_source_digests(plan: SweepPlan) -> Digests:
    """Compute digests of the user's YAML files that a plan was read from. Presets are left out.

    Args:
        plan: The plan.

    Returns:
        A digest for each file, by absolute path.
    """
    preset_paths = {*list_presets().values(), *list_presets("sweeps").values()}
    return compute_settings_digests(path.absolute() for path in plan.source_files if path not in preset_paths)


def compute_settings_digests(paths: Iterable[Path]) -> Digests:
    """Compute digests of the settings in YAML files. Comments and the order of keys do not affect them.

    Args:
        paths: The files. Missing ones are skipped.

    Returns:
        A digest for each file, or `unreadable`, by path.
    """
    digests = {}
    for path in filter(Path.is_file, paths):
        try:
            settings = sorted(read_layer(path).items())
            digests[str(path)] = compute_digest([repr(settings).encode()])
        except InputError:
            digests[str(path)] = "unreadable"
    return digests
