"""One worker of a sweep: it claims free jobs, trains them in batches, and scores them."""

import contextlib
import functools
import math
import tempfile
import time
from pathlib import Path
from typing import cast

from gemjax.evaluation.episodes import Evaluator
from gemjax.runs.active_run import ActiveRun
from gemjax.runs.batch import RunBatch
from gemjax.runs.console import is_stderr_terminal, print_progress
from gemjax.runs.directory import RunDirectory
from gemjax.runs.evaluation import compute_member_scores, count_invalid_episodes, warn_about_invalid_episodes
from gemjax.runs.loop import TrainingLoop
from gemjax.runs.run import Run
from gemjax.runs.writer import RunWriter
from gemjax.runtime.errors import SignalInterruptError
from gemjax.settings.run import Config
from gemjax.storage.atomic_writes import LogLine
from gemjax.storage.leases import LeaseLostError
from gemjax.sweeps import search
from gemjax.sweeps.directory import SweepDirectory, SweepJob
from gemjax.sweeps.groups import CompilationGroup, GroupRegistry
from gemjax.sweeps.plan import SweepPlan
from gemjax.sweeps.results import Sweep, rank_results, read_job_result, read_latest_results
from gemjax.sweeps.space import SweepPoint
from gemjax.training.state import AgentState, RandomStream
from gemjax.training.trainer import Trainer

MAX_CACHED_PROGRAMS = 4  # an evicted program that is needed again is reloaded from the compilation cache
POLL_INTERVAL_SECONDS = 0.5


