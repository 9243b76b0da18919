"""The cognitive map on random walks: its localisation, its graph and its goals."""

from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import shapely
from helpers import build_faculty_inputs, train_quietly

import gemjax
from gemjax import spatial
from gemjax.agents.gem.faculties.space import SpaceFaculty
from gemjax.agents.gem.faculties.space.localiser import LandmarkAtlas
from gemjax.agents.interface import Percept
from gemjax.runtime.xla_hints import compile_with_hints
from gemjax.tasks.adapters.factory import create_task

ENV_COUNT = 16
STRIDES_PER_METRE = 10
ATLAS_WEIGHT = 100.0
DIRECTION_COUNT = 8
ACTION_REPEAT_COUNT = 3
# Localisation does not depend on the graph, which takes most of a step's time.
OPEN_BOX_OVERRIDES = ["task.arena=box", "task.size=1", "agent.space.graph.enabled=false"]


def create_faculty(config, task, lesions=(), atlas=None):
    return SpaceFaculty(
        settings=config.agent.space, agent=config.agent, spec=task.spec, lesions=frozenset(lesions), lifetime=atlas
    )


def create_atlas(landmark_positions):
    """Return a well-established atlas, from positions `[landmarks, 2]` in strides."""
    position_sums = ATLAS_WEIGHT * np.array(landmark_positions, np.float32)
    return LandmarkAtlas(jnp.asarray(position_sums), jnp.full(len(position_sums), ATLAS_WEIGHT))


