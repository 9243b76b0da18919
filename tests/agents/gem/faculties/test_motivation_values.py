"""The values of two cues, each of which has been followed once by its own outcome."""

import jax
import numpy as np
import pytest

from gemjax.motivation import Cues, Valuer

VALUER = Valuer(curiosity=0)
FIRST_DRIVE = np.array([[1.0, 0]])
SECOND_DRIVE = np.array([[0.0, 1]])

learn_outcomes = jax.jit(VALUER.learn)
compute_cue_values = jax.jit(VALUER.promise)


@pytest.fixture(scope="module")
def cues():
    cues = Cues.create_initial(batch_size=1, cue_count=2, outcome_count=2)
    effort = np.full(1, 5.0)
    cues = learn_outcomes(cues, np.array([[1.0, 0]]), np.array([[1.0, 0, 0]]), effort)
    return learn_outcomes(cues, np.array([[0.0, 1]]), np.array([[0.0, 1, 0]]), effort)


@pytest.mark.parametrize(
    ("drives", "expected"),
    [
        pytest.param(FIRST_DRIVE, [[2 / 3, 1 / 3]], id="first_drive"),
        pytest.param(SECOND_DRIVE, [[1 / 3, 2 / 3]], id="second_drive"),
    ],
)
def test_cue_values_follow_drives_without_relearning(cues, drives, expected):
    np.testing.assert_allclose(compute_cue_values(cues, None, drives), expected, rtol=1e-5)


def test_aversion_to_outcome_devalues_its_cue_without_relearning(cues):
    no_cue = np.zeros((1, 2))
    first_and_aversive_outcomes = np.array([[1.0, 0, 1]])
    devalued_cues = learn_outcomes(cues, no_cue, first_and_aversive_outcomes, np.zeros(1))
    values = compute_cue_values(devalued_cues, None, FIRST_DRIVE)
    np.testing.assert_allclose(values, [[2 / 3 - 0.5, 1 / 3]], rtol=1e-5)
