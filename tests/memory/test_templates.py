"""Prediction templates on streams with known rules. In a text, each letter is one event."""

from string import ascii_uppercase

import jax
import numpy as np
import pytest

from gemjax.templates import Templates, read

EVENT_NAMES = ascii_uppercase
STREAM_SEEDS = range(200, 204)


def encode_text(text):
    """Return one-hot events `[T, E]`."""
    return np.eye(len(EVENT_NAMES), dtype=np.float32)[[EVENT_NAMES.index(letter) for letter in text]]


def sample_text(rng, words, word_count):
    return "".join(rng.choice(list(words), word_count))


def run_sequence(templates, signals, causes=None, state=None):
    """Return the results of `templates.sequence` as NumPy arrays."""
    return jax.device_get(jax.jit(templates.sequence)(signals, causes, state))


def learn_rules(templates, text):
    state, _ = run_sequence(templates, encode_text(text))
    return read(state, EVENT_NAMES)


def compute_hits(templates, texts):
    """Return a mask `[texts, T]` of the letters that were expected more strongly than every other letter."""
    events = np.stack([encode_text(text) for text in texts])
    _, reading = jax.jit(jax.vmap(templates.sequence))(events)
    expected = np.roll(np.asarray(reading.expected), 1, axis=1)
    actual_strength = (expected * events).sum(-1)
    best_other_strength = np.where(events > 0, -np.inf, expected).max(-1)
    return actual_strength > best_other_strength


def count_shared_connections(pool):
    """Return the number of inputs that are connected to more than one firing template."""
    firing_connection_mask = (pool.inputs > 0) & pool.is_firing[:, None]
    return (firing_connection_mask.sum(0) > 1).sum()


def test_one_occurrence_is_learned_regardless_of_earlier_events():
    hits = compute_hits(Templates(), ["KLABMNOAB", "PABQRSTAB"])
    assert hits[:, -1].all()
    assert not hits[:, 1:-1].any()


@pytest.fixture(scope="module")
def ending_hits():
    """Hits `[streams, words]` on the last letter, which depends on the first by a rule that reverses at word 60."""
    rngs = [np.random.default_rng(seed) for seed in STREAM_SEEDS]
    texts = [sample_text(rng, ["ABC", "DBE"], 60) + sample_text(rng, ["ABE", "DBC"], 60) for rng in rngs]
    return compute_hits(Templates(), texts)[:, 2::3]


def test_context_distinguishes_two_endings(ending_hits):
    assert ending_hits[:, 20:60].mean() > 0.95


def test_first_word_after_reversal_is_mispredicted(ending_hits):
    assert not ending_hits[:, 60].any()


def test_reversed_rule_is_relearned(ending_hits):
    assert ending_hits[:, 80:].mean() > 0.95


def test_rule_is_formatted_as_sentence():
    best_rule = learn_rules(Templates(window=1), "AB" * 20)[0]
    assert str(best_rule) == "after A, expect B; right 100% of 19 times"


def test_formatted_rule_shows_simultaneous_events_and_empty_steps():
    events = np.tile(np.float32([[1, 1, 0], [0, 0, 0], [0, 0, 1]]), (9, 1))
    state, _ = run_sequence(Templates(window=2), events)
    sentences = [str(rule) for rule in read(state, "ABC")]
    assert "after A and B then anything, expect C; right 100% of 8 times" in sentences


def test_read_rejects_wrong_number_of_names():
    with pytest.raises(ValueError, match="expected 3 names"):
        read(Templates().empty(3), "AB")


def test_irrelevant_inputs_are_pruned():
    # The outcome follows the conjunction of 3 of the 64 causes.
    rng = np.random.default_rng(STREAM_SEEDS[0])
    relevant_indices = rng.choice(64, 3, replace=False)
    causes = rng.random((600, 64)) < 0.15
    causes[:, relevant_indices] |= rng.random((600, 1)) < 0.1
    outcome = np.append(False, causes[:-1, relevant_indices].all(1))
    state, _ = run_sequence(Templates(), np.float32(outcome[:, None]), np.float32(causes))
    best_rule = read(state, ["outcome", *range(64)])[0]
    relevant_names = tuple(str(index) for index in sorted(relevant_indices))
    assert best_rule.after == (relevant_names,)
    assert best_rule.right > 0.9


def test_irrelevant_outputs_are_pruned():
    events = np.zeros((60, 8), np.float32)
    events[::2, 0] = 1
    events[1::2, 1] = 1
    events[1, 5] = 1  # coincides with event 1 only on the step that recruits the template
    state, _ = run_sequence(Templates(window=1), events)
    assert {rule.expect for rule in read(state) if rule.after == (("0",),)} == {("1",)}


