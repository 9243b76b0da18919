"""Pools of Gymnasium environments on the host.

A pool is one batch of environments. It is split over worker processes if that is faster, which changes no result.
"""

import contextlib
import itertools
import math
import operator
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from numpy.typing import ArrayLike

from gemjax.runtime.resources import count_usable_cores
from gemjax.runtime.types import PyTree
from gemjax.tasks.adapters.host_environments import ReplayWrapper, SeededVectorEnv
from gemjax.tasks.adapters.workers import ForkedWorker, LocalWorker, call_workers

MESSAGE_OVERHEAD_SECONDS = 6e-5  # the time that each worker adds to a step of its pool


class PoolPartition(NamedTuple):
    """The division of one pool between workers.

    Attributes:
        workers: The workers that hold the pool's environments.
        env_slices: The indices of each worker's environments in the pool.
    """

    workers: list[LocalWorker]
    env_slices: list[slice]


class PoolServer:
    """The handler of one worker, which holds that worker's part of each pool.

    Attributes:
        env_factory: Creates one environment.
        vector_envs: The worker's environments, by pool id.
    """

    def __init__(self, env_factory: Callable[[], ReplayWrapper]) -> None:
        """Create a server with no pools.

        Args:
            env_factory: Creates one environment.
        """
        self.env_factory = env_factory
        self.vector_envs: dict[int, SeededVectorEnv] = {}

    def __call__(self, pool_id: int, method_name: str, *args: Any) -> PyTree:
        """Handle one message.

        Args:
            pool_id: The pool that the message is for.
            method_name: "open", "close", or the name of a method of `SeededVectorEnv`.
            *args: The method's arguments. "open" takes the indices of the environments to create.

        Returns:
            The method's result, or None for "open" and "close".
        """
        if method_name == "open":
            (env_indices,) = args
            self.vector_envs[pool_id] = SeededVectorEnv(self.env_factory, len(env_indices))
            return None
        if method_name == "close":
            if pool_id in self.vector_envs:
                self.vector_envs.pop(pool_id).envs.close()
            return None
        return getattr(self.vector_envs[pool_id], method_name)(*args)


class PoolManager:
    """The open pools of one task. They share at most one forked worker per core, until the last pool closes.

    Attributes:
        env_factory: Creates one environment.
        step_seconds: The duration of one environment's step, or 0 if no worker may be forked.
        pool_id_counter: The source of pool ids.
        forked_workers: The running workers, by core index.
        partitions: The partition of each open pool, by pool id.
    """

    def __init__(self, env_factory: Callable[[], ReplayWrapper], step_seconds: float) -> None:
        """Create a manager with no pools.

        Args:
            env_factory: Creates one environment.
            step_seconds: The duration of one environment's step. With 0, or on a system other than Linux, all
                environments stay in this process.
        """
        self.env_factory = env_factory
        self.step_seconds = step_seconds if sys.platform == "linux" else 0.0
        self.pool_id_counter = itertools.count()
        self.forked_workers: dict[int, ForkedWorker] = {}
        self.partitions: dict[int, PoolPartition] = {}

    def open_pool(self, env_count: int, pool_index: int = 0, pool_count: int = 1) -> int:
        """Create a pool of environments.

        Args:
            env_count: The number of environments, B.
            pool_index: The index of this pool among those that run in parallel, which selects its cores.
            pool_count: The number of pools that run in parallel, and so divide the cores.

        Returns:
            The id of the new pool.
        """
        workers = self._assign_workers(env_count, pool_index, pool_count)
        bounds = [env_count * index // len(workers) for index in range(len(workers) + 1)]
        env_slices = [slice(start, stop) for start, stop in itertools.pairwise(bounds)]
        pool_id = next(self.pool_id_counter)
        self.partitions[pool_id] = PoolPartition(workers, env_slices)
        self.call_method(pool_id, "open", np.arange(env_count))
        return pool_id

    def _assign_workers(self, env_count: int, pool_index: int, pool_count: int) -> list[LocalWorker]:
        """Return the workers for a new pool, after forking those that are not yet running."""
        core_count = count_usable_cores()
        # With n workers, a step takes `env_count * step_seconds / n + MESSAGE_OVERHEAD_SECONDS * n`.
        fastest_worker_count = round(math.sqrt(env_count * self.step_seconds / MESSAGE_OVERHEAD_SECONDS))
        max_worker_count = min(fastest_worker_count, env_count)
        if min(core_count, max_worker_count) <= 1:
            return [LocalWorker(PoolServer(self.env_factory))]

        first_core = pool_index * core_count // pool_count
        stop_core = max((pool_index + 1) * core_count // pool_count, first_core + 1)
        core_indices = range(first_core, stop_core)[:max_worker_count]
        for core_index in core_indices:
            if core_index not in self.forked_workers:
                self.forked_workers[core_index] = ForkedWorker(PoolServer(self.env_factory))
        return [self.forked_workers[core_index] for core_index in core_indices]

    def call_method(self, pool_id: int, method_name: str, *args: Any) -> PyTree:
        """Call a method of `SeededVectorEnv` on a whole pool.

        Args:
            pool_id: An open pool.
            method_name: The name of the method.
            *args: The method's arguments, with leaves `[B, ...]`. Each worker receives its own rows.

        Returns:
            The workers' results, concatenated into leaves `[B, ...]`.
        """
        workers, env_slices = self.partitions[pool_id]
        if len(workers) == 1:
            return call_workers(workers, [(pool_id, method_name, *args)])[0]
        messages = [
            (pool_id, method_name, *jax.tree.map(operator.itemgetter(env_slice), args)) for env_slice in env_slices
        ]
        results = call_workers(workers, messages)
        return jax.tree.map(lambda *parts: np.concatenate(parts), *results)

    def close_pools(self, pool_ids: ArrayLike) -> None:
        """Close pools, and kill the workers if no pool remains open.

        Closing the last pools does not wait for a busy worker, because that worker can only be hung.

        Args:
            pool_ids: The pools to close, in any shape. Repeated ids and those of closed pools are ignored.
        """
        closing_ids = self.partitions.keys() & np.unique(pool_ids).tolist()
        is_closing_all = closing_ids == self.partitions.keys()
        for pool_id in closing_ids:
            # A failure to close loses no data, and must not hide an earlier error.
            with contextlib.suppress(Exception):
                is_hung = is_closing_all and any(worker.lock.locked() for worker in self.partitions[pool_id].workers)
                if not is_hung:
                    self.call_method(pool_id, "close")
            self.partitions.pop(pool_id, None)
        while self.forked_workers and not self.partitions:
            _, worker = self.forked_workers.popitem()
            worker.kill_process()
