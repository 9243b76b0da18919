"""Compare prediction templates with a transition table and with the timeline's associations, on ten seeds.

Run the section `speed` on an idle machine.
"""

import functools
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from gemjax.memory.templates import PoolHierarchy
from gemjax.templates import Templates, read
from scripts.experiments.common import compute_interval, evaluate_members, train_preset, train_sweep_winner
from scripts.experiments.template_streams import (
    CONJUNCTION_INPUT_COUNT,
    EVENT_NAMES,
    compute_hits,
    count_shared_connections,
    create_template_predictor,
    encode_text,
    predict_with_associations,
    predict_with_transition_table,
    sample_conjunction_stream,
    sample_text,
)
from scripts.harness import MEASURE_COLUMNS, Checks, run_sections
from scripts.result_records import Quantity, Row, Table

SEED_COUNT = 10
PREDICTOR_COLUMNS = ["Measure", "Templates", "Transition table", "Associations"]
NOISE_LETTERS = "KLMNOPQRSTUVWXYZ"
AMBIGUOUS_WORDS = ["ABC", "DBE"]  # the ending depends on the letter two steps before it
SWAPPED_WORDS = ["ABE", "DBC"]
ENDING_LETTERS = ["C", "E"]
WORDS_BEFORE_SWAP = 300
MAX_RECOVERY_WORDS = 20
VOCABULARY = ["ABC", "DBE", "FG", "HIJ"]
PREDICTABLE_LETTERS = list("BCEGIJ")  # the letters of VOCABULARY that do not start a word
POOL_SIZES = (64, 256, 1024, 4096)

type TextScorer = Callable[[np.ndarray, np.ndarray], float]
"""Maps a text's letters `[T]`, and the mask `[T]` of those that were predicted, to a score."""

type Rule = tuple[tuple[tuple[str, ...], ...], tuple[str, ...]]
"""The fields `after` and `expect` of a template."""


def _create_generators() -> list[np.random.Generator]:
    return [np.random.default_rng(seed) for seed in range(SEED_COUNT)]


def _score_texts(texts: Sequence[str], hits: np.ndarray, score_text: TextScorer) -> np.ndarray:
    return np.array([score_text(np.array(list(text)), row) for text, row in zip(texts, hits, strict=True)], float)


def _score_predictors(texts: Sequence[str], score_text: TextScorer, templates: Templates) -> np.ndarray:
    """Return the scores `[3, texts]` of the templates, the transition table and the associations."""
    predictors = [create_template_predictor(templates), predict_with_transition_table, predict_with_associations]
    return np.stack([_score_texts(texts, compute_hits(predictor, texts), score_text) for predictor in predictors])


def _build_percent_row(label: str, scores: np.ndarray) -> Row:
    """Return a row with the mean and the range of each predictor's `scores` `[3, seeds]`, as percentages."""
    return [f"{label} (%)", *(Quantity.from_mean_and_range(100 * seed_scores) for seed_scores in scores)]


def _compare_accuracy(
    checks: Checks,
    label: str,
    texts: Sequence[str],
    score_text: TextScorer,
    templates: Templates,
    bound: tuple[str, Callable[[np.ndarray], np.ndarray]],
) -> Row:
    """Return each predictor's accuracy, and check the templates' against `bound`, a description and a test."""
    scores = _score_predictors(texts, score_text, templates)
    description, test_scores = bound
    checks.check_bound(
        f"{label}, {description}", Quantity.from_mean_and_range(scores[0], 2), test_scores(scores[0]).all()
    )
    return _build_percent_row(label, scores)


def _score_last_letter(letters: np.ndarray, hits: np.ndarray) -> float:
    return hits[-1]


def _score_late_endings(letters: np.ndarray, hits: np.ndarray) -> float:
    """Return the accuracy on word endings in the second half of the text."""
    middle = len(hits) // 2
    return hits[middle:][np.isin(letters[middle:], ENDING_LETTERS)].mean()


def _score_final_words(letters: np.ndarray, hits: np.ndarray) -> float:
    """Return the accuracy on predictable letters in the last 100 steps."""
    return hits[-100:][np.isin(letters[-100:], PREDICTABLE_LETTERS)].mean()


