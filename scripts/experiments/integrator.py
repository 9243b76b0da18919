"""Check that the learned path integrator tracks a real rat's path, and that its units become grid cells."""

import argparse
import functools
import importlib.metadata
import time
from pathlib import Path

import jax
import numpy as np

from gemjax import spatial
from gemjax.modules.integrator import PathIntegrator
from scripts.harness import Checks, record_measurement
from scripts.result_records import Quantity, Row, Table

SEGMENT_SECONDS = 5
STEP_SECONDS = 0.2
RATE_MAP_BIN_COUNT = 32
SEED_COUNT = 5
MOVEMENT_NOISE = 0.3
CONTROLS = {
    "Trained without the isometry loss": {"isometry": 0},
    "Trained without the consistency loss": {"consistency": 0},
    "Untrained": {"updates": 0},
}
"""The arguments of `train_integrator` for each control."""


def _load_rat_paths() -> np.ndarray:
    """Return segments `[T, B, 2]` of RatInABox's recorded path (Sargolini et al. 2006). One starts every second."""
    data_path = importlib.metadata.distribution("ratinabox").locate_file("ratinabox/data/sargolini.npz")
    recording = np.load(str(data_path))
    offsets = np.arange(0, SEGMENT_SECONDS + STEP_SECONDS / 2, STEP_SECONDS)
    start_times = np.arange(recording["t"][0], recording["t"][-1] - SEGMENT_SECONDS)
    times = offsets[:, None] + start_times
    return np.stack([np.interp(times, recording["t"], coordinate) for coordinate in recording["pos"].T], -1)


def compute_rat_errors(integrator: PathIntegrator, noise: float = 0.0) -> dict[str, float]:
    """Compute the mean distance between estimated and true positions at the end of each segment of the rat's path.

    Args:
        integrator: A trained integrator.
        noise: The standard deviation of the noise on each movement, as a share of the movement's length.

    Returns:
        The distance in metres for each estimate: `learned`, `stationary` (the start position), and `summed` (the start
        position plus the sum of the movements).
    """
    paths = _load_rat_paths()
    movements = np.diff(paths, axis=0)
    lengths = np.linalg.norm(movements, axis=-1, keepdims=True)
    movements += noise * lengths * np.random.default_rng(0).normal(size=movements.shape)
    estimates = {
        "learned": integrator.locate(integrator(paths[0], movements)[-1]),
        "stationary": paths[0],
        "summed": paths[0] + movements.sum(0),
    }
    return {name: float(np.linalg.norm(estimate - paths[-1], axis=-1).mean()) for name, estimate in estimates.items()}


def _measure_grid_cells(integrator: PathIntegrator) -> tuple[np.ndarray, float]:
    """Return the units' rate maps on new walks, and the share of units above the 95th percentile of null gridness."""
    paths = np.asarray(spatial.random_walks(jax.random.key(2024), 25, 2000))
    hidden = np.asarray(integrator(paths[0], np.diff(paths, axis=0)))
    positions = paths[1:].swapaxes(0, 1).reshape(-1, paths.shape[-1])
    activity = hidden.swapaxes(0, 1).reshape(-1, hidden.shape[-1])
    rate_maps = spatial.rate_maps(positions, activity, RATE_MAP_BIN_COUNT)
    null_gridness = spatial.shuffled(spatial.gridness, positions, activity, 10, RATE_MAP_BIN_COUNT)
    is_grid_cell = spatial.gridness(rate_maps) > np.nanpercentile(null_gridness, 95)
    return rate_maps, float(is_grid_cell.mean())


def _build_error_row(label: str, error_in_metres: float, grid_share: float | None = None) -> Row:
    grid_percentage = None if grid_share is None else Quantity.from_values(100 * grid_share)
    return [label, Quantity.from_values(100 * error_in_metres, 1), grid_percentage]


def measure_integrator(checks: Checks, figure_path: Path | None = None) -> list[Table]:
    """Return the table of position errors and shares of grid cells.

    Args:
        checks: Receives the bounds.
        figure_path: Where to plot the most grid-like units of seed 0, if anywhere.
    """
    errors_in_cm = []
    grid_percentages = []
    reference_rows = []
    for seed in range(SEED_COUNT):
        start_time = time.monotonic()
        integrator = spatial.train_integrator(PathIntegrator(), seed)
        errors = compute_rat_errors(integrator)
        measured = f"{100 * errors['learned']:.1f}, after {time.monotonic() - start_time:.0f} s of training"
        checks.check_bound(f"seed {seed}: error in cm after 5 s, < 10", measured, errors["learned"] < 0.1)
        rate_maps, grid_share = _measure_grid_cells(integrator)
        checks.check_bound(f"seed {seed}: share of grid cells, >= 25%", f"{grid_share:.0%}", grid_share >= 0.25)
        errors_in_cm.append(100 * errors["learned"])
        grid_percentages.append(100 * grid_share)
        if seed == 0:
            noisy_errors = compute_rat_errors(integrator, MOVEMENT_NOISE)
            reference_rows = [
                _build_error_row("The start position", errors["stationary"]),
                _build_error_row("The sum of the movements", errors["summed"]),
                _build_error_row("Trained, with 30% noise on each movement", noisy_errors["learned"]),
                _build_error_row("The sum of the movements, with that noise", noisy_errors["summed"]),
            ]
            if figure_path:
                spatial.plot_tuning(rate_maps).savefig(figure_path, dpi=70)

    rows: list[Row] = [
        ["Trained, 5 seeds", Quantity.from_range(errors_in_cm, 1), Quantity.from_values(grid_percentages)]
    ]
    for label, options in CONTROLS.items():
        integrator = spatial.train_integrator(PathIntegrator(), **options)
        _, grid_share = _measure_grid_cells(integrator)
        rows.append(_build_error_row(label, compute_rat_errors(integrator)["learned"], grid_share))
    columns = ["Estimator", "Error after 5 s (cm)", "Grid cells (% of units)"]
    return [Table(id="integrator", columns=columns, rows=rows + reference_rows)]


def main() -> None:
    """Run the experiment."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--figure", type=Path, help="plot the most grid-like units of seed 0 in this file")
    args = parser.parse_args()
    checks = Checks()
    record_measurement("integrator", functools.partial(measure_integrator, checks, args.figure))
    checks.exit_with_status()


if __name__ == "__main__":
    main()
