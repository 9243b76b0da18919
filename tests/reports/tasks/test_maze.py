"""The analysis of first choices in the choice maze."""

import numpy as np
import pytest
from synthetic_recordings import EPISODE_COUNT, STEP_COUNT, build_recording

from gemjax import study


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def offer_mask(rng):
    """Whether each of five kinds of arm is available in each episode."""
    return rng.random((EPISODE_COUNT, 5)) < 0.6


def compute_choice_rates(offer_mask, chosen_kinds):
    is_choice = np.tile(np.arange(STEP_COUNT) == 5, (EPISODE_COUNT, 1))
    kinds = np.tile(chosen_kinds[:, None], STEP_COUNT)
    data = build_recording(trial_end=is_choice, tries=is_choice, wanted=is_choice, kind=kinds)
    return study.choices(data.assign(offer=(("episode", "offer_unit"), offer_mask)))["mean"]


def test_choices_recover_a_fixed_preference(offer_mask):
    rates = compute_choice_rates(offer_mask, chosen_kinds=offer_mask.argmax(1))
    assert rates["good"] == 1
    assert rates["risky"] < 0.1


def test_random_choices_show_no_preference(offer_mask, rng):
    random_kinds = (offer_mask * rng.random(offer_mask.shape)).argmax(1)
    assert np.ptp(compute_choice_rates(offer_mask, random_kinds)) < 0.12