def run_random_walk(step_count, *overrides, lesions=(), atlas=None):
    """Return the `arena`, the faculty's `final_state`, and the true `position` and the `pose` `[T, B]` of each step."""
    config = gemjax.load_config("rooms", f"task.steps={step_count + 1}", overrides)
    task = create_task(config.task)
    faculty = create_faculty(config, task, lesions, atlas).bind({})

    def run_step(carry, step_inputs):
        env_state, percept, space_state = carry
        keys, action = step_inputs
        space_state, _ = faculty(space_state, build_faculty_inputs(percept, task.spec), percept.first)
        next_env_state, outcome = jax.vmap(task.step_environment)(keys, env_state, action)
        next_percept = Percept(outcome.observation, action, outcome.reward, outcome.done)
        return (next_env_state, next_percept, space_state), (env_state.position, space_state.pose)

    @compile_with_hints
    def run_steps():
        keys = jax.random.split(jax.random.key(0), (step_count, ENV_COUNT))
        directions = jax.random.randint(keys[0, 0], (step_count // ACTION_REPEAT_COUNT, ENV_COUNT), 0, DIRECTION_COUNT)
        actions = jax.nn.one_hot(directions.repeat(ACTION_REPEAT_COUNT, 0), task.spec.action_size)
        env_state, observation = jax.vmap(task.reset_environment)(keys[-1])
        percept = Percept(observation, actions[0], jnp.zeros(ENV_COUNT), jnp.ones(ENV_COUNT, bool))
        return jax.lax.scan(run_step, (env_state, percept, faculty.initial_state(ENV_COUNT)), (keys, actions))

    (_, _, final_state), (position, pose) = run_steps()
    final_state, position, pose = jax.device_get((final_state, position, pose))
    return SimpleNamespace(arena=task.env.arena, final_state=final_state, position=position, pose=pose)


def compute_position_errors(walk):
    """Return the distance `[T, B]` in metres between the estimated and the true position."""
    origins = np.where(walk.pose.is_anchored[..., None], walk.arena.landmarks[0], walk.position[0])
    estimates = origins + walk.pose.position / STRIDES_PER_METRE
    return np.linalg.norm(estimates - walk.position, axis=-1)


@pytest.fixture(scope="module")
def open_box_walk():
    return run_random_walk(1500, *OPEN_BOX_OVERRIDES)


@pytest.mark.long
def test_landmarks_bound_position_error(open_box_walk):
    assert compute_position_errors(open_box_walk)[-100:].mean() < 0.03


@pytest.mark.long
def test_atlas_converges_to_landmark_positions(open_box_walk):
    landmarks = open_box_walk.arena.landmarks
    learned_positions = np.asarray(open_box_walk.final_state.atlas.positions).mean(0) / STRIDES_PER_METRE
    np.testing.assert_allclose(learned_positions, landmarks - landmarks[0], atol=0.015)


@pytest.mark.long
def test_position_error_grows_under_landmarks_lesion():
    errors = compute_position_errors(run_random_walk(1500, *OPEN_BOX_OVERRIDES, lesions=["landmarks"]))
    late_error = errors[-100:].mean()
    assert late_error > 0.25
    assert late_error > 2 * errors[100:200].mean()


@pytest.fixture(scope="module")
def water_maze_walk():
    """A walk that starts with an incorrect atlas, in a task that relocates the agent after each reward."""
    incorrect_atlas = create_atlas([[0, 0], [3, -4], [-6, 2], [9, 9]])
    return run_random_walk(900, *OPEN_BOX_OVERRIDES, "task.mode=water_maze", atlas=incorrect_atlas)


@pytest.mark.long
def test_agent_relocalises_after_relocation(water_maze_walk):
    step_lengths = np.linalg.norm(np.diff(water_maze_walk.position[600:], axis=0), axis=-1)
    relocation_count = (step_lengths > 0.3).sum()
    assert relocation_count > 20
    assert water_maze_walk.pose.is_lost.mean() < 0.05


@pytest.mark.long
def test_incorrect_atlas_is_relearned(water_maze_walk):
    late_errors = compute_position_errors(water_maze_walk)[600:]
    localised_mask = ~water_maze_walk.pose.is_lost[600:]
    assert late_errors[localised_mask].mean() < 0.03


@pytest.fixture(scope="module")
def rooms_graph_edges():
    """The edges of every environment's graph after a walk in four rooms, as line segments in metres."""
    landmarks = spatial.Arena.load("rooms", 1.2).landmarks
    walk = run_random_walk(300, atlas=create_atlas(STRIDES_PER_METRE * (landmarks - landmarks[0])))
    graph = walk.final_state.graph
    nodes = landmarks[0] + graph.nodes / STRIDES_PER_METRE
    env_indices, start_indices, end_indices = np.nonzero(graph.edges)
    return shapely.linestrings(np.stack([nodes[env_indices, start_indices], nodes[env_indices, end_indices]], 1))


@pytest.mark.long
def test_graph_edges_do_not_cross_walls(rooms_graph_edges):
    # These segments exclude the ends of the walls, because an edge may cut the corner of a doorway.
    walls = shapely.MultiLineString([[(0.6, 0), (0.6, 0.7)], [(0.5, 0.6), (0.7, 0.6)]])
    assert len(rooms_graph_edges) > 50 * ENV_COUNT
    assert shapely.intersects(rooms_graph_edges, walls).mean() < 0.003


@pytest.mark.long
def test_graph_edges_cross_doorway(rooms_graph_edges):
    doorway = shapely.LineString([(0.2, 0.6), (0.4, 0.6)])
    assert shapely.intersects(rooms_graph_edges, doorway).any()


def run_rewarded_step(lesions=()):
    """Return the faculty, and its output on a first step that has a reward."""
    config = gemjax.load_config("water_maze", "agent.space.graph.enabled=false")
    task = create_task(config.task)
    faculty = create_faculty(config, task, lesions)

    @jax.jit
    def run_step(percept):
        bound_faculty = faculty.bind({})
        _, output = bound_faculty.step(bound_faculty.initial_state(1), build_faculty_inputs(percept, task.spec))
        return output

    observation = np.zeros((1, task.spec.observation_size))
    percept = Percept(observation=observation, last_action=None, last_reward=np.ones(1), first=None)
    return faculty, jax.device_get(run_step(percept))


def test_reward_creates_goal_option():
    _, output = run_rewarded_step()
    option_exists = output.option_features[0, :, 0]
    assert option_exists.tolist() == [1, 1]


def test_goals_lesion_leaves_only_exploration_option():
    _, output = run_rewarded_step(lesions=["goals"])
    option_exists = output.option_features[0, :, 0]
    assert option_exists.tolist() == [1, 0]


def test_gradient_of_heading_reaches_goal_attention():
    faculty, output = run_rewarded_step()

    def sum_heading(variables):
        return faculty.apply(variables, output, method="read")["heading"].sum()

    @jax.jit
    def compute_gradient(key):
        return jax.grad(sum_heading)(faculty.init(key, output, method="read"))

    gradient = jax.device_get(compute_gradient(jax.random.key(0)))["params"]["attention"]
    assert gradient["score"]["kernel"].any()
    assert gradient["hidden"]["kernel"].any()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        pytest.param("task.id=DMS-gemjax", "agent.space.enabled: this needs a task", id="non_spatial_task"),
        pytest.param("train.normalise=true", "unnormalised observations", id="normalised_observations"),
    ],
)
def test_incompatible_config_is_rejected_before_run_is_created(override, message, tmp_path):
    with pytest.raises(gemjax.InputError, match=message):
        train_quietly(gemjax.load_config("foraging", override), tmp_path / "run")
    assert not (tmp_path / "run").exists()
