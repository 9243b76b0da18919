"""The content layer: writing, decay, refreshing, and the similarity between slots."""

import functools

import jax
import numpy as np
import pytest

import gemjax
from gemjax.agents import Inputs
from gemjax.agents.gem.faculties.content import ContentFaculty
from gemjax.agents.gem.faculties.location import LocationOutput
from gemjax.settings.task_spec import TaskSpec

KEY = jax.random.key(0)
SLOT_COUNT = 3
FOVEA_SIZE = 16
SAMPLE, FOIL = np.asarray(jax.random.normal(KEY, (2, FOVEA_SIZE)))
BLANK = np.zeros(FOVEA_SIZE, np.float32)


def build_inputs(slot_index, fovea):
    location = LocationOutput(location=np.zeros((1, 2)), code=np.eye(SLOT_COUNT)[None, slot_index])
    return Inputs(
        observation=None, fovea=fovea[None], periphery=None, action=None, reward=None, others={"location": location}
    )


@functools.cache
def build_content_step(**content_settings):
    """Return the faculty's initial state, and its compiled step for one environment."""
    settings = {"location.slots": SLOT_COUNT, "sgm.enabled": False, "content": {"attention": False, **content_settings}}
    agent = gemjax.load_config("dms", {"agent": settings}).agent
    content = ContentFaculty(settings=agent.content, agent=agent, spec=TaskSpec(16, FOVEA_SIZE, 16, 2, True))

    @jax.jit
    def run_step(slots, inputs):
        (slots, output), _ = content.init_with_output(KEY, slots, inputs, method="step")  # the same params each time
        return slots, output.features

    return content.apply({}, 1, method="initial_state"), run_step


def present_views(views, **content_settings):
    """Return the slots and the features after the steps in `views`, each of which is `(slot_index, fovea)`."""
    slots, run_step = build_content_step(**content_settings)
    for slot_index, fovea in views:
        slots, features = run_step(slots, build_inputs(slot_index, fovea))
    return jax.tree.map(lambda leaf: np.asarray(leaf)[0], (slots, features))


def retain_sample(delay_steps, gaze_index=0, **content_settings):
    """Return the slots after `SAMPLE` is shown at slot 1, and a blank fovea at `gaze_index` for `delay_steps`."""
    slots, _ = present_views([(1, SAMPLE)] + [(gaze_index, BLANK)] * delay_steps, **content_settings)
    return slots


def test_only_slot_at_gaze_is_written():
    slots = retain_sample(0, decay_time=10.0)
    assert slots.strength.tolist() == [0, 1, 0]
    assert not slots.logits[[0, 2]].any()


def test_logits_decay_exponentially():
    initial_logits = retain_sample(0, decay_time=10.0).logits
    np.testing.assert_allclose(retain_sample(10, decay_time=10.0).logits, initial_logits / np.e, rtol=1e-4)


def test_logits_persist_without_decay_time():
    initial_logits = retain_sample(0, decay_time=10.0).logits
    np.testing.assert_array_equal(retain_sample(10, decay_time=None).logits, initial_logits)


def test_slot_is_not_refreshed_while_gaze_is_elsewhere():
    unattended_slots = retain_sample(10, gaze_index=0, decay_time=10.0, refresh=0.5)
    unrefreshed_slots = retain_sample(10, gaze_index=1, decay_time=10.0, refresh=None)
    assert unattended_slots.strength[1] == pytest.approx(unrefreshed_slots.strength[1])


def test_gaze_at_blank_place_refreshes_its_slot():
    unattended_slots = retain_sample(10, gaze_index=0, decay_time=10.0, refresh=0.5)
    attended_slots = retain_sample(10, gaze_index=1, decay_time=10.0, refresh=0.5)
    assert 2 * unattended_slots.strength[1] < attended_slots.strength[1] <= 1


def test_similarity_is_high_for_matching_items():
    _, features = present_views([(0, SAMPLE), (1, SAMPLE)])
    assert features["similarity"][0] > 2.5


def test_similarity_is_low_for_different_items():
    _, features = present_views([(0, SAMPLE), (1, FOIL)])
    assert features["similarity"][0] < 1.5


def test_similarity_to_empty_slot_is_zero():
    _, features = present_views([(0, SAMPLE), (1, SAMPLE)])
    assert not features["similarity"][1:].any()
