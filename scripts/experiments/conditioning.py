"""Check GEM's dopamine signal in the Pavlovian conditioning protocols, and plot it."""

import functools
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from gemjax import motivation
from gemjax.tasks.conditioning import CUE_TICK, OUTCOME_TICK
from scripts.experiments.common import train_preset
from scripts.harness import Checks, create_parser, record_measurement
from scripts.result_records import Quantity, Row, Table

LATE_TRIALS = slice(-11, -1)
"""The last ten trials of a protocol's second phase. The final trial is a test of cue B."""


def _average_late_dopamine(protocol: Mapping[str, np.ndarray], tick: int, is_rewarded: bool | None = None) -> float:
    """Return the mean dopamine at `tick` in `LATE_TRIALS`, optionally only in rewarded or unrewarded trials."""
    dopamine = protocol["dopamine"][:, LATE_TRIALS, tick]
    if is_rewarded is not None:
        dopamine = dopamine[protocol["rewarded"][:, LATE_TRIALS] == is_rewarded]
    return float(dopamine.mean())


def _average_test_dopamine(protocol: Mapping[str, np.ndarray]) -> float:
    """Return the mean dopamine at the cue of the final trial."""
    return float(protocol["dopamine"][:, -1, CUE_TICK].mean())


def measure_dopamine(runs_directory: Path, checks: Checks, figure_path: Path) -> list[Table]:
    """Return the table of dopamine responses.

    Args:
        runs_directory: The directory of reusable runs.
        checks: Receives the bounds.
        figure_path: Where to save the plot of all protocols.
    """
    protocols = motivation.condition(train_preset(runs_directory, "conditioning"))
    motivation.plot_conditioning(protocols).savefig(figure_path, dpi=80)

    acquisition = protocols["acquisition"]
    partial = protocols["partial"]
    aversive = protocols["aversive"]
    responses = [  # protocol, event, dopamine, lower bound, upper bound
        ("Acquisition", "cue", _average_late_dopamine(acquisition, CUE_TICK), 0.9, 1.1),
        ("Acquisition", "outcome", _average_late_dopamine(acquisition, OUTCOME_TICK), -0.2, 0.2),
        ("Extinction", "cue", _average_late_dopamine(protocols["extinction"], CUE_TICK), -0.2, 0.2),
        ("50% reward", "cue", _average_late_dopamine(partial, CUE_TICK), 0.4, 0.6),
        ("50% reward", "reward", _average_late_dopamine(partial, OUTCOME_TICK, is_rewarded=True), 0.4, 0.6),
        ("50% reward", "omission", _average_late_dopamine(partial, OUTCOME_TICK, is_rewarded=False), -0.6, -0.4),
        ("Aversive", "cue", _average_late_dopamine(aversive, CUE_TICK), -1.1, -0.8),
        ("Aversive", "outcome", _average_late_dopamine(aversive, OUTCOME_TICK), -1.1, -0.5),
        ("Blocking", "cue B alone", _average_test_dopamine(protocols["blocking"]), -0.1, 0.1),
        ("Compound cue without pretraining", "cue B alone", _average_test_dopamine(protocols["compound"]), 0.4, 0.6),
    ]
    rows: list[Row] = []
    for label, event, dopamine, low, high in responses:
        quantity = Quantity.from_values(dopamine, 2)
        checks.check_bound(f"{label}, dopamine at {event}, {low} to {high}", quantity, low < dopamine < high)
        rows.append([label, event, quantity])
    return [Table(id="dopamine", columns=["Protocol", "Event", "Dopamine"], rows=rows)]


def main() -> None:
    """Run the experiment."""
    parser = create_parser(__doc__)
    parser.add_argument("--figure", type=Path, default=Path("conditioning.png"), help="where to save the plot")
    args = parser.parse_args()
    checks = Checks()
    record_measurement("conditioning", functools.partial(measure_dopamine, args.runs, checks, args.figure))
    checks.exit_with_status()


if __name__ == "__main__":
    main()
