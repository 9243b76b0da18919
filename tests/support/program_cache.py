"""Sharing traced and compiled programs between the tests of one process.

jax's persistent cache saves only compilation, and most of a small test's time is tracing. Programs are therefore also
kept in memory, by everything that determines them unless code is patched.
"""

import contextlib
import functools
from unittest import mock

from gemjax.agents.registry import AGENTS
from gemjax.evaluation.episodes import Evaluator
from gemjax.training.initialisation import Initialiser
from gemjax.training.trainer import Trainer

_programs = {}


@contextlib.contextmanager
def share_programs():
    """Within this context, trainers, initialisers and evaluators with equal static settings share their programs."""
    with (
        _share_property(Initialiser, "traced_program"),
        _share_property(Initialiser, "compiled_program"),
        _share_property(Trainer, "compiled_program"),
        _share_evaluations(),
    ):
        yield


def _build_key(owner, *details):
    """Return the cache key of the program of `owner`, or None if it depends on a file or on host environments."""
    config = owner.config
    if owner.task.IS_HOSTED or config.task.get_input_files():
        return None
    classes = (type(owner.task.env), AGENTS[config.agent.kind])
    mesh = owner.layout and owner.layout.mesh
    return (type(owner), config.compilation_signature, config.seeds, classes, mesh, *details)


def _share_property(owner_class, name):
    build_program = getattr(owner_class, name).func

    def get_program(owner):
        key = _build_key(owner, name, owner.run_count)
        if key is None:
            return build_program(owner)
        if key not in _programs:
            _programs[key] = build_program(owner)
        return _programs[key]

    shared_property = functools.cached_property(get_program)
    shared_property.__set_name__(owner_class, name)
    return mock.patch.object(owner_class, name, shared_property)


def _share_evaluations():
    initialise = Evaluator.__init__

    def initialise_with_shared_programs(evaluator, *args, **options):
        initialise(evaluator, *args, **options)
        step_limit = evaluator.task.MAX_EVALUATION_STEPS
        key = _build_key(evaluator, evaluator.episode_count, evaluator.stream, repr(evaluator.intervention), step_limit)
        if key is not None:
            evaluator._programs = _programs.setdefault(key, {})

    return mock.patch.object(Evaluator, "__init__", initialise_with_shared_programs)
