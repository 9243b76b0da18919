"""Tallies, against counts that are computed with numpy."""

import numpy as np
from general_faculties import build_sequence_inputs, create_faculty, scan_faculty

from gemjax.settings.task_spec import TaskSpec

SPEC = TaskSpec(observation_size=6, fovea_size=6, periphery_size=6, action_size=2, discrete=True)
STEP_COUNT = 30
SECOND_EPISODE_START = 4
MAX_COUNT = 6


def test_cue_reads_count_of_its_symbol_from_normalised_observations():
    symbols, cues = np.random.default_rng(0).integers(3, size=(2, STEP_COUNT))
    one_hot_observations = np.concatenate([np.eye(3)[symbols], np.eye(3)[cues]], axis=1)
    inputs = build_sequence_inputs((one_hot_observations - 1 / 3) / 0.47)
    cue_kernel = np.zeros((6, 6), np.float32)
    cue_kernel[3:, :3] = 9 * np.eye(3)  # each cue attends to the count of its own symbol
    faculty = create_faculty("tallies", SPEC, most=MAX_COUNT)

    outputs = scan_faculty(faculty, {"cue": {"kernel": cue_kernel}}, inputs, (0, SECOND_EPISODE_START))

    expected_counts = []
    for step, cue in enumerate(cues):
        start = SECOND_EPISODE_START if step >= SECOND_EPISODE_START else 0
        count = np.sum(symbols[start : step + 1] == cue)
        expected_counts.append(min(count, MAX_COUNT))
    np.testing.assert_allclose(outputs, 3 * np.eye(MAX_COUNT + 1)[expected_counts], atol=1e-5)
