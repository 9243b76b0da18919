"""Relations associate feedback with the way in which two slots are similar."""

import numpy as np
import pytest
from general_faculties import build_sequence_inputs, create_faculty, scan_faculty
from helpers import train_quietly

import gemjax
from gemjax.agents.gem.faculties.expectation import ContentOutput, SlotState
from gemjax.settings.task_spec import TaskSpec

SPEC = TaskSpec(2, 1, 1, action_size=2, discrete=True, entry_sizes=(("fovea", 1), ("lamps", 1)))


def sample_slot_logits(rng, matching_group):
    """Return logits `[6, 16]` whose slots 0 and 1 are equal in one group of four features, and differ elsewhere."""
    is_different = np.arange(16) // 4 != matching_group
    logits = np.zeros((6, 16))
    logits[0] = rng.normal(size=16)
    logits[1] = logits[0] + rng.choice([-3, 3], 16) * is_different
    return logits


@pytest.fixture(scope="module")
def implied_feedback():
    """The implied feedback on four steps, each with new items. Only the first step has feedback."""
    matching_groups = {"with_feedback": 0, "same_relation": 0, "other_relation": 1, "next_episode": 0}
    rng = np.random.default_rng(0)
    logits = np.stack([sample_slot_logits(rng, group) for group in matching_groups.values()])
    slots = SlotState(logits, strength=np.tile([1, 1, 0, 0, 0, 0], (4, 1)))
    inputs = build_sequence_inputs(np.array([[1], [0], [0], [0]]), content=ContentOutput({}, slots))
    params = {"heads": {"kernel": np.eye(16, dtype=np.float32)}}
    outputs = scan_faculty(create_faculty("relations", SPEC), params, inputs, episode_starts=(0, 3))
    return dict(zip(matching_groups, outputs.implied_feedback[:, 0], strict=True))


def test_feedback_transfers_to_new_items_with_same_relation(implied_feedback):
    assert implied_feedback["same_relation"] > 0
    assert implied_feedback["same_relation"] == pytest.approx(implied_feedback["with_feedback"], rel=1e-4)


def test_other_relation_implies_opposite_feedback(implied_feedback):
    assert implied_feedback["other_relation"] < 0


def test_feedback_does_not_transfer_to_next_episode(implied_feedback):
    assert implied_feedback["next_episode"] == 0


def test_task_without_feedback_is_rejected(tmp_path):
    config = gemjax.load_config("general", "agent.relations.enabled=true")
    with pytest.raises(gemjax.InputError, match=r"this needs .* feedback"):
        train_quietly(config, tmp_path)