@pytest.fixture(scope="module")
def competition_states():
    """The states just after the successor of A changes from B to C, and after ten more occurrences of AC."""
    templates = Templates(pool=8, window=1)
    early_state, _ = run_sequence(templates, encode_text("AB" * 10 + "ACA"))
    late_state, _ = run_sequence(templates, encode_text("CA" * 10), state=early_state)
    return early_state, late_state


def test_losing_template_loses_shared_connection(competition_states):
    early_state, late_state = competition_states
    assert count_shared_connections(early_state[0]) == 1
    assert count_shared_connections(late_state[0]) == 0


def test_losing_template_is_freed(competition_states):
    _, late_state = competition_states
    assert [rule.expect for rule in read(late_state, EVENT_NAMES) if rule.after == (("A",),)] == [("C",)]


def test_reliable_templates_survive_when_noise_fills_pool():
    noise = sample_text(np.random.default_rng(STREAM_SEEDS[0]), EVENT_NAMES, 600)
    rules = learn_rules(Templates(pool=12, window=1), "ABC" * 30 + noise)
    assert len(rules) >= 11
    assert {(rule.after[0][0], *rule.expect) for rule in rules} >= {("A", "B"), ("B", "C")}


def compute_distant_ending_accuracy(templates):
    """Return the accuracy on a last letter that depends on the letter 7 steps earlier, in the last 50 of 100 words."""
    texts = [sample_text(np.random.default_rng(seed), ["AFGHIJKC", "DFGHIJKE"], 100) for seed in STREAM_SEEDS]
    return compute_hits(templates, texts)[:, 407::8].mean()


@pytest.mark.long
def test_one_level_cannot_use_context_beyond_its_window():
    assert compute_distant_ending_accuracy(Templates(pool=32, window=3, levels=1)) < 0.65


@pytest.mark.long
def test_two_levels_use_context_beyond_their_window():
    assert compute_distant_ending_accuracy(Templates(pool=16, window=3, levels=2)) > 0.9


@pytest.fixture(scope="module")
def weak_signal_reading():
    """The reading of ABAB...A, followed by one step on which B and C are both below the detection threshold."""
    weak_signals = 0.35 * (encode_text("B") + encode_text("C"))
    _, reading = run_sequence(Templates(), np.concatenate([encode_text("AB" * 10 + "A"), weak_signals]))
    return reading


def test_weak_signal_is_detected_only_if_expected(weak_signal_reading):
    assert np.flatnonzero(weak_signal_reading.events[-1]).tolist() == [EVENT_NAMES.index("B")]


def test_surprise_falls_as_event_becomes_expected(weak_signal_reading):
    assert weak_signal_reading.surprise[1].max() == 1
    assert weak_signal_reading.surprise[-2].max() < 0.1


@pytest.fixture(scope="module")
def random_stream_results():
    """The final states and the readings of six random streams, whose event probabilities rise from 0 to 1."""
    event_probabilities = np.linspace(0, 1, 6)[:, None, None]
    signals = np.float32(np.random.default_rng(STREAM_SEEDS[1]).random((6, 300, 9)) < event_probabilities)
    templates = Templates(pool=5, window=4, levels=2)
    return jax.device_get(jax.jit(jax.vmap(templates.sequence))(signals))


def test_expectations_stay_between_0_and_1(random_stream_results):
    _, reading = random_stream_results
    assert reading.expected.min() >= 0
    assert reading.expected.max() <= 1


def test_stream_without_events_creates_no_expectation(random_stream_results):
    _, reading = random_stream_results
    assert not reading.expected[0].any()


@pytest.mark.parametrize("level", [0, 1], ids="level_{}".format)
def test_pool_invariants_hold_on_random_streams(random_stream_results, level):
    state, _ = random_stream_results
    pool = state[level]
    assert pool.inputs.min() >= 0
    assert pool.inputs.max() <= 2
    assert (pool.hits <= pool.shots).all()
    np.testing.assert_array_equal(pool.inputs.any(-1), pool.outputs.any(-1))


def test_flop_count_is_linear_in_pool_size():
    def count_flops(pool_size):
        templates = Templates(pool=pool_size, levels=2)
        state = jax.eval_shape(lambda: templates.empty(8))
        return jax.jit(templates.step).lower(state, np.zeros(8)).cost_analysis()["flops"]

    assert 9 < count_flops(1000) / count_flops(100) <= 10


def test_shape_error_names_expected_shapes():
    with pytest.raises(ValueError, match=r"shapes \(\(3,\), \(0,\)\)"):
        Templates().step(Templates().empty(3), np.zeros((2, 3)))


def test_zero_window_is_rejected():
    with pytest.raises(ValueError, match="window"):
        Templates(window=0)
