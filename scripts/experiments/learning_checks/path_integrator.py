"""A briefly trained path integrator tracks random walks in a rectangular box, and the recorded path of a rat."""

import math

import jax
import numpy as np

from gemjax import spatial
from scripts.experiments.integrator import compute_rat_errors

RECTANGULAR_BOX_SIZE = (2.5, 3.5)

BOUNDS: dict[str, tuple[float, float]] = {
    "rectangular_box_error": (0.0, 0.2),
    "rat_error": (0.0, 0.1),
    "stationary_rat_error": (0.2, math.inf),
}
"""The lower and the upper bound of each measurement."""


def measure_path_integrator() -> dict[str, float]:
    """Train one integrator in a rectangular box, and one in the rat's square box.

    Returns:
        Mean distances in metres from the true position at the end of a path: for each integrator, and for a control
        that reports the rat's start position.
    """
    rat_errors = compute_rat_errors(spatial.train_integrator(spatial.PathIntegrator(), updates=1200))
    return {
        "rectangular_box_error": _measure_rectangular_box_error(),
        "rat_error": rat_errors["learned"],
        "stationary_rat_error": rat_errors["stationary"],
    }


def _measure_rectangular_box_error() -> float:
    integrator = spatial.train_integrator(spatial.PathIntegrator(size=RECTANGULAR_BOX_SIZE), updates=600)
    walks = np.asarray(spatial.random_walks(jax.random.key(1), 10, 500, RECTANGULAR_BOX_SIZE))
    activity = integrator(walks[0], np.diff(walks, axis=0))
    estimates = integrator.locate(activity[-1])
    return float(np.linalg.norm(estimates - walks[-1], axis=-1).mean())
