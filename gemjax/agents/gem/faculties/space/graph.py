"""A graph of places that grows during an episode, and route finding by message passing. Lengths are in strides."""

import jax.numpy as jnp
import numpy as np
from flax import struct
from jax import Array

from gemjax.modules.cells import PlaceCells, compute_safe_norm
from gemjax.runtime.xla_hints import add_barrier, reduce_max
from gemjax.settings.task_spec import COMPASS_DIRECTIONS

MESSAGE_DISCOUNT = 0.85
"""The factor by which a message is multiplied for each stride that it travels."""

FIRST_LEG_WEIGHT = 0.8
"""The weight of the distance to a waypoint. It is below 1 so that the farther of two nodes on one route is selected."""

NOVELTY_PROBE_DISTANCE = 1.4
"""The distance from the agent at which novelty is measured, in node spacings."""

NOVELTY_WALL_MARGIN = 0.3
"""The free distance that a direction needs beyond that point to count as novel, in node spacings."""

PLACE_FIELD_WIDTH = 0.8
"""The width of a node's place field, in node spacings."""

WALL_CLEARANCE = 0.6
"""The distance from a wall below which a node is displaced away from it."""

MAX_AVERAGED_VISITS = 8
"""The number of visits over which a node's position is averaged. It is fixed after that."""

# Two adjacent compass directions bound a sector. Each matrix maps an offset to its components along those two.
_SECTOR_INVERSES = np.linalg.inv(np.stack([COMPASS_DIRECTIONS, np.roll(COMPASS_DIRECTIONS, -1, 0)], -1))


def is_in_sight(offsets: Array, wall_distances: Array) -> Array:
    """Test whether points lie inside the octagon whose vertices are the sensed wall points.

    Args:
        offsets: `[B, n, 2]` The points, relative to the agent.
        wall_distances: `[B, 8]` The distance to the nearest wall in each compass direction.

    Returns:
        A mask `[B, n]` of the points inside the octagon.
    """
    x, y = add_barrier((offsets[..., 0], offsets[..., 1]))
    is_inside = jnp.zeros(offsets.shape[:2], bool)
    for sector_index, (first_row, second_row) in enumerate(_SECTOR_INVERSES):
        first_component = first_row[0] * x + first_row[1] * y
        second_component = second_row[0] * x + second_row[1] * y
        first_wall = wall_distances[:, sector_index, None]
        second_wall = wall_distances[:, (sector_index + 1) % len(COMPASS_DIRECTIONS), None]
        is_in_sector = (first_component >= 0) & (second_component >= 0)
        # This is `first_component / first_wall + second_component / second_wall < 1`, without the divisions.
        is_before_wall = first_component * second_wall + second_component * first_wall < first_wall * second_wall
        is_inside |= is_in_sector & is_before_wall
    return add_barrier(is_inside)


