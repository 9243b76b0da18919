"""The gate's decisions to engage, hold or ignore each option in a sequence."""

import jax
import numpy as np

from gemjax.motivation import Gate, Outlook, Search

CUE_VALUES = [0.3, 0.6, 0.4, 0.9]
FAMILIAR_OUTLOOK = Outlook(offered=np.array([[1.0, 1, 1, 0]]), doubt=np.zeros(1))  # the best cue is never offered

weigh_option = jax.jit(Gate.weigh, static_argnums=0)


def collect_decisions(gate, cue_values, option_indices, outlook=None, remaining_steps=100):
    """Return the name of the gate's decision on each of the options, which are shown in order."""
    cue_count = len(cue_values)
    option_count = len(set(option_indices))
    search = Search.create_initial(1, cue_count)
    outlook = outlook or Outlook.create_initial(1, cue_count)
    decisions = []
    for option_index in option_indices:
        option_mask = np.arange(cue_count)[None] == option_index
        search, outlook, output = weigh_option(
            gate, search, outlook, option_mask, np.array([cue_values]), option_count, remaining_steps
        )
        decisions += [name for name in ("engage", "hold", "ignore") if getattr(output, name).item()]
    return decisions


def test_naive_gate_considers_every_option_before_engaging_best():
    decisions = collect_decisions(Gate(), CUE_VALUES, [0, 1, 2, 0, 1])
    assert decisions == ["hold", "hold", "ignore", "ignore", "engage"]


def test_experienced_gate_engages_best_expected_option_immediately():
    decisions = collect_decisions(Gate(), CUE_VALUES, [0, 1, 2], FAMILIAR_OUTLOOK)
    assert decisions[:2] == ["hold", "engage"]


def test_time_pressure_engages_first_option():
    decisions = collect_decisions(Gate(), CUE_VALUES, [0, 1, 2], FAMILIAR_OUTLOOK, remaining_steps=6)
    assert decisions[0] == "engage"


def test_gate_without_hold_engages_first_option_above_threshold():
    decisions = collect_decisions(Gate(hold=False, threshold=0.38), CUE_VALUES, [0, 2, 1])
    assert decisions[:2] == ["ignore", "engage"]


def test_option_without_positive_value_is_ignored_under_time_pressure():
    assert collect_decisions(Gate(), [-0.1, 0.0], [0, 1], remaining_steps=0) == ["ignore", "ignore"]


def test_first_engaged_option_is_best_in_any_order():
    rng = np.random.default_rng(0)
    for _ in range(8):
        cue_values = rng.permutation(np.linspace(0.2, 0.9, 5))
        option_indices = [*range(5)] * 2
        decisions = collect_decisions(Gate(), cue_values, option_indices)
        assert option_indices[decisions.index("engage")] == cue_values.argmax()