def _count_words_to_recover(letters: np.ndarray, hits: np.ndarray) -> float:
    """Return the number of words from the swap up to the last mistake on an ending."""
    swap_step = WORDS_BEFORE_SWAP * len(AMBIGUOUS_WORDS[0])
    ending_hits = hits[swap_step:][np.isin(letters[swap_step:], ENDING_LETTERS)]
    return float(np.flatnonzero(~ending_hits).max(initial=-1) + 1)


def _sample_repeated_pair(rng: np.random.Generator) -> str:
    return "".join(sample_text(rng, NOISE_LETTERS, 12) + "AB" for _ in range(2))


def _sample_words_with_noise(rng: np.random.Generator) -> str:
    return "".join(rng.choice(AMBIGUOUS_WORDS) + sample_text(rng, NOISE_LETTERS, 2) for _ in range(100))


def _sample_swapped_endings(rng: np.random.Generator) -> str:
    return sample_text(rng, AMBIGUOUS_WORDS, WORDS_BEFORE_SWAP) + sample_text(rng, SWAPPED_WORDS, 100)


def _measure_swap_recovery(checks: Checks) -> list[Row]:
    texts = [_sample_swapped_endings(rng) for rng in _create_generators()]
    word_counts = _score_predictors(texts, _count_words_to_recover, Templates())
    cells = [Quantity.from_mean_and_range(counts, 1) for counts in word_counts]
    checks.check_bound(
        f"words to recover from swapped endings, <= {MAX_RECOVERY_WORDS}",
        cells[0],
        word_counts[0].max() <= MAX_RECOVERY_WORDS,
    )

    rng = np.random.default_rng(SEED_COUNT)
    texts = [_sample_swapped_endings(rng) for _ in range(200)]
    hits = compute_hits(create_template_predictor(Templates()), texts)
    recovered_count = (_score_texts(texts, hits, _count_words_to_recover) <= MAX_RECOVERY_WORDS).sum()
    return [
        ["Words up to the last mistake, after the two endings are swapped", *cells],
        [
            f"Of 200 further swaps, those learned within {MAX_RECOVERY_WORDS} words",
            Quantity.from_values(recovered_count),
            None,
            None,
        ],
    ]


def _measure_learning(runs_directory: Path, checks: Checks) -> list[Table]:
    compare_accuracy = functools.partial(_compare_accuracy, checks)
    long_range_texts = [sample_text(rng, ["AFGHIJKC", "DFGHIJKE"], 200) for rng in _create_generators()]
    rows = [
        compare_accuracy(
            "A transition that was seen once is predicted the next time",
            texts=[_sample_repeated_pair(rng) for rng in _create_generators()],
            score_text=_score_last_letter,
            templates=Templates(),
            bound=("always", lambda scores: scores == 1),
        ),
        compare_accuracy(
            "Endings of the words A-B-C and D-B-E",
            texts=[sample_text(rng, AMBIGUOUS_WORDS, 100) for rng in _create_generators()],
            score_text=_score_late_endings,
            templates=Templates(),
            bound=(">= 0.95", lambda scores: scores >= 0.95),
        ),
        compare_accuracy(
            "Those endings, with random letters between the words",
            texts=[_sample_words_with_noise(rng) for rng in _create_generators()],
            score_text=_score_late_endings,
            templates=Templates(),
            bound=(">= 0.95", lambda scores: scores >= 0.95),
        ),
        *_measure_swap_recovery(checks),
        compare_accuracy(
            "Endings that depend on a letter 7 steps earlier, with 2 levels of 16 templates",
            texts=long_range_texts,
            score_text=_score_late_endings,
            templates=Templates(levels=2, pool=16),
            bound=(">= 0.9", lambda scores: scores >= 0.9),
        ),
        compare_accuracy(
            "Those endings, with 1 level of 32 templates",
            texts=long_range_texts,
            score_text=_score_late_endings,
            templates=Templates(levels=1, pool=32),
            bound=("< 0.65", lambda scores: scores < 0.65),
        ),
    ]
    return [Table(id="predictors", columns=PREDICTOR_COLUMNS, rows=rows)]


def _compute_detection_rate(predictions: Array, outcome: np.ndarray) -> float:
    """Return the share of outcomes after step 1,000 that are predicted, at a false alarm rate of 1%."""
    strengths = np.asarray(predictions)[1000:-1, 0]
    has_outcome = outcome[1001:, 0] > 0
    threshold = np.quantile(strengths[~has_outcome], 0.99)
    return (strengths[has_outcome] > threshold).mean()


