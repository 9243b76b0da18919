"""The host's record of one run in training: its progress, its schedule and its faults."""

import logging
import time
from typing import Literal

import jax
import numpy as np

from gemjax.runs.checkpoints import restore_from_arrays
from gemjax.runs.writer import RunStatus, RunWriter, build_metric_lines
from gemjax.runtime import hosts
from gemjax.runtime.types import JSONObject
from gemjax.settings.run import Config
from gemjax.storage.atomic_writes import LogLine
from gemjax.tasks.adapters.task import Task
from gemjax.training.retry import clear_faults
from gemjax.training.state import FAULT_QUANTITIES, AgentState, TrainState
from gemjax.training.trainer import Trainer

logger = logging.getLogger("gemjax")

SECONDS_PER_MINUTE = 60

type ScheduledEvent = Literal["log", "eval", "save"]
"""Something that a run does at a fixed interval of updates: write metrics, evaluate, or save a checkpoint."""


class ActiveRun:
    """One run in the training loop.

    The arrays that its methods take hold only this run's members, so M is `config.seeds`. A fault code is a value of
    `TrainState.fault`, which is 0 for a member that has not diverged.

    A retried member resumes from an earlier update than the checkpoint's. `completed_updates` then starts at that
    member's update count, and each other member waits until `completed_updates` reaches its own count.

    Attributes:
        config: The run's config.
        writer: The writer of the run directory. It is None in every process but the leader.
        update_intervals: The number of updates between occurrences of each event that is enabled.
        completed_updates: The update count of the members that are training.
        total_updates: The update count at which the run ends.
        restored_updates: The update count of the checkpoint from which the run resumed, or 0.
        saved_updates: `completed_updates` at the last save.
        last_save_time: `time.monotonic()` at the last save.
        faults: The `member`, `step` and `quantity` of each divergence, by member index.
        agent_states: The members' agent states at the last save, on the host.
        restored_state: The checkpoint's training state, until `pop_restored_state` is called.
        has_ended: Whether `end_run` has been called.
    """

    def __init__(self, config: Config, writer: RunWriter | None) -> None:
        """Create the record of a run at update 0.

        Args:
            config: The run's config.
            writer: The writer of the run directory, or None if this process is not the leader.
        """
        self.config = config
        self.writer = writer
        step_intervals: dict[ScheduledEvent, int | None] = {
            "log": config.train.log_every,
            "eval": config.eval.every,
            "save": config.train.checkpoint_every,
        }
        self.update_intervals = {
            event: config.train.count_updates(steps) for event, steps in step_intervals.items() if steps
        }
        self.completed_updates = 0
        self.total_updates = config.train.count_updates(config.train.steps)
        self.restored_updates = 0
        self.saved_updates = 0
        self.last_save_time = time.monotonic()
        self.faults: dict[int, JSONObject] = {}
        self.agent_states: AgentState | None = None
        self.restored_state: TrainState | None = None
        self.has_ended = False

    @property
    def step(self) -> int:
        """The environment steps of each member that is training."""
        return self.completed_updates * self.config.train.steps_per_update

    def count_updates_until_due(self, update_counts: np.ndarray) -> int:
        """Count the updates that can run before the host must act.

        Args:
            update_counts: Each member's update count `[M]`.

        Returns:
            The number of updates until an event is due, a waiting member rejoins, or the run ends.
        """
        waiting_counts = update_counts[update_counts > self.completed_updates].tolist()
        event_counts = [
            (self.completed_updates // interval + 1) * interval for interval in self.update_intervals.values()
        ]
        return min([self.total_updates, *waiting_counts, *event_counts]) - self.completed_updates

    def get_training_mask(self, fault_codes: np.ndarray, update_counts: np.ndarray) -> np.ndarray:
        """Select the members that train in the next chunk.

        Args:
            fault_codes: Each member's fault code `[M]`.
            update_counts: Each member's update count `[M]`.

        Returns:
            A mask `[M]` of the members that have no fault and are not waiting for a retried member.
        """
        return (fault_codes == 0) & (update_counts == self.completed_updates)

    def add_updates(self, update_count: int, fault_codes: np.ndarray, update_counts: np.ndarray) -> None:
        """Advance `completed_updates` after a chunk.

        If the retried members have diverged again, it advances to the update count of the next waiting member.

        Args:
            update_count: The number of updates in the chunk.
            fault_codes: Each member's fault code `[M]` after the chunk.
            update_counts: Each member's update count `[M]` after the chunk.
        """
        self.completed_updates += update_count
        if self.completed_updates < self.restored_updates:
            self.completed_updates = self._find_earliest_update(fault_codes, update_counts)

    def _find_earliest_update(self, fault_codes: np.ndarray, update_counts: np.ndarray) -> int:
        """Return the lowest update count of a member without a fault, or `restored_updates` if that is lower."""
        return int(update_counts[fault_codes == 0].min(initial=self.restored_updates))

    def is_checkpoint_overdue(self) -> bool:
        """Return whether `train.checkpoint_minutes` have passed since the last save."""
        return time.monotonic() - self.last_save_time >= SECONDS_PER_MINUTE * self.config.train.checkpoint_minutes

    def is_due(self, event: ScheduledEvent) -> bool:
        """Check whether an event is scheduled at `completed_updates`.

        Args:
            event: The event to check.

        Returns:
            True if the event is enabled, and its interval has elapsed or the run is at its last update.
        """
        if event not in self.update_intervals:
            return False
        is_last_update = self.completed_updates == self.total_updates
        return is_last_update or self.completed_updates % self.update_intervals[event] == 0

    def start_or_resume(self, trainer: Trainer) -> None:
        """Read the latest checkpoint, if there is one, and record the start in the run directory.

        Every process must call this, because the leader sends its update counts to the others.

        Args:
            trainer: The trainer that will run the updates.
        """
        if self.writer:
            self._restore_checkpoint(trainer, self.writer)
        self.completed_updates, self.restored_updates = hosts.all_reduce_max(
            self.completed_updates, self.restored_updates
        )
        self.saved_updates = self.completed_updates

    def _restore_checkpoint(self, trainer: Trainer, writer: RunWriter) -> None:
        """Read the latest checkpoint and retry its diverged members, except in a sweep, where a fault is a result."""
        checkpoint = writer.load_latest_checkpoint()
        if checkpoint is None:
            writer.record_start(trainer, member_steps=[0] * self.config.seeds, retried_faults=[])
            return
        state = restore_from_arrays(
            trainer.initialiser.state_template, checkpoint.upgrade_format(trainer.initialiser).arrays
        )
        update_counts = np.asarray(state.agent_state.update_count)
        retried_faults = [] if writer.is_in_sweep else self._list_faults(np.asarray(state.fault), update_counts)
        for fault in retried_faults:
            logger.warning("%s: %s; it is retried", writer.directory.path, describe_fault(fault))
        if retried_faults:
            state = clear_faults(state, trainer.task)

        steps_per_update = self.config.train.steps_per_update
        self.restored_state = state
        self.restored_updates = checkpoint.step // steps_per_update
        self.completed_updates = self._find_earliest_update(np.asarray(state.fault), update_counts)
        member_steps = [update_count * steps_per_update for update_count in update_counts.tolist()]
        writer.record_start(trainer, member_steps, retried_faults)

    def _list_faults(self, fault_codes: np.ndarray, update_counts: np.ndarray) -> list[JSONObject]:
        """Return a record for each member that has a fault, as `run.json` stores it."""
        return [
            {
                "member": member,
                "step": int(update_counts[member]) * self.config.train.steps_per_update,
                "quantity": FAULT_QUANTITIES[fault_codes[member] - 1],
            }
            for member in np.flatnonzero(fault_codes).tolist()
        ]

    def pop_restored_state(self) -> TrainState | None:
        """Return `restored_state` and clear it, so that its memory can be freed. Only the leader has one."""
        restored_state = self.restored_state
        self.restored_state = None
        return restored_state

    def check_completion(self, fault_codes: np.ndarray, update_counts: np.ndarray) -> bool:
        """Record any new faults, and decide whether the run is complete.

        Args:
            fault_codes: Each member's fault code `[M]`.
            update_counts: Each member's update count `[M]`.

        Returns:
            True at the last update, if every member has diverged, or if every member has reached `eval.target`, which
            only the leader knows. Always False while a retried member is behind the checkpoint.
        """
        have_all_diverged = bool(fault_codes.all())
        for fault in self._list_faults(fault_codes, update_counts):
            if fault["member"] not in self.faults and self.writer and not have_all_diverged:
                logger.warning("%s: %s; the other members continue", self.writer.directory.path, describe_fault(fault))
            self.faults[fault["member"]] = fault
        if self.completed_updates < self.restored_updates:
            return False
        if self.completed_updates >= self.total_updates or have_all_diverged:
            return True
        return self.writer is not None and self.writer.has_reached_target()

    def log_metrics(
        self, task: Task, metric_totals: dict[str, np.ndarray], update_counts: np.ndarray, mask: np.ndarray
    ) -> list[LogLine]:
        """Append the metrics of the current logging interval to `metrics.jsonl`.

        Args:
            task: The task, which names its trial counters.
            metric_totals: The sum `[M]` of each metric over the interval.
            update_counts: Each member's update count `[M]`.
            mask: The members to log `[M]`.

        Returns:
            One line for each member in `mask`.
        """
        lines = build_metric_lines(self.config, metric_totals, update_counts, mask, task)
        if self.writer:
            self.writer.write_lines(lines)
        return lines

    def log_evaluation(self, member_scores: list[LogLine], mask: np.ndarray) -> None:
        """Append the scores at the current step to `evaluations.jsonl`.

        Args:
            member_scores: The scores of every member, from `compute_member_scores`.
            mask: The members to log `[M]`.
        """
        if not self.writer:
            return
        # The writer fills in `seconds`. The placeholder fixes its position among the keys.
        lines = [
            {"step": self.step, "seconds": None, "member": member, **scores}
            for member, scores in enumerate(member_scores)
            if mask[member]
        ]
        self.writer.write_lines(lines, is_evaluation=True)

    def save_checkpoint(self, state: TrainState, is_temporary: bool = False) -> None:
        """Update `agent_states`, and write a checkpoint if the run has advanced since the last one.

        Args:
            state: The training state of this run's members.
            is_temporary: Whether the checkpoint is only for resuming, so that the next checkpoint replaces it.
        """
        self.agent_states = jax.tree.map(np.array, state.agent_state)
        if self.writer and self.completed_updates > self.saved_updates:
            self.writer.save_checkpoint(self.step, state, is_temporary)
        self.saved_updates = self.completed_updates
        self.last_save_time = time.monotonic()

    def end_run(self, status: RunStatus) -> None:
        """Record the run's final status. Calls after the first have no effect.

        Args:
            status: How the run ended. `finished` is recorded as `failed` if a member has diverged.
        """
        if self.writer and not self.has_ended:
            if status == "finished" and self.faults:
                status = "failed"
            self.writer.record_end(status, faults=list(self.faults.values()))
        self.has_ended = True


def describe_fault(fault: JSONObject) -> str:
    """Describe a member's divergence for a warning or an error message.

    Args:
        fault: A value of `ActiveRun.faults`.

    Returns:
        A sentence without a final full stop.
    """
    return (
        f"member {fault['member']} stopped at step {fault['step']:,}, its last valid state: "
        f"the next update had a NaN or infinity in the {fault['quantity']}"
    )