class PlaceGraph(struct.PyTreeNode):
    """A graph whose nodes are place cells, and whose edges are moves that the agent has made.

    Messages spread along the edges in separate channels. Channel 0 leads to unexplored areas, and channel `1 + j`
    leads to goal `j`.

    Attributes:
        nodes: `[B, nodes, 2]` The position of each node.
        visit_counts: `[B, nodes]` The number of steps spent at each node. It is 0 for an unused node.
        edges: `[B, nodes, nodes]` `MESSAGE_DISCOUNT ** length` for each pair of nodes that the agent has moved
            between, and otherwise 0.
        current_mask: `[B, nodes]` A mask of the node that the agent is at, if there is one.
        sources: `[B, 1 + goals, nodes]` The signal that each node emits: the novelty of its surroundings, and 1 for
            each goal that is at the node.
        messages: `[B, 1 + goals, nodes]` The strongest signal that has reached each node, discounted by its route.
    """

    nodes: Array
    visit_counts: Array
    edges: Array
    current_mask: Array
    sources: Array
    messages: Array

    @classmethod
    def create_empty(cls, batch_size: int, node_count: int, goal_count: int) -> "PlaceGraph":
        """Return a graph in which every node is unused.

        Args:
            batch_size: The number of environments.
            node_count: The capacity of the graph.
            goal_count: The number of goals, each of which has a message channel.
        """
        node_zeros = jnp.zeros((batch_size, node_count))
        channel_zeros = jnp.zeros((batch_size, 1 + goal_count, node_count))
        return cls(
            nodes=jnp.zeros((batch_size, node_count, 2)),
            visit_counts=node_zeros,
            edges=jnp.zeros((batch_size, node_count, node_count)),
            current_mask=node_zeros > 0,
            sources=channel_zeros,
            messages=channel_zeros,
        )

    def visit_position(
        self, position: Array, wall_distances: Array, spacing: float | Array, is_localised: Array
    ) -> "PlaceGraph":
        """Make the nearest node in sight the current node, and join it to the previous current node.

        If no node in sight is within `spacing` and the graph is not full, a new node becomes the current node.

        Args:
            position: `[B, 2]` The estimated position.
            wall_distances: `[B, 8]` The distance to the nearest wall in each compass direction.
            spacing: The distance from the nearest node beyond which a node is added.
            is_localised: `[B]` Whether `position` is valid. Where it is false, there is no current node.

        Returns:
            The updated graph.
        """
        current_mask = self._select_current_node(position, wall_distances, spacing, is_localised)
        visit_counts = self.visit_counts + current_mask

        # Nodes are displaced from walls, so that a small position error cannot put a node on the wrong side of one.
        wall_overlaps = jnp.maximum(WALL_CLEARANCE - wall_distances, 0)
        target_position = position - wall_overlaps @ COMPASS_DIRECTIONS / 2
        averaging_rates = current_mask * (visit_counts <= MAX_AVERAGED_VISITS) / jnp.maximum(visit_counts, 1)
        nodes = self.nodes + averaging_rates[..., None] * (target_position[:, None] - self.nodes)

        edges = _add_edge(self.edges, nodes, self.current_mask & ~current_mask, current_mask)
        return self.replace(nodes=nodes, visit_counts=visit_counts, edges=edges, current_mask=current_mask)

    def compute_novelty(self, position: Array, wall_distances: Array, spacing: float | Array) -> Array:
        """Measure how unexplored each compass direction is, at a point `NOVELTY_PROBE_DISTANCE` spacings away.

        Args:
            position: `[B, 2]` The estimated position.
            wall_distances: `[B, 8]` The distance to the nearest wall in each compass direction.
            spacing: The spacing of the nodes.

        Returns:
            The novelty `[B, 8]`: 1 minus the highest rate of any node's place cell at the point, or 0 if a wall blocks
            that direction.
        """
        probe_points = position[:, None] + NOVELTY_PROBE_DISTANCE * spacing * COMPASS_DIRECTIONS
        # `parent=None` keeps this parameter-free module out of the calling module's scope.
        place_cells = PlaceCells(self.nodes[:, None], PLACE_FIELD_WIDTH * spacing, parent=None)
        rates = place_cells(probe_points) * (self.visit_counts[:, None] > 0)
        is_unobstructed = wall_distances > (NOVELTY_PROBE_DISTANCE + NOVELTY_WALL_MARGIN) * spacing
        return (1 - rates.max(-1)) * is_unobstructed

    def update_sources(self, novelty: Array, current_goal_mask: Array, new_goal_mask: Array) -> "PlaceGraph":
        """Return the graph with the current node as a source of the local novelty and of the current goal.

        Args:
            novelty: `[B, 8]` The result of `compute_novelty`. Its signal falls with the node's visit count.
            current_goal_mask: `[B, goals]` The goal that the agent is at.
            new_goal_mask: `[B, goals]` The goal that was created on this step. Its channel's old sources and messages
                are cleared.
        """
        node_novelty = novelty.max(-1, keepdims=True) ** 2 / jnp.sqrt(jnp.maximum(self.visit_counts, 1))
        novelty_sources = jnp.where(self.current_mask, node_novelty, self.sources[:, 0])

        keep_mask = ~new_goal_mask[..., None]
        is_goal_at_node = current_goal_mask[..., None] & self.current_mask[:, None]
        goal_sources = jnp.where(is_goal_at_node, 1, self.sources[:, 1:] * keep_mask)
        return self.replace(
            sources=jnp.concatenate([novelty_sources[:, None], goal_sources], 1),
            messages=self.messages.at[:, 1:].multiply(keep_mask),
        )

    def pass_messages(self, round_count: int) -> "PlaceGraph":
        """Iterate `message_i = max(source_i, max_j edge_ij * message_j)` in every channel.

        The iteration starts from the previous step's messages, so a signal spreads further on each step.

        Args:
            round_count: The number of iterations. A signal crosses one edge in each.

        Returns:
            The graph with the updated messages.
        """
        messages = self.messages
        for _ in range(round_count):
            incoming_messages = reduce_max(messages[..., None] * self.edges[:, None], 2)
            messages = jnp.maximum(self.sources, incoming_messages)
        return self.replace(messages=messages)

    def find_waypoints(self, position: Array, wall_distances: Array) -> tuple[Array, Array]:
        """Find the node to head for in each channel: the one whose message is strongest at the agent's position.

        The candidates are the nodes in sight and, with an extra discount, the other neighbours of the current node.
        The current node itself is excluded.

        Args:
            position: `[B, 2]` The estimated position.
            wall_distances: `[B, 8]` The distance to the nearest wall in each compass direction.

        Returns:
            The offset `[B, 1 + goals, 2]` of each waypoint from the agent, and its message `[B, 1 + goals]`, discounted
            by that distance. Where the message is 0 there is no route, and the offset is arbitrary.
        """
        offsets = self.nodes - position[:, None]
        is_neighbour = reduce_max(self.current_mask[..., None] * self.edges, 1) > 0
        reachability = jnp.where(is_in_sight(offsets, wall_distances), 1, MESSAGE_DISCOUNT * is_neighbour)
        distance_discounts = jnp.exp(FIRST_LEG_WEIGHT * np.log(MESSAGE_DISCOUNT) * compute_safe_norm(offsets))
        node_weights = add_barrier(reachability * ~self.current_mask * distance_discounts)
        received_messages = add_barrier(self.messages * node_weights[:, None])
        waypoint_indices = jnp.argmax(received_messages, -1)
        return jnp.take_along_axis(offsets, waypoint_indices[..., None], 1), received_messages.max(-1)

    def _select_current_node(
        self, position: Array, wall_distances: Array, spacing: float | Array, is_localised: Array
    ) -> Array:
        """Return a mask `[B, nodes]` of the nearest node in sight, or of the first unused node if one is added."""
        offsets = self.nodes - position[:, None]
        is_unused = self.visit_counts == 0
        is_candidate = is_in_sight(offsets, wall_distances) & ~is_unused
        distances = add_barrier(jnp.where(is_candidate, compute_safe_norm(offsets), jnp.inf))
        min_distance = distances.min(-1)

        should_add_node = (min_distance > spacing) & is_unused.any(-1)
        node_index = jnp.where(should_add_node, jnp.argmax(is_unused, -1), jnp.argmin(distances, -1))
        has_node = should_add_node | jnp.isfinite(min_distance)
        is_selected = jnp.arange(is_unused.shape[1]) == node_index[:, None]
        return is_selected & (is_localised & has_node)[:, None]


def _add_edge(edges: Array, nodes: Array, start_mask: Array, end_mask: Array) -> Array:
    """Return `edges` with an undirected edge between the nodes of two masks `[B, nodes]`, wherever both select one."""
    signs = 1.0 * end_mask - start_mask
    length = compute_safe_norm((signs[..., None] * nodes).sum(1))
    discount = add_barrier(MESSAGE_DISCOUNT**length)
    start_weights = add_barrier(start_mask * discount[:, None])
    new_edges = start_weights[:, :, None] * end_mask[:, None] + start_weights[:, None] * end_mask[:, :, None]
    return jnp.where(new_edges > 0, new_edges, edges)