def _measure_pruning(runs_directory: Path, checks: Checks) -> list[Table]:
    templates = Templates()
    pruned_shares = []
    retained_shares = []
    detection_rates = []
    for rng in _create_generators():
        outcome, inputs, relevant_indices = sample_conjunction_stream(rng)
        (pool,), reading = jax.jit(templates.sequence)(outcome, inputs)

        # The best template's weights have a row for each step of the window. Column 0 is the outcome itself.
        weights = np.array(pool.inputs[pool.hits.argmax()]).reshape(templates.window, 1 + CONJUNCTION_INPUT_COUNT)
        is_connected = weights[:, 1:] > 0
        is_relevant_connected = is_connected[0, relevant_indices]
        # A new template connects to every input that was active in its window.
        mean_active_count = templates.window * inputs.sum(1).mean()
        initial_irrelevant_count = mean_active_count - len(relevant_indices) * inputs[:, relevant_indices].mean()
        pruned_shares.append(1 - (is_connected.sum() - is_relevant_connected.sum()) / initial_irrelevant_count)
        retained_shares.append(is_relevant_connected.mean())

        events = np.concatenate([outcome, inputs], 1)
        all_predictions = [
            reading.expected,
            jax.jit(predict_with_transition_table)(events),
            jax.jit(predict_with_associations)(events),
        ]
        detection_rates.append([_compute_detection_rate(predictions, outcome) for predictions in all_predictions])

    checks.check_bound(
        "3 inputs among 64: share of irrelevant connections pruned, >= 0.9",
        Quantity.from_mean_and_range(pruned_shares, 2),
        min(pruned_shares) >= 0.9,
    )
    checks.check_bound(
        "share of relevant connections retained, 1",
        Quantity.from_mean_and_range(retained_shares, 2),
        min(retained_shares) == 1,
    )
    row = _build_percent_row(
        "Outcomes of 3 inputs among 64 that are predicted, at 1% false alarms", np.array(detection_rates).T
    )
    return [Table(id="predictors", columns=PREDICTOR_COLUMNS, rows=[row])]


def _check_rivals_separate(templates: Templates, checks: Checks) -> None:
    """Check that templates which fire together share connections after a rule changes, and end with none shared."""

    def count_overlap(state: PoolHierarchy, events: Array) -> tuple[PoolHierarchy, Array]:
        state, _ = templates.step(state, events)
        return state, count_shared_connections(state[0])

    text = "ABCDBEFG" * 60
    events = jnp.asarray(encode_text(text + text.replace("G", "H")))
    _, shared_counts = jax.lax.scan(count_overlap, templates.empty(len(EVENT_NAMES)), events)
    peak_count = int(shared_counts.max())
    final_count = int(shared_counts[-100:].max())
    checks.check_bound(
        "connections shared by templates that fire together: some at the peak, and none in the last 100 steps",
        f"{peak_count} and {final_count}",
        peak_count > 0 and final_count == 0,
    )


def _list_proven_rules(state: PoolHierarchy) -> set[Rule]:
    """Return the rules that predict a predictable letter, and have been right more than 20 times."""
    return {
        (template.after, template.expect)
        for template in read(state, EVENT_NAMES)
        if template.right * template.predictions > 20 and template.expect[0] in PREDICTABLE_LETTERS
    }


