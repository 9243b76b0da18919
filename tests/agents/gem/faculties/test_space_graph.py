"""Message passing in the graph of places, compared with SciPy's shortest paths."""

import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import shortest_path

from gemjax.agents.gem.faculties.space.graph import MESSAGE_DISCOUNT, PlaceGraph

NODE_COUNT = 10
GOAL_NODE_INDEX = 3
GOAL_CHANNEL = 1


@jax.jit
def compute_goal_messages(edges):
    graph = PlaceGraph.create_empty(batch_size=1, node_count=NODE_COUNT, goal_count=1)
    graph = graph.replace(edges=edges[None], sources=graph.sources.at[0, GOAL_CHANNEL, GOAL_NODE_INDEX].set(1))
    return graph.pass_messages(NODE_COUNT).messages[0, GOAL_CHANNEL]


@given(seed=st.integers(0, 10**6))
def test_messages_converge_to_discounted_shortest_path_lengths(seed):
    rng = np.random.default_rng(seed)
    shape = (NODE_COUNT, NODE_COUNT)
    upper_lengths = np.triu(rng.uniform(1, 3, shape) * (rng.uniform(size=shape) < 0.25), 1)
    edge_lengths = upper_lengths + upper_lengths.T
    messages = compute_goal_messages((edge_lengths > 0) * MESSAGE_DISCOUNT**edge_lengths)
    expected = MESSAGE_DISCOUNT ** shortest_path(edge_lengths)[GOAL_NODE_INDEX]
    np.testing.assert_allclose(messages, expected, rtol=1e-4)
