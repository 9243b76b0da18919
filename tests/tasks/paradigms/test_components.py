"""The source of a trial's random numbers."""

import jax
import numpy as np

from gemjax.tasks.paradigms import Draws


def test_shuffled_ranks_samples_and_breaks_ties_by_index():
    permutation = jax.jit(lambda samples: Draws(samples).shuffled(3))(np.float32([0.9, 0.1, 0.1]))
    assert permutation.tolist() == [2, 0, 1]


def test_between_consumes_next_sample_and_includes_both_bounds():
    @jax.jit
    def draw_integers(samples):
        draws = Draws(samples)
        draws.shuffled(3)
        return draws.between(2, 5), draws.between(2, 5)

    assert draw_integers(np.float32([0.9, 0.1, 0.1, 0.0, 0.999999])) == (2, 5)
