"""The limits on cores and memory that a container or a Slurm job sets."""

import os

import pytest
from helpers import load_quick_config, train_quietly

import gemjax
from gemjax.runtime import resources

CORE_COUNT = 64
CGROUP_V1_FILES = {
    "membership": "4:memory:/hidden\n2:cpu,cpuacct:/",
    "memory/memory.limit_in_bytes": "3000",
    "cpu/cpu.cfs_quota_us": "200",
    "cpu/cpu.cfs_period_us": "100",
}
CGROUP_V2_FILES = {
    "membership": "0::/job/step",
    "job/memory.max": "3000",
    "job/step/memory.max": "max",
    "job/cpu.max": "150 100",
}
UNLIMITED_FILES = {
    "membership": "0::/\n1:cpu:/",
    "cpu.max": "max 100",
    "cpu/cpu.cfs_quota_us": "-1",
    "cpu/cpu.cfs_period_us": "100",
}


def mock_cgroups(files, directory, monkeypatch):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{text}\n")
    monkeypatch.setattr(resources, "CGROUP_MEMBERSHIP_PATH", directory / "membership")
    monkeypatch.setattr(resources, "CGROUP_ROOT_DIRECTORY", directory)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(CORE_COUNT))


@pytest.fixture(params=[CGROUP_V1_FILES, CGROUP_V2_FILES], ids=["cgroup_v1", "cgroup_v2"])
def limited_cgroup(request, tmp_path, monkeypatch):
    mock_cgroups(request.param, tmp_path, monkeypatch)


def test_cpu_quota_limits_cores(limited_cgroup):
    assert resources.count_usable_cores() == 2


def test_memory_limit_is_read(limited_cgroup):
    assert resources.get_usable_memory_bytes() == 3000


def test_run_above_memory_limit_is_refused(limited_cgroup, tmp_path):
    with pytest.raises(gemjax.InputError, match="GB of"):
        train_quietly(load_quick_config(), tmp_path / "run")


def test_unlimited_cgroup_has_whole_machine(tmp_path, monkeypatch):
    mock_cgroups(UNLIMITED_FILES, tmp_path, monkeypatch)
    assert resources.count_usable_cores() == CORE_COUNT
    assert resources.get_usable_memory_bytes() > 1e9
