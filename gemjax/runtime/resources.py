"""The cores and memory that this process may use, within the limits of its container or Slurm job.

Both kinds of limit are Linux control groups (cgroups). Version 1 of cgroups has a directory tree for each controller,
and version 2 has a single tree whose controller name is empty.
"""

import math
import os
from collections.abc import Iterator
from pathlib import Path

CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
CGROUP_ROOT_DIRECTORY = Path("/sys/fs/cgroup")
CGROUP_V2_CONTROLLER = ""


def count_usable_cores() -> int:
    """Return the number of cores in this process's affinity mask, or its CPU quota, rounded up, if that is less."""
    core_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else (os.cpu_count() or 1)
    quotas = [
        *_read_cgroup_limits(CGROUP_V2_CONTROLLER, "cpu.max"),
        *_read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    quota_core_counts = [math.ceil(quota / period) for quota, period in quotas]
    return min([core_count, *quota_core_counts])


def get_usable_memory_bytes() -> float:
    """Return the installed memory, or this process's memory limit if that is less. It is infinite if unknown."""
    installed_bytes = math.inf
    if hasattr(os, "sysconf"):
        installed_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limits = [
        *_read_cgroup_limits(CGROUP_V2_CONTROLLER, "memory.max"),
        *_read_cgroup_limits("memory", "memory.limit_in_bytes"),
    ]
    return min([installed_bytes, *(limit_bytes for [limit_bytes] in limits)])


def _read_cgroup_limits(controller: str, *file_names: str) -> Iterator[list[int]]:
    """Yield the numbers in `file_names`, for each cgroup of this process, or ancestor of one, that sets a limit."""
    for directory in _iterate_cgroup_directories(controller):
        fields = []
        for name in file_names:
            if os.access(directory / name, os.R_OK):
                fields += (directory / name).read_text().split()
        if fields and all(field.isdecimal() for field in fields):  # `max` and -1 mean no limit
            yield [int(field) for field in fields]


def _iterate_cgroup_directories(controller: str) -> Iterator[Path]:
    """Yield the directory of this process's cgroup for `controller`, and those of its ancestors."""
    if not CGROUP_MEMBERSHIP_PATH.exists():
        return
    for line in CGROUP_MEMBERSHIP_PATH.read_text().splitlines():
        _, controllers, group_path = line.split(":", 2)
        if controller in controllers.split(","):
            for group in (Path(group_path), *Path(group_path).parents):
                yield CGROUP_ROOT_DIRECTORY / controller / group.relative_to("/")
