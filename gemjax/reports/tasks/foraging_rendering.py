"""Figures of a foraging arena, and of an episode in it."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Circle

from gemjax.agents.gem.faculties.space.graph import PlaceGraph
from gemjax.analysis.trajectories import Trajectories
from gemjax.runtime.colours import BLUE, GREEN, GREY, ORANGE
from gemjax.tasks.foraging.arena import Arena


def draw_walls(axes: Axes, arena: Arena) -> None:
    """Draw the walls and landmarks of an arena, on axes in metres.

    Args:
        axes: The panel.
        arena: The arena.
    """
    axes.add_collection(LineCollection(list(arena.walls), colors="black", linewidths=2))
    axes.plot(*arena.landmarks.T, "^", color="black", label="landmark")
    axes.set(aspect="equal", xlabel="x (m)", ylabel="y (m)")


def plot_arena(arena: Arena) -> Figure:
    """Return a figure of the walls, the landmarks and the topological map: named places, linked through doorways.

    Args:
        arena: The arena.
    """
    figure = Figure(figsize=(5, 5.2), layout="constrained")
    axes = figure.add_subplot()
    draw_walls(axes, arena)
    centres = {name: np.array(outline.representative_point().coords[0]) for name, outline in arena.places.items()}
    for name, centre in centres.items():
        point = (centre[0], centre[1])
        axes.annotate(name[:40], point, xytext=(0, 8), textcoords="offset points", ha="center", parse_math=False)
    routes = [[centres[start], doorway, centres[end]] for (start, end), doorway in arena.doorways.items()]
    axes.add_collection(LineCollection(routes, colors=BLUE, linestyles="dashed", label="route through a doorway"))
    _add_bottom_legend(figure)
    return figure


def plot_episode(tracks: Trajectories, episode: int = 0) -> Figure:
    """Return a figure of an episode's path and rewards, with a second panel if the agent built a graph of places.

    Args:
        tracks: The result of `track`.
        episode: The index of the episode.
    """
    panel_count = 1 if tracks.graph is None else 2
    figure = Figure(figsize=(4.5 * panel_count, 5), layout="constrained")
    panels = figure.subplots(1, panel_count, squeeze=False)[0]
    for axes in panels:
        draw_walls(axes, tracks.arena)
        for index, site in enumerate(tracks.sites[episode]):
            label = "site" if index == 0 else ""  # one legend entry for all sites
            axes.add_patch(Circle(site, tracks.site_radius, color=GREEN, alpha=0.25, label=label))
    path_lines = _draw_path(panels[0], tracks, episode)
    figure.colorbar(path_lines, label="step", shrink=0.7)
    if tracks.graph is not None:
        _draw_graph(panels[1], tracks.graph, episode)
    _add_bottom_legend(figure)
    return figure


def _draw_path(axes: Axes, tracks: Trajectories, episode: int) -> LineCollection:
    """Return the path's segments, coloured by step, after drawing them and the positions of rewards."""
    positions = tracks.position[episode]
    # Odometry does not change when the task relocates the agent, so such a step gets no segment.
    has_moved = np.linalg.norm(np.diff(tracks.odometry[episode], axis=0), axis=-1) > 0
    segments = np.stack([positions[:-1], positions[1:]], axis=1)[has_moved]
    lines = LineCollection(list(segments), array=np.flatnonzero(has_moved), cmap="viridis", linewidths=1)
    axes.add_collection(lines)
    is_rewarded = tracks.reward[episode, :-1] > 0
    axes.plot(*positions[1:][is_rewarded].T, ".", color=ORANGE, label="food eaten")
    axes.set_title("Path")
    return lines


def _draw_graph(axes: Axes, graph: PlaceGraph, episode: int) -> None:
    nodes = np.asarray(graph.nodes[episode])
    edges = np.argwhere(np.triu(graph.edges[episode]))
    is_visited = graph.visit_counts[episode] > 0
    has_goal = graph.sources[episode, 1:].any(0)
    axes.add_collection(LineCollection(list(nodes[edges]), colors=GREY, linewidths=1))
    axes.plot(*nodes[is_visited].T, "o", color=BLUE, markersize=5)
    axes.plot(*nodes[has_goal].T, "o", color=ORANGE, markersize=5)
    axes.set_title("Graph; orange nodes are goals")


def _add_bottom_legend(figure: Figure) -> None:
    handles, labels = figure.axes[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside lower center", ncols=len(labels), frameon=False)
