"""Trajectories of a trained agent in new foraging episodes: its positions, rewards and activity."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemjax.agents.gem.faculties.space.graph import PlaceGraph
from gemjax.analysis.probing import build_probe
from gemjax.config.files import Override
from gemjax.runs.evaluation_request import EvaluationRequest
from gemjax.runs.run import Run
from gemjax.runtime.errors import InputError
from gemjax.tasks.foraging.arena import Arena
from gemjax.tasks.foraging.env import Foraging


@dataclass(frozen=True)
class Trajectories:
    """Foraging episodes, as `track` returns them. `B` is the number of episodes, and lengths are in metres.

    Attributes:
        arena: The task's arena.
        site_radius: The radius of a food site.
        position: `[B, T, 2]`, the position before each action.
        reward: `[B, T]`, the reward for each action.
        sites: `[B, sites, 2]`, the centres of the food sites.
        odometry: `[B, T, 2]`, the true start position plus the cumulative sum of the sensed motion.
        activity: `[B, T, units]` for each layer, by name.
        estimate: `[B, T, 2]`, GEM's estimate of its position, or None if it has no cognitive map.
        graph: The graph of places at the end of each episode, with a leading axis `B` and with its nodes in the
            arena's coordinates. None if the agent builds no graph.
    """

    arena: Arena
    site_radius: float
    position: np.ndarray
    reward: np.ndarray
    sites: np.ndarray
    odometry: np.ndarray
    activity: dict[str, np.ndarray]
    estimate: np.ndarray | None
    graph: PlaceGraph | None

    def samples(self, layer: str) -> tuple[np.ndarray, np.ndarray]:
        """Concatenate the episodes into the samples that the tuning analyses take.

        Args:
            layer: The name of a layer in `activity`.

        Returns:
            The positions `[B * T, 2]` and the layer's activity `[B * T, units]`.
        """
        return self.position.reshape(-1, 2), self.activity[layer].reshape(self.reward.size, -1)


def track(
    run: Run | str | Path,
    *overrides: Override,
    episodes: int = 100,
    lesions: str | Iterable[str] = (),
    member: int = 0,
    checkpoint: str | int = "latest",
) -> Trajectories:
    """Run one member of a foraging run in new episodes.

    Args:
        run: A run, or the path of its directory.
        *overrides: Changes to the config, as for `gemjax.evaluate`.
        episodes: The number of episodes.
        lesions: The names of the parts of the agent to disable.
        member: The index of the member.
        checkpoint: `latest`, `best`, or the step of a checkpoint.

    Returns:
        The positions, rewards and activity of each episode.

    Raises:
        InputError: The run's task is not a foraging task, or an argument is invalid.
    """
    request = EvaluationRequest.from_run(run, overrides, lesions, member)
    env = request.task.env
    params = request.task.params
    if not isinstance(env, Foraging):
        raise InputError(f"{request.run.path} is a run of {request.config.task.id}, which has no arena.")
    run_probe = build_probe(request, episodes, params.steps, checkpoint, senses=["motion"])
    memory, activity, events = run_probe(0)
    start = events["position"][:, :1]

    # The agent measures distance in strides of `params.speed` metres.
    estimate = None
    graph = None
    space_state = memory.get("space") if isinstance(memory, dict) else None
    if space_state is not None:
        origins = compute_frame_origins(env.arena, start, activity.pop("anchored"))
        estimate = origins + params.speed * activity.pop("estimate")
        if space_state.graph is not None:
            graph = space_state.graph.replace(nodes=origins[:, -1:] + params.speed * space_state.graph.nodes)
    return Trajectories(
        arena=env.arena,
        site_radius=env.site_radius,
        position=events["position"],
        reward=events["reward"],
        sites=events["sites"][:, 0],
        odometry=start + params.speed * events["motion"][..., :2].cumsum(1),
        activity=activity,
        estimate=estimate,
        graph=graph,
    )


def compute_frame_origins(arena: Arena, start: np.ndarray, is_anchored: np.ndarray) -> np.ndarray:
    """Return the origin `[..., 2]` of the agent's coordinate frame at each step, in the arena's coordinates.

    Args:
        arena: The task's arena.
        start: `[..., 2]`, the first position, which is the origin until the frame is anchored.
        is_anchored: `[...]`, true where the origin is the arena's first landmark.
    """
    return np.where(is_anchored[..., None], arena.landmarks[0], start)


def trips(reward: np.ndarray) -> dict[str, float]:
    """Compute the mean number of steps that the agent takes to reach the platform.

    The steps of an unfinished trip are counted, so that an agent that never arrives does not get a low mean. The step
    on which the agent is moved off the platform is not counted.

    Args:
        reward: `[episodes, steps]`. A positive reward marks an arrival.

    Returns:
        The steps per arrival for the `first` trip of an episode, and for the `later` trips.
    """
    is_arrival: np.ndarray = reward > 0
    previous_arrival_counts = np.cumsum(is_arrival, axis=1) - is_arrival
    is_relocation = np.diff(previous_arrival_counts, axis=1, prepend=0) > 0
    step_masks = {"first": previous_arrival_counts == 0, "later": (previous_arrival_counts > 0) & ~is_relocation}
    return {name: float(mask.sum() / max(is_arrival[mask].sum(), 1)) for name, mask in step_masks.items()}
