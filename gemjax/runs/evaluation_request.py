"""A validated request to run a stored agent, optionally on a modified task and under an intervention."""

import functools
import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import jax
import numpy as np

from gemjax.config.files import Override, parse_overrides
from gemjax.config.loading import load_config
from gemjax.evaluation.intervention import Intervention
from gemjax.runs.run import Run, load_run
from gemjax.runtime.errors import InputError, find_nearest_choice
from gemjax.settings.run import MAX_EPISODES, Config
from gemjax.tasks.adapters.factory import create_task
from gemjax.tasks.adapters.task import Task
from gemjax.training.initialisation import TracedSettings, broadcast_traced_settings
from gemjax.training.state import AgentState

MAX_NOISE = 1e6

OVERRIDABLE_PREFIXES = ("task.", "agent.deliberation.")
"""Settings that an evaluation can change, besides the agent's traced settings. They do not determine the params."""

TRAINING_ONLY_PATTERN = re.compile(r"agent\.(sgm\..*_weight|replay\..*|practice\..*)")
"""Matches the agent's settings that would have no effect on an evaluation."""


def resolve_run(run: Run | str | Path) -> Run:
    """Open a run unless it is already open.

    Args:
        run: A run, or the path of its directory.

    Returns:
        The run.

    Raises:
        InputError: If the path is not a readable run directory.
    """
    return run if isinstance(run, Run) else load_run(run)


def check_episode_count(episode_count: int) -> None:
    """Validate the `episodes` argument of a command or function.

    Args:
        episode_count: The requested number of episodes.

    Raises:
        InputError: If it is not from 1 to `MAX_EPISODES`.
    """
    if not 1 <= episode_count <= MAX_EPISODES:
        raise InputError(f"episodes: {episode_count} is out of range: it must be from 1 to {MAX_EPISODES:,}.")


@dataclass(frozen=True)
class EvaluationRequest:
    """The conditions under which a trained agent is evaluated, recorded or fitted. Create one with `from_run`.

    Attributes:
        run: The stored run.
        config: The run's config, with the overrides applied and without its curriculum.
        intervention: The lesions, and whether there is noise and whether actions are greedy.
        noise: The standard deviation of the noise in the content layer, or 0 for none.
        member: The index of the selected member, or None for all members.
    """

    run: Run
    config: Config
    intervention: Intervention
    noise: float
    member: int | None

    @classmethod
    def from_run(
        cls,
        run: Run | str | Path,
        overrides: Iterable[Override] = (),
        lesions: str | Iterable[str] = (),
        member: int | None = None,
        noise: float | None = None,
        greedy: bool = False,
    ) -> "EvaluationRequest":
        """Validate a user's arguments and create a request. Checks that need the task run when `task` is first read.

        Args:
            run: A run, or the path of its directory.
            overrides: Changes to `task.*`, `agent.deliberation.*` or the agent's traced settings.
            lesions: The parts of the agent to disable, each as `NAME` or `NAME@PHASE`.
            member: The index of one member, or None for all members.
            noise: The standard deviation of the noise in the content layer, or None for no noise.
            greedy: Whether to take the most probable action instead of sampling one.

        Returns:
            The request.

        Raises:
            InputError: If the run cannot be opened, or an override, `member` or `noise` is invalid.
        """
        run = resolve_run(run)
        changed_settings = parse_overrides(overrides)
        _check_overridable(changed_settings, run.config)
        # Fix the derived settings at their trained values, so that the agent does not change with the task: a longer
        # delay must not lengthen its timeline, for example.
        trained_config = run.config.with_values({"curriculum.start": {}, **run.config.derived_values})
        config = load_config(trained_config, changed_settings)
        run.check_member_index(member or 0)
        _check_noise(noise)
        intervention = Intervention(
            lesions=frozenset([lesions] if isinstance(lesions, str) else lesions),
            has_noise=noise is not None,
            is_greedy=greedy,
        )
        return cls(run=run, config=config, intervention=intervention, noise=noise or 0, member=member)

    @property
    def signature(self) -> str:
        """A string that is equal for requests that can share a compiled program."""
        return self.config.compilation_signature + self.intervention.signature

    @functools.cached_property
    def task(self) -> Task:
        """The task with the overrides applied.

        Raises:
            InputError: If the overrides change its observations or actions, or the intervention does not apply to it.
        """
        trained_task = self.run.initialiser.task
        trained_values = {key: value for key, value, _ in self.run.config.task.iterate_leaves("task.")}
        changed_keys = [
            key for key, value, _ in self.config.task.iterate_leaves("task.") if value != trained_values.get(key)
        ]
        task = create_task(self.config.task) if changed_keys else trained_task
        if task.spec != trained_task.spec:
            raise InputError(
                f"{', '.join(changed_keys)}: this changes the observations or actions that the agent was built for."
            )
        self.intervention.check_compatibility(self.config, task)
        return task

    @property
    def member_slice(self) -> slice:
        """The selected members, as a slice of the member axis."""
        return slice(None) if self.member is None else slice(self.member, self.member + 1)

    def select_members(self, agent_states: AgentState) -> tuple[TracedSettings, AgentState]:
        """Prepare the inputs of an evaluation program for the selected members.

        Args:
            agent_states: The states `[M, ...]` of all the run's members.

        Returns:
            The traced settings, including `noise`, and the agent states. Both have a leading axis over the selected
            members, even if there is only one.
        """
        noise = np.full(self.config.seeds, self.noise, np.float32)
        traced_settings = broadcast_traced_settings(self.config) | {"noise": noise}
        return jax.tree.map(operator.itemgetter(self.member_slice), (traced_settings, agent_states))


def _check_overridable(keys: Iterable[str], config: Config) -> None:
    """Raise InputError for the first of `keys` that an evaluation of a run with `config` cannot change."""
    traced_agent_keys = {key for key in config.get_traced_values() if key.startswith("agent.")}
    for key in keys:
        if TRAINING_ONLY_PATTERN.fullmatch(key):
            raise InputError(f"{key}: this acts only in training, so it cannot change an evaluation.")
        is_overridable = key.startswith(OVERRIDABLE_PREFIXES) or key in traced_agent_keys
        if not is_overridable or key.endswith("deliberation.enabled"):
            nearest_key = find_nearest_choice(key, traced_agent_keys or ["task.id"])
            raise InputError(
                f"{key}: only task.*, agent.deliberation.* and the agent's real numbers can change in an "
                f"evaluation; the nearest is {nearest_key}. To disable a part, use --lesion."
            )


def _check_noise(noise: float | None) -> None:
    """Raise InputError unless `noise` is None or a number from 0 to `MAX_NOISE`."""
    if noise is None:
        return
    if not isinstance(noise, int | float | np.number) or not 0 <= noise <= MAX_NOISE:
        raise InputError(f"noise: expected a number from 0 to {MAX_NOISE:,.0f}, not {noise!r}.")
