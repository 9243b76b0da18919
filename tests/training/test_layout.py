"""The mesh shape that `devices=auto` selects."""

import pytest
from backends import patch_backend

import gemjax
from gemjax.training.layout import choose_mesh_shape


@pytest.mark.parametrize(
    ("seed_count", "device_count", "expected_shape"),
    [
        pytest.param(1, 2, (1, 2), id="splits environments"),
        pytest.param(10, 4, (2, 2), id="splits both"),
        pytest.param(4, 4, (4, 1), id="prefers members"),
        pytest.param(1, 7, (1, 4), id="leaves devices unused"),
    ],
)
def test_auto_selects_most_cpu_devices_that_divide_work(seed_count, device_count, expected_shape):
    config = gemjax.load_config("dms", f"seeds={seed_count}")
    with patch_backend("cpu"):
        assert choose_mesh_shape(config, device_count) == expected_shape


@pytest.mark.parametrize(
    ("seed_count", "env_count", "expected_shape"),
    [
        pytest.param(1, 128, (1, 1), id="one small member"),
        pytest.param(6, 128, (6, 1), id="fewer members than devices"),
        pytest.param(1, 8192, (1, 4), id="one large member"),
        pytest.param(16, 128, (8, 1), id="more members than devices"),
    ],
)
def test_auto_splits_only_large_members_over_accelerators(seed_count, env_count, expected_shape):
    config = gemjax.load_config("dms", f"seeds={seed_count}", f"train.num_envs={env_count}")
    with patch_backend("gpu"):
        assert choose_mesh_shape(config, available_device_count=8) == expected_shape
