"""Invalid variants of match-to-sample, and the vision settings of its presets."""

import pytest
from helpers import train_quietly

import gemjax

INVALID_OVERRIDES = {
    "task.samples=4": "task.screen: 3 is too small for the stimuli. The nearest valid value is 5",
    "task={parts: 2, targets: 4}": "The nearest valid value is 7",
    "task.pixels=true": "task.colours: task.pixels needs a fixed number",
    "task={colours: 2, samples: 2}": "none for a foil",
    "task.tutor_trials=1": "task.feedback_steps",
    "task={pixels: true, colours: 3, shapes: 6, first_shape: 7}": "has only 12 shapes",
    "task.first_shape=6": "Set task.shapes too",
    "agent.vision.enabled=true": "the task shows no image",
}


@pytest.mark.parametrize("override", INVALID_OVERRIDES)
def test_invalid_variant_is_rejected_before_run_directory_is_created(override, tmp_path):
    with pytest.raises(gemjax.InputError, match=INVALID_OVERRIDES[override]):
        train_quietly(gemjax.load_config("dms", override), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_pixel_preset_keeps_vision_for_other_agent_kind():
    assert gemjax.load_config("dms_pixels", "agent.kind=gru").agent.vision.enabled
