"""Several runs in one compiled program, each with its own contiguous range of the member axis."""

import bisect
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence

import jax
import numpy as np

from gemjax.runs import preflight
from gemjax.runs.active_run import ActiveRun
from gemjax.runtime import hosts
from gemjax.training.initialisation import TracedSettings, broadcast_traced_settings
from gemjax.training.state import AgentState, TrainState
from gemjax.training.trainer import Trainer


class RunBatch:
    """The assignment of runs to the member axis of a trainer's arrays.

    The member axis M consists of `trainer.run_count` ranges of `members_per_run` members each. If there are fewer runs
    than ranges, the runs are spaced evenly, which balances them over the devices. Each unused range is padded with a
    copy of the preceding run.

    Attributes:
        trainer: The trainer whose program the runs share.
        members_per_run: The number of members in each run.
        run_indices: The index of each run's range.
        padded_runs: The run whose arrays fill each range, including the padding.
    """

    def __init__(self, trainer: Trainer, runs: Sequence[ActiveRun]) -> None:
        """Assign a range to each run.

        Args:
            trainer: The trainer whose program the runs share.
            runs: From 1 to `trainer.run_count` runs, with the same static settings.
        """
        self.trainer = trainer
        self.members_per_run = trainer.config.seeds
        range_indices = [position * trainer.run_count // len(runs) for position in range(len(runs))]
        self.run_indices = dict(zip(runs, range_indices, strict=True))
        self.padded_runs = [runs[bisect.bisect(range_indices, index) - 1] for index in range(trainer.run_count)]

    def join_arrays[Tree](self, trees: Mapping[ActiveRun, Tree]) -> Tree:
        """Concatenate the arrays of all runs along the member axis.

        Args:
            trees: For each run, a pytree of host arrays `[members_per_run, ...]`.

        Returns:
            One pytree of arrays `[M, ...]`, including the padding. If there is only one range, nothing is copied.
        """
        padded_trees = [trees[run] for run in self.padded_runs]
        if len(padded_trees) == 1:
            return padded_trees[0]
        return jax.tree.map(lambda *leaves: np.concatenate(leaves), *padded_trees)

    def split_arrays[Tree](self, runs: Iterable[ActiveRun], tree: Tree) -> Iterator[tuple[ActiveRun, Tree]]:
        """Extract the members of some runs from arrays over the whole batch.

        Args:
            runs: The runs to extract.
            tree: A pytree of host arrays `[M, ...]`.

        Yields:
            Each run, with a pytree of its own arrays `[members_per_run, ...]`.
        """
        for run in runs:
            first_member = self.run_indices[run] * self.members_per_run
            member_slice = slice(first_member, first_member + self.members_per_run)
            yield run, jax.tree.map(operator.itemgetter(member_slice), tree)

    def get_member_mask(self, runs: Iterable[ActiveRun]) -> np.ndarray:
        """Select the members of some runs.

        Args:
            runs: The runs to select.

        Returns:
            A mask `[M]`, which is false for other runs and for padding.
        """
        range_mask = np.isin(np.arange(len(self.padded_runs)), [self.run_indices[run] for run in runs])
        return range_mask.repeat(self.members_per_run)

    def join_masks(self, masks: Mapping[ActiveRun, np.ndarray]) -> np.ndarray:
        """Combine the masks of some runs into a mask over the whole batch.

        Args:
            masks: A mask `[members_per_run]` for each of the runs.

        Returns:
            A mask `[M]`, which is false for other runs and for padding.
        """
        joined_mask = np.zeros((len(self.padded_runs), self.members_per_run), bool)
        for run, mask in masks.items():
            joined_mask[self.run_indices[run]] = mask
        return joined_mask.ravel()

    def join_traced_settings(self) -> TracedSettings:
        """Return the value `[M]` of each traced setting, from the config of each member's run."""
        return self.join_arrays({run: broadcast_traced_settings(run.config) for run in self.run_indices})

    def create_train_state(self) -> TrainState:
        """Return the state of all members on the devices: restored for a run that resumes, and new for the others."""
        trainer = self.trainer
        # Only the leader has read the checkpoints. Other processes need just the shapes, which the template has.
        restored_states = {
            run: run.pop_restored_state() or trainer.initialiser.state_template
            for run in self.run_indices
            if run.restored_updates
        }
        if len(restored_states) == len(self.run_indices):
            return trainer.distribute_members(self.join_arrays(restored_states))

        state = trainer.initialiser.create_members([run.config for run in self.padded_runs])
        warm_start_runs = [run for run in self.run_indices if run.config.train.init_from and not run.restored_updates]
        if warm_start_runs:
            state = state.replace(agent_state=self._load_warm_start_states(warm_start_runs, state))
        if not restored_states and not trainer.task.IS_HOSTED:
            return state
        new_states = self.split_arrays(self.run_indices, jax.device_get(state))
        host_state = self.join_arrays(dict(new_states) | restored_states)
        return trainer.distribute_members(host_state)

    def _load_warm_start_states(self, warm_start_runs: list[ActiveRun], state: TrainState) -> AgentState:
        """Return `state.agent_state`, with the params and normalisers of `train.init_from` for `warm_start_runs`."""
        agent_states = dict(self.split_arrays(self.run_indices, hosts.gather_arrays(state.agent_state)))
        if hosts.is_leader():
            for run in warm_start_runs:
                loaded_state = preflight.load_warm_start_state(self.trainer.initialiser, run.config)
                assert loaded_state is not None
                new_state = agent_states[run]
                agent_states[run] = loaded_state.replace(seed=new_state.seed, update_count=new_state.update_count)
        return hosts.scatter_arrays(self.join_arrays(agent_states), self.trainer.shardings.agent_state)