class SweepWorker:
    """Runs a sweep beside any other workers.

    Every worker goes through the same rounds and rungs. At each rung it runs the jobs that it can claim, and waits
    for those that others hold.
    """

    def __init__(
        self, plan: SweepPlan, directory: SweepDirectory, registry: GroupRegistry, is_progress_shown: bool
    ) -> None:
        """Create a worker for a sweep that it has joined.

        Args:
            plan: The sweep's plan.
            directory: The sweep's directory.
            registry: The compilation groups, with the first round's points added.
            is_progress_shown: Whether to print progress to stderr.
        """
        self.plan = plan
        self.directory = directory
        self.registry = registry
        self.is_progress_shown = is_progress_shown
        self.points: list[SweepPoint] = []
        self._get_cached_program = functools.lru_cache(MAX_CACHED_PROGRAMS)(self._create_program)
        self._last_loop: TrainingLoop | None = None

    def run_sweep(self) -> Sweep:
        """Complete every round, and then retrain the winner on fresh seeds.

        Returns:
            The finished sweep.
        """
        rung_count = self.plan.settings.halving.rungs
        for round_indices in self.plan.rounds:
            total = round_indices.stop
            self.points = self.directory.get_or_propose_points(total, functools.partial(self._propose_points, total))
            point_indices = list(round_indices)
            for rung in range(rung_count):
                jobs = [SweepJob(index, rung) for index in sorted(point_indices)]
                self._complete_jobs(jobs)
                point_indices = self._select_promoted_points(jobs)
        winner = Sweep.from_directory(self.plan, self.directory, self.points).winner
        if winner:
            self._complete_jobs([SweepJob(winner.point, rung_count - 1, is_confirmation=True)])
        return Sweep.from_directory(self.plan, self.directory, self.points)

    def _propose_points(self, total: int, earlier_points: list[SweepPoint]) -> list[SweepPoint]:
        """Return the points that bring the sweep to `total`."""
        scores: list[search.RungScore] = []
        if self.plan.settings.method == "tpe":
            results = read_latest_results(self.plan, self.directory, earlier_points)
            scores = [(result.rung, result.score["mean"]) if result.score else None for result in results]
        count = total - len(earlier_points)
        return search.propose_points(self.plan, count, earlier_points, scores, self.registry.is_valid_point)

    def _select_promoted_points(self, jobs: list[SweepJob]) -> list[int]:
        """Return the indices of the points that go on to the next rung: the best of each task that did not fail."""
        results = [read_job_result(self.plan, self.directory, self.points, job) for job in jobs]
        point_indices = []
        for ranking in rank_results(self.plan, results):
            promoted_count = math.ceil(len(ranking) / self.plan.settings.halving.factor)
            point_indices += [result.point for result in ranking[:promoted_count] if result.score]
        return point_indices

    def _build_job_config(self, job: SweepJob) -> Config:
        config = self.plan.build_point_config(self.points[job.point_index])
        config = self.directory.restore_derived_values(SweepJob(job.point_index, 0), config)
        seed = config.seed + config.seeds if job.is_confirmation else config.seed
        return config.with_values({"seed": seed, "train.steps": self.plan.compute_rung_steps(config, job.rung)})

    def _complete_jobs(self, jobs: list[SweepJob]) -> None:
        """Block until every job is done, by this worker or by another."""
        if all(map(self.directory.is_done, jobs)):
            return
        queues: dict[CompilationGroup, list[SweepJob]] = {}
        for job in jobs:
            group = self.registry.get_or_create_group(self._build_job_config(job))
            queues.setdefault(group, []).append(job)
        batch_sizes = {group: group.compute_batch_size(self.plan, len(queue)) for group, queue in queues.items()}

        has_reported_wait = False
        while remaining_count := sum(not self.directory.is_done(job) for job in jobs):
            try:
                has_claimed = any(
                    self._claim_and_run_batch(group, batch_sizes[group], queue, remaining_count)
                    for group, queue in queues.items()
                )
            except LeaseLostError:
                self._print_progress("another worker acquired a lease of this batch; continuing with the other jobs")
                has_claimed = True
            if self._last_loop and self._last_loop.pending_signal:
                raise SignalInterruptError(self._last_loop.pending_signal)
            if has_claimed:
                continue
            if not has_reported_wait:
                self._print_progress(f"waiting for other workers, who hold the {remaining_count} left")
                has_reported_wait = True
            time.sleep(POLL_INTERVAL_SECONDS)

    def _claim_and_run_batch(
        self, group: CompilationGroup, batch_size: int, queue: list[SweepJob], remaining_count: int
    ) -> bool:
        """Return whether any job of `queue` was free, after training and scoring up to `batch_size` of them."""
        queue[:] = [job for job in queue if not self.directory.is_done(job)]
        with contextlib.ExitStack() as resources:
            jobs: list[SweepJob] = []
            for job in queue:
                if len(jobs) < batch_size and self.directory.claim_job(job, resources):
                    jobs.append(job)
            if not jobs:
                return False
            self._print_progress(self._describe_stage(jobs[0], remaining_count))
            self._last_loop, evaluator = self._get_cached_program(group, batch_size)
            runs = [self._open_run(job, resources) for job in jobs]
            self._last_loop.train_runs(runs)
            self._score_runs(RunBatch(self._last_loop.trainer, runs), evaluator, jobs, runs)
        return True

    def _describe_stage(self, job: SweepJob, remaining_count: int) -> str:
        if job.is_confirmation:
            return "the winner, on fresh seeds"
        text = f"{remaining_count} left"
        rung_count = self.plan.settings.halving.rungs
        if rung_count > 1:
            text = f"rung {job.rung + 1} of {rung_count}: {text}"
        unproposed_count = self.plan.point_count - len(self.points)
        if unproposed_count:
            text += f", then {unproposed_count} to propose"
        return text

    def _open_run(self, job: SweepJob, resources: contextlib.ExitStack) -> ActiveRun:
        """Return the job's run, open for writing until `resources` closes."""
        directory = RunDirectory(self.directory.get_run_path(job))
        config = self._build_job_config(job)
        if (directory.path / "config.yaml").exists() and directory.read_config().train.steps > config.train.steps:
            # The run is past this rung, whose score was lost. Training is deterministic, so repeat it elsewhere.
            directory = RunDirectory(Path(resources.enter_context(tempfile.TemporaryDirectory(prefix="gemjax-"))))
            config = config.with_values({"log.wandb": "off", "log.tensorboard": False})
        write_access = resources.enter_context(directory.acquire_write_access(config, is_leased=True))
        writer = RunWriter(directory, write_access, config, is_in_sweep=True)
        return ActiveRun(writer.config, writer)

    def _score_runs(self, batch: RunBatch, evaluator: Evaluator, jobs: list[SweepJob], runs: list[ActiveRun]) -> None:
        """Evaluate the trained `runs` in one program, and write the score of each of `jobs`."""
        agent_states = batch.join_arrays({run: cast(AgentState, run.agent_states) for run in runs})
        batch_episodes = evaluator(batch.join_traced_settings(), agent_states, batch.get_member_mask(runs))
        for job, (run, episodes) in zip(jobs, batch.split_arrays(runs, batch_episodes), strict=True):
            warn_about_invalid_episodes(self.directory.get_run_path(job), count_invalid_episodes(episodes))
            self.directory.write_score(job, self._build_score_lines(run, compute_member_scores(episodes)))

    def _create_program(self, group: CompilationGroup, batch_size: int) -> tuple[TrainingLoop, Evaluator]:
        trainer = group.single_run_trainer
        config = trainer.config
        if batch_size > 1:
            trainer = Trainer(config, batch_size, trainer.task)
        loop = TrainingLoop(trainer, self.is_progress_shown and is_stderr_terminal())
        return loop, Evaluator(config, trainer.task, config.eval.episodes, RandomStream.EVALUATION)

    def _build_score_lines(self, run: ActiveRun, member_scores: list[LogLine]) -> list[LogLine]:
        """Return the line of each member for a score file. See `PointResult.members`."""
        assert run.agent_states is not None and run.writer
        config = run.config
        lines = []
        for member, score in enumerate(member_scores):
            steps = int(run.agent_states.update_count[member]) * config.train.steps_per_update
            fault = run.faults.get(member, {}).get("quantity")
            lines.append({"seed": config.seed + member, "steps": steps, **score, "fault": fault})
        metric = self.plan.settings.metric
        if metric.target is not None:
            stored_run = Run.from_config(run.writer.directory.path, config, {})
            steps_to_target = stored_run.steps_to(metric.name, metric.target, rising=metric.goal == "maximize")
            for line, member_steps in zip(lines, steps_to_target, strict=True):
                line["steps_to_target"] = member_steps
        return lines

    def _print_progress(self, message: str) -> None:
        if self.is_progress_shown:
            print_progress(f"{self.directory.path}: {message}")
