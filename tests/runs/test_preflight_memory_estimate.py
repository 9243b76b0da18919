"""The estimate of a large run's memory."""

import pytest

import gemjax
from gemjax.runs import preflight
from gemjax.training.trainer import Trainer


@pytest.mark.cpu
def test_1000_seeds_of_dms_need_about_6_gb_on_devices():
    trainer = Trainer(gemjax.load_config("dms", "seeds=1000"))
    assert 5e9 < preflight.estimate_min_memory_bytes(trainer) < 6.1e9
