"""The foraging environment: its walls, senses and food, checked against shapely."""

import floor_plans
import jax
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from task_episodes import create_constant_policy, create_sequence_policy, play_episodes

from gemjax.settings.task_spec import COMPASS_DIRECTIONS
from gemjax.tasks.foraging import geometry
from gemjax.tasks.foraging.env import STAY_ACTION, Foraging

EPISODE_COUNT = 40
STEP_COUNT = 150
STEPS_PER_ACTION = 5
STRIDE = 0.1  # the default `task.speed`
SIGHT = 0.3  # the default `task.sight`


def play_random_walks(env, **changed_params):
    actions = np.random.default_rng(0).integers(env.num_actions, size=(STEP_COUNT // STEPS_PER_ACTION, EPISODE_COUNT))
    policy = create_sequence_policy(actions.repeat(STEPS_PER_ACTION, axis=0))
    params = env.default_params.replace(**changed_params)
    return play_episodes(env, params, policy, EPISODE_COUNT, step_count=STEP_COUNT)


def convert_to_lines(walls):
    return shapely.multilinestrings(shapely.linestrings(walls))


def assert_paths_avoid_walls(paths, walls, body_radius):
    wall_lines = convert_to_lines(walls)
    assert not shapely.intersects(shapely.linestrings(paths), wall_lines).any()
    assert shapely.distance(shapely.points(paths), wall_lines).min() > 0.99 * body_radius


def write_random_arena(directory, seed):
    """Write a star-shaped place with a pillar at its centre and three bent walls."""
    rng = np.random.default_rng(seed)
    angles = (np.arange(12) + rng.uniform(0, 0.8, 12)) * np.pi / 6
    outline = rng.uniform(2, 6, (12, 1)) * np.stack([np.cos(angles), np.sin(angles)], -1)
    wall_points = rng.uniform(-3, 3, (3, 1, 2)) + rng.normal(size=(3, 3, 2))
    pillar = 0.3 * COMPASS_DIRECTIONS[::2]
    place = floor_plans.create_feature("Polygon", [outline.tolist(), pillar.tolist()], place="star")
    return floor_plans.save_plan(
        directory, [place, floor_plans.create_feature("MultiLineString", wall_points.tolist())]
    )


@pytest.mark.long
@settings(max_examples=6)
@given(seed=st.integers(0, 10**6), speed=st.sampled_from([0.03, 0.1, 0.7]))
def test_agent_stays_within_walls_of_random_arena(tmp_path_factory, seed, speed):
    arena_path = write_random_arena(tmp_path_factory.mktemp("arena"), seed)
    env = Foraging(arena=str(arena_path), body=0.002, site_radius=0.02)
    paths = play_random_walks(env, speed=speed, motor_noise=0.3).state.position
    assert np.ptp(paths, axis=1).mean() > 0.1
    assert_paths_avoid_walls(paths, env.arena.walls, env.body_radius)
    assert shapely.contains_xy(env.arena.places["star"].buffer(1e-3), paths[..., 0], paths[..., 1]).all()


constrain_move = jax.jit(geometry.constrain_move)


@given(distance=st.floats(0.03, 0.3), direction_index=st.integers(0, 7), move_length=st.floats(0.1, 10))
def test_move_aimed_at_corner_is_blocked(distance, direction_index, move_length):
    corner = np.array([0.5, 0.5])
    wall_ends = corner + COMPASS_DIRECTIONS[[(direction_index + 3) % 8, (direction_index + 5) % 8]]
    walls = np.array([[corner, end] for end in wall_ends], np.float32)
    direction = COMPASS_DIRECTIONS[direction_index]
    start = corner - distance * direction
    move = np.asarray(constrain_move(walls, start, move_length * direction, 0.01))
    assert_paths_avoid_walls(np.array([[start, start + move]]), walls, 0.01)


@pytest.fixture(scope="module")
def rooms_env():
    return Foraging(arena="rooms", size=1.2)


@pytest.fixture(scope="module")
def rooms_episodes(rooms_env):
    return play_random_walks(rooms_env, sight_noise=0.0)


@pytest.fixture(scope="module")
def last_positions_and_peripheries(rooms_episodes):
    return list(zip(rooms_episodes.state.position[:, -1], rooms_episodes.observation["periphery"][:, -1], strict=True))


def test_agent_stays_within_walls_of_rooms(rooms_env, rooms_episodes):
    assert_paths_avoid_walls(rooms_episodes.state.position, rooms_env.arena.walls, rooms_env.body_radius)


def test_periphery_has_wall_distances(rooms_env, last_positions_and_peripheries):
    wall_lines = convert_to_lines(rooms_env.arena.walls)
    for position, periphery in last_positions_and_peripheries:
        rays = [shapely.LineString([position, position + SIGHT * direction]) for direction in COMPASS_DIRECTIONS]
        distances = shapely.distance(shapely.Point(position), shapely.intersection(rays, wall_lines))
        np.testing.assert_allclose(periphery[:8] * STRIDE, np.nan_to_num(distances, nan=SIGHT), atol=1e-4)


def test_periphery_has_offsets_of_visible_landmarks(rooms_env, last_positions_and_peripheries):
    wall_lines = convert_to_lines(rooms_env.arena.walls)
    for position, periphery in last_positions_and_peripheries:
        for landmark, features in zip(rooms_env.arena.landmarks, periphery[8:].reshape(3, -1).T, strict=True):
            line_of_sight = shapely.LineString([position, landmark])
            is_visible = line_of_sight.length <= SIGHT and not line_of_sight.intersects(wall_lines)
            np.testing.assert_allclose(features, is_visible * np.append(1, (landmark - position) / STRIDE), atol=1e-4)


def test_odometry_noise_is_proportional_to_move_length(rooms_episodes):
    moves = np.diff(rooms_episodes.state.position, axis=1) / STRIDE
    errors = rooms_episodes.observation["motion"][:, 1:, :2] - moves
    move_lengths = np.linalg.norm(moves, axis=-1)
    moving_mask = move_lengths > 0
    assert (errors[moving_mask] / move_lengths[moving_mask, None]).std() == pytest.approx(0.1, rel=0.05)


@pytest.fixture(scope="module")
def on_site_mask(rooms_episodes):
    state = rooms_episodes.state
    return np.linalg.norm(state.sites - state.position[:, :, None], axis=-1).min(-1) <= 0.08


def test_fovea_shows_food_only_on_site(rooms_episodes, on_site_mask):
    np.testing.assert_array_equal(rooms_episodes.observation["fovea"].any(-1), on_site_mask)


def test_only_step_that_ends_on_site_is_rewarded(rooms_episodes, on_site_mask):
    rewards = rooms_episodes.reward[:, :-1]
    assert rewards.any()
    assert not rewards[~on_site_mask[:, 1:]].any()


def test_sites_differ_between_episodes(rooms_episodes):
    assert len(np.unique(rooms_episodes.state.sites[:, 0], axis=0)) == EPISODE_COUNT


def test_food_regrows_after_configured_steps():
    env = Foraging(sites=20)
    params = env.default_params.replace(regrow=7)
    episodes = play_episodes(env, params, create_constant_policy(STAY_ACTION), EPISODE_COUNT, step_count=STEP_COUNT)
    rewarded_steps = {tuple(np.flatnonzero(rewards)) for rewards in episodes.reward}
    assert rewarded_steps == {(), tuple(range(0, STEP_COUNT, 7))}


@pytest.fixture(scope="module")
def water_maze_episodes():
    return play_random_walks(Foraging(mode="water_maze"))


def test_water_maze_relocates_agent_on_step_after_reward(water_maze_episodes):
    is_rewarded = water_maze_episodes.reward[:, :-2] > 0
    next_move_lengths = np.linalg.norm(np.diff(water_maze_episodes.state.position[:, 1:], axis=1), axis=-1)
    assert is_rewarded.sum() > 20
    assert next_move_lengths[is_rewarded].mean() > 0.3
    assert next_move_lengths[~is_rewarded].max() < 0.15


def test_relocation_is_sensed_as_flag_without_motion(water_maze_episodes):
    is_rewarded = water_maze_episodes.reward[:, :-2] > 0
    next_motion = water_maze_episodes.observation["motion"][:, 2:]
    np.testing.assert_array_equal(next_motion[..., 2], is_rewarded)
    assert not next_motion[is_rewarded, :2].any()


def test_water_maze_site_is_fixed_within_episode(water_maze_episodes):
    assert not np.diff(water_maze_episodes.state.sites, axis=1).any()


def test_fovea_has_embedding_of_current_place(tmp_path):
    table_path = tmp_path / "table.csv"
    table_path.write_text(floor_plans.EMBEDDING_TABLE, encoding="utf-8")
    env = Foraging(
        arena=str(floor_plans.save_plan(tmp_path, floor_plans.create_three_rooms())), embeddings=str(table_path)
    )
    episodes = play_random_walks(env)
    place_indices = np.digitize(episodes.state.position[..., 0], [0.4, 0.6])
    np.testing.assert_allclose(episodes.observation["fovea"][..., 4:], np.array(floor_plans.EMBEDDINGS)[place_indices])
