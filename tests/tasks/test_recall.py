"""The recall suite. Each task's answers are derived again from its observations alone."""

import collections
import functools
import itertools

import jax
import numpy as np
import pytest
from task_episodes import create_constant_policy, load_environment, play_episodes

import gemjax
from gemjax.settings.recall_tasks import RECALL_SETTINGS
from gemjax.tasks.recall.base import sample_distinct_indices

EPISODE_COUNT = 300
OVERRIDES = {"DistantCue-gemjax": ("task.length=120",)}


def answer_marked_stream(settings, observations):
    return [step[: settings.symbols].argmax() for step in observations if step[settings.symbols]]


def answer_nearest_cue(settings, observations):
    """Answer with the value of the nearest studied cue, and of the latest one if several are equally near."""
    cues, values = np.split(observations, [-settings.values], -1)
    distances = np.linalg.norm(cues[settings.pairs :, None] - cues[: settings.pairs][::-1], axis=-1)
    return values[: settings.pairs][::-1].argmax(-1)[distances.argmin(-1)]


def answer_shell_game(settings, observations):
    cups = observations[0, : settings.cups].copy()
    for step in observations[1:-1]:
        swapped = np.flatnonzero(step[settings.cups : -1])
        cups[swapped] = cups[swapped[::-1]]
    return [cups.argmax()]


def answer_recency(settings, observations):
    symbols = observations.reshape(len(observations), 2, -1).argmax(-1)
    studied = list(symbols[: settings.items, 0])
    return [int(studied.index(right) > studied.index(left)) for left, right in symbols[settings.items :]]


PLAYERS = {
    "RecallFirst-gemjax": lambda settings, observations: [observations[0, : settings.symbols].argmax()],
    "MarkedSymbol-gemjax": answer_marked_stream,
    "PairedAssociates-gemjax": answer_nearest_cue,
    "EventOrder-gemjax": answer_marked_stream,
    "DistantCue-gemjax": answer_marked_stream,
    "OverwrittenPairs-gemjax": answer_nearest_cue,
    "NoisyCues-gemjax": answer_nearest_cue,
    "ImagePairs-gemjax": answer_nearest_cue,
    "ShellGame-gemjax": answer_shell_game,
    "RecencyJudgement-gemjax": answer_recency,
}


@functools.cache
def play_task(task_id):
    """Return the environment, episodes of action 0, and their flat observations `[B, T, O]`."""
    env, params = load_environment("gymnax", f"task.id={task_id}", *OVERRIDES.get(task_id, ()))
    episodes = play_episodes(env, params, create_constant_policy(0), EPISODE_COUNT)
    leaves = [np.float32(leaf).reshape(*leaf.shape[:2], -1) for leaf in jax.tree.leaves(episodes.observation)]
    return env, episodes, np.concatenate(leaves, -1)


@pytest.mark.parametrize("task_id", RECALL_SETTINGS)
def test_observations_determine_answers(task_id):
    env, episodes, observations = play_task(task_id)
    answers = np.concatenate([PLAYERS[task_id](env.settings, episode) for episode in observations])
    min_accuracy = 0.99 if task_id == "NoisyCues-gemjax" else 1  # its noise occasionally makes another cue nearer
    assert (answers == episodes.select_trials()["target"]).mean() >= min_accuracy


@pytest.mark.parametrize("task_id", RECALL_SETTINGS)
def test_episode_is_study_phase_then_questions_and_return_is_accuracy(task_id):
    env, episodes, _ = play_task(task_id)
    is_question = np.arange(env.settings.get_max_episode_steps()) >= env.settings.study_step_count
    assert (episodes.labels["trial_end"] == is_question).all()
    assert ((episodes.labels["target"] >= 0) == is_question).all()
    np.testing.assert_allclose(episodes.returns, (episodes.labels["target"][:, is_question] == 0).mean(1))


@pytest.mark.parametrize("task_id", RECALL_SETTINGS)
def test_constant_answer_scores_chance(task_id):
    env, episodes, _ = play_task(task_id)
    assert episodes.returns.mean() == pytest.approx(env.chance, abs=0.08)


@pytest.mark.parametrize("task_id", RECALL_SETTINGS)
def test_question_does_not_reveal_answer(task_id):
    env, episodes, observations = play_task(task_id)
    features = observations[episodes.labels["trial_end"]][:, :32]
    features = np.column_stack([features, np.ones(len(features))])
    targets = episodes.select_trials()["target"]
    weights, *_ = np.linalg.lstsq(features[::2], np.eye(env.num_actions)[targets[::2]])
    assert ((features[1::2] @ weights).argmax(-1) == targets[1::2]).mean() < env.chance + 0.12


def test_distant_cue_is_at_least_2000_steps_before_question():
    settings = gemjax.load_config("gymnax", "task.id=DistantCue-gemjax").task
    assert settings.length - settings.window >= 2000


def test_distinct_indices_are_uniform_over_ordered_selections():
    keys = jax.random.split(jax.random.key(0), 12_000)
    indices = jax.jit(jax.vmap(lambda key: sample_distinct_indices(key, 3, 4)))(keys)
    counts = collections.Counter(map(tuple, indices.tolist()))
    assert counts.keys() == set(itertools.permutations(range(4), 3))
    assert all(420 < count < 580 for count in counts.values())


@pytest.mark.parametrize(
    ("task_id", "override", "limit"),
    [
        ("MarkedSymbol-gemjax", "task.window=60", 59),
        ("EventOrder-gemjax", "task.events=101", 100),
        ("PairedAssociates-gemjax", "task.pairs=11", 10),
        ("OverwrittenPairs-gemjax", "task.questions=13", 12),
        ("RecencyJudgement-gemjax", "task.items=13", 12),
    ],
)
def test_impossible_size_is_rejected(task_id, override, limit):
    with pytest.raises(gemjax.InputError, match=rf"{override.partition('=')[0]}: .* nearest valid value is {limit}\."):
        gemjax.load_config("gymnax", f"task.id={task_id}", override)
