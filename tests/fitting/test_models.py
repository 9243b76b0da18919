"""The reference models that an agent is compared with."""

import numpy as np

from gemjax.fitting.data import TrialData
from gemjax.fitting.models import build_reference_models


def test_variable_precision_probabilities_sum_to_one():
    rng = np.random.default_rng(0)
    data = TrialData.from_columns({"error": rng.vonmises(0, 6, 100)})
    model = build_reference_models(data)["variable_precision"]
    probabilities = model.compute_probabilities(rng.normal(size=(9, 3)), chance=0)
    np.testing.assert_allclose(probabilities.sum(-1), 1)
