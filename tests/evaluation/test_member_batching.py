"""Creating and evaluating many members in one program."""

from typing import NamedTuple
from unittest import mock

import jax
import numpy as np
import pytest
from backends import patch_backend
from helpers import load_quick_config

from gemjax.evaluation.episodes import Evaluator
from gemjax.training.initialisation import Initialiser, broadcast_traced_settings
from gemjax.training.state import RandomStream

pytestmark = [pytest.mark.cpu, pytest.mark.fresh_programs]

EPISODE_COUNT = 20


class Measurement(NamedTuple):
    dispatch_count: int
    returns: np.ndarray


def create_programs(seed_count):
    """Return an initialiser and an evaluator for a task with short episodes, which keep a profiler's trace small."""
    config = load_quick_config("agent.kind=mlp", "task.id=Catch-bsuite", f"seeds={seed_count}")
    initialiser = Initialiser(config)
    return initialiser, Evaluator(config, initialiser.task, EPISODE_COUNT, RandomStream.EVALUATION)


def count_dispatches(function, trace_directory):
    """Return the number of calls of compiled programs in a profiler's trace of `function()`."""
    with jax.profiler.trace(trace_directory):
        function()
    trace_path = next(trace_directory.rglob("*.xplane.pb"))
    profile = jax.profiler.ProfileData.from_file(str(trace_path))
    threads = [thread for plane in profile.planes for thread in plane.lines]
    return sum(event.name.startswith("PjitFunction") for thread in threads for event in thread.events)


def measure_new_members(seed_count, trace_directory):
    initialiser, evaluator = create_programs(seed_count)

    def evaluate_new_members():
        agent_states = initialiser.create_members().agent_state
        return evaluator(broadcast_traced_settings(initialiser.config), agent_states).returns

    returns = evaluate_new_members()  # compiles both programs
    return Measurement(count_dispatches(evaluate_new_members, trace_directory), returns)


@pytest.fixture(scope="module", params=["cpu", "gpu"])
def measurements(request, tmp_path_factory):
    """The measurements of 1 member and of 64 members, by that count."""
    with patch_backend(request.param):
        return {count: measure_new_members(count, tmp_path_factory.mktemp("trace")) for count in (1, 64)}


@pytest.mark.long
def test_dispatch_count_does_not_depend_on_member_count(measurements):
    assert 0 < measurements[1].dispatch_count <= 4
    assert measurements[64].dispatch_count == measurements[1].dispatch_count


@pytest.mark.long
def test_returns_of_first_member_do_not_depend_on_member_count(measurements):
    np.testing.assert_array_equal(measurements[64].returns[0], measurements[1].returns[0])


@pytest.mark.long
def test_members_have_different_returns(measurements):
    assert len(np.unique(measurements[64].returns, axis=0)) > 32


def test_accelerator_creates_members_without_loop():
    with patch_backend("gpu"):
        initialiser, _ = create_programs(63)
        assert "length=63" not in str(initialiser.traced_program.jaxpr)


def test_accelerator_evaluates_members_of_each_device_in_one_batch():
    with patch_backend("gpu"):
        initialiser, evaluator = create_programs(63)
        template = initialiser.state_template.agent_state
        agent_states = jax.tree.map(lambda leaf: np.ones(leaf.shape, leaf.dtype), template)
        with mock.patch.object(jax.lax, "map", wraps=jax.lax.map) as map_mock:
            evaluator(broadcast_traced_settings(initialiser.config), agent_states)
    assert map_mock.call_args_list[0].kwargs == {"batch_size": 21}  # 63 members on 3 of the 4 devices
