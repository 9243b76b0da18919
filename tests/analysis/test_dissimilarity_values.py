"""Dissimilarity matrices of a recording, with a synthetic layer whose code is known."""

import numpy as np
import pytest
import rsatoolbox
from items_run import record_items_run

import gemjax
from gemjax import study

pytestmark = pytest.mark.long


@pytest.fixture(scope="module")
def recording():
    """A recording with a layer `code`, which equals the set size during the delay and is 0 in other phases."""
    data = record_items_run()
    is_delay = data.phase == data.attrs["phases"].split().index("delay")
    return data.assign(code=data.set_size * is_delay)


def test_saved_matrix_loads_in_rsatoolbox_with_squared_distances(recording, tmp_path):
    path = str(tmp_path / "code.hdf5")
    study.dissimilarities(recording, "code", "set_size", phase="delay").save(path)
    rdms = rsatoolbox.rdm.load_rdm(path)
    set_sizes = np.array(rdms.pattern_descriptors["set_size"])
    np.testing.assert_allclose(rdms.get_matrices()[0], np.subtract.outer(set_sizes, set_sizes) ** 2)


def test_phase_without_code_has_zero_dissimilarities(recording):
    rdms = study.dissimilarities(recording, "code", "set_size", phase="sample")
    assert not rdms.dissimilarities.any()


def test_bins_set_condition_count_of_continuous_label(recording):
    rdms = study.dissimilarities(recording, "shares", "distractor_offset", bins=3, method="crossnobis")
    assert rdms.n_cond == 3


def test_continuous_label_without_bins_is_rejected(recording):
    with pytest.raises(gemjax.InputError, match="bins"):
        study.dissimilarities(recording, "shares", "distractor_offset")