def _measure_competition(runs_directory: Path, checks: Checks) -> list[Table]:
    templates = Templates(pool=24)
    _check_rivals_separate(templates, checks)

    run_sequence = jax.jit(templates.sequence)
    noise_alphabets = {"other events": NOISE_LETTERS, "all events": EVENT_NAMES}
    retained_shares: dict[str, list[float]] = {name: [] for name in noise_alphabets}
    texts = []
    for rng in _create_generators():
        training_text = sample_text(rng, VOCABULARY, 400)[:1000]
        trained_state, _ = run_sequence(encode_text(training_text))
        proven_rules = _list_proven_rules(trained_state)
        noise_texts = {name: sample_text(rng, alphabet, 1000) for name, alphabet in noise_alphabets.items()}
        for name, noise_text in noise_texts.items():
            final_state, _ = run_sequence(encode_text(noise_text), None, trained_state)
            survivors = read(final_state, EVENT_NAMES)
            if len(survivors) < templates.pool - 1:
                raise RuntimeError(f"The noise filled only {len(survivors)} of {templates.pool} templates.")
            surviving_rules = {(template.after, template.expect) for template in survivors}
            retained_shares[name].append(len(proven_rules & surviving_rules) / len(proven_rules))
        texts.append(training_text + noise_texts["all events"] + sample_text(rng, VOCABULARY, 100)[:100])

    for name, shares in retained_shares.items():
        checks.check_bound(
            f"share of proven templates retained through 1,000 steps of noise in {name}, 1",
            Quantity.from_mean_and_range(shares, 2),
            min(shares) == 1,
        )
    row = _compare_accuracy(
        checks,
        "Accuracy in the 100 steps after 1,000 steps of noise",
        texts,
        _score_final_words,
        templates,
        bound=("> 0.7", lambda scores: scores > 0.7),
    )
    return [Table(id="predictors", columns=PREDICTOR_COLUMNS, rows=[row])]


def _measure_agent(runs_directory: Path, checks: Checks) -> list[Table]:
    gem_run = train_preset(runs_directory, "sequences", "seeds=10")
    ablated_run = train_preset(runs_directory, "sequences", "seeds=10", "agent.templates.enabled=false")
    gru_run = train_sweep_winner(runs_directory, "tune_sequences", "gru", "seeds=10")
    intact_accuracies = evaluate_members(gem_run, "accuracy", 500)
    ablated_accuracies = evaluate_members(ablated_run, "accuracy", 500)
    intact_low, _ = compute_interval(intact_accuracies)
    _, ablated_high = compute_interval(ablated_accuracies)
    checks.check_bound(
        "sequences: the interval of GEM's accuracy is above the interval without templates",
        f"from {intact_low:.3f}, against up to {ablated_high:.3f}",
        intact_low > ablated_high,
    )
    accuracies_by_agent = {
        "GEM with templates": intact_accuracies,
        "GEM with its templates lesioned": evaluate_members(gem_run, "accuracy", 500, lesions=["templates"]),
        "GEM trained without templates": ablated_accuracies,
        "GRU, tuned by `gemjax sweep tune_sequences`": evaluate_members(gru_run, "accuracy", 500),
    }
    rows: list[Row] = [
        [label, Quantity.from_mean_and_interval(100 * accuracies, 1)]
        for label, accuracies in accuracies_by_agent.items()
    ]
    return [Table(id="agents", columns=["Agent", "Accuracy (%)"], rows=rows)]


def _time_step_in_microseconds(pool_size: int, events: np.ndarray) -> float:
    run_sequence = jax.jit(Templates(pool=pool_size).sequence)
    durations = []
    for _ in range(4):
        start_time = time.monotonic()
        jax.block_until_ready(run_sequence(events))
        durations.append(time.monotonic() - start_time)
    return 1e6 * min(durations[1:]) / len(events)  # the first call compiles


def _measure_speed(runs_directory: Path, checks: Checks) -> list[Table]:
    events = encode_text(sample_text(np.random.default_rng(0), EVENT_NAMES, 3000))
    step_times = [_time_step_in_microseconds(pool_size, events) for pool_size in POOL_SIZES]
    checks.check_bound(
        f"microseconds per step for pools of {POOL_SIZES}, at most 1.25 times linear growth",
        Quantity.from_values(step_times),
        step_times[-1] / step_times[0] <= 1.25 * POOL_SIZES[-1] / POOL_SIZES[0],
    )
    rows: list[Row] = [
        [f"Microseconds per step with {pool_size:,} templates", Quantity.from_values(step_time)]
        for pool_size, step_time in zip(POOL_SIZES, step_times, strict=True)
    ]
    return [Table(id="speed", columns=MEASURE_COLUMNS, rows=rows)]


SECTIONS = {
    "learning": _measure_learning,
    "pruning": _measure_pruning,
    "competition": _measure_competition,
    "agent": _measure_agent,
    "speed": _measure_speed,
}

if __name__ == "__main__":
    run_sections("templates", __doc__, SECTIONS)
