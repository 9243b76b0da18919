"""The reading of angular errors, and the inference of their unit."""

import numpy as np
import pytest
from trial_tables import SET_SIZES, format_table

from gemjax import InputError
from gemjax.fitting.data import TrialData
from gemjax.fitting.reading import read_trial_columns

ORIENTATION_LAYOUTS = ["unwrapped_errors", "wrapped_errors", "unwrapped_responses", "few_answers", "directions"]


def generate_orientations(layout):
    """Return a table of orientation reports, and their errors in radians on the full circle."""
    rng = np.random.default_rng(0)
    answers = rng.choice([0, 45, 90, 135], 400) if layout == "few_answers" else rng.integers(0, 180, 400)
    errors = rng.normal(0, 15, 400).round()
    responses = (answers + errors) % 180
    columns = {
        "unwrapped_errors": {"error": responses - answers},
        "wrapped_errors": {"error": errors},
        "unwrapped_responses": {"response": answers + errors, "answer": answers},
        "few_answers": {"response": answers + errors, "answer": answers},
        "directions": {"response": responses + rng.choice([0, 180], 400), "answer": answers + np.tile([0, 180], 200)},
    }[layout]
    return format_table({"set_size": SET_SIZES * 20} | columns), np.deg2rad(2 * errors)


@pytest.mark.parametrize("options", [{"error": 3}, {"response": 1, "answer": 2}], ids=["error", "response_and_answer"])
@pytest.mark.parametrize(
    ("period", "unit"),
    [(360, None), (2 * np.pi, None), (180, 180), (360, "Degrees")],
    ids=["inferred_degrees", "inferred_radians", "given_period", "given_name"],
)
def test_counts_do_not_depend_on_the_unit(period, unit, options, read_trials):
    answers = np.arange(0, 360, 9)
    errors = np.arange(-177, 180, 9)
    rows = np.column_stack([(answers + errors) % 360, answers, errors]) * period / 360
    text = "\n".join(",".join(f"{angle:.4f}" for angle in row) for row in rows)

    columns = read_trials(text, circular=True, unit=unit, **options)

    expected = TrialData.from_columns({"error": np.deg2rad(errors)})
    np.testing.assert_array_equal(TrialData.from_columns(columns).counts_by_fold, expected.counts_by_fold)


@pytest.mark.parametrize("layout", ORIENTATION_LAYOUTS)
def test_orientations_are_rejected_without_a_unit(layout, read_trials):
    with pytest.raises(InputError, match="--unit 180"):
        read_trials(generate_orientations(layout)[0], circular=True)


@pytest.mark.parametrize("layout", ORIENTATION_LAYOUTS)
def test_orientations_are_wrapped_to_the_given_unit(layout, read_trials):
    text, expected = generate_orientations(layout)
    errors = read_trials(text, circular=True, unit=180)["error"]
    np.testing.assert_allclose(np.exp(1j * errors), np.exp(1j * expected), atol=1e-9)


def test_errors_on_a_full_circle_need_no_unit(read_trials):
    rng = np.random.default_rng(0)
    expected = np.append(rng.vonmises(0, 8, 1600), rng.uniform(-np.pi, np.pi, 400))
    text = format_table({"set_size": SET_SIZES * 100, "error": np.rad2deg(expected)})
    np.testing.assert_allclose(read_trials(text, circular=True)["error"], expected)


@pytest.mark.parametrize(
    ("errors", "message"),
    [([-89, 40], "--unit 180"), ([-3, 4], "in doubt"), ([-30, 999], "line 3")],
    ids=["within_90_degrees", "degrees_or_radians", "out_of_range"],
)
def test_errors_without_a_clear_unit_are_rejected(errors, message, read_trials):
    with pytest.raises(InputError, match=message):
        read_trials(format_table({"size": [1, 2], "error": errors}), circular=True)


def test_files_with_different_angle_units_are_rejected(write_file):
    paths = [write_file("set_size,error\n1,170\n2,3\n", "a.csv"), write_file("set_size,error\n1,3.1\n", "b.csv")]
    with pytest.raises(InputError, match="some files exceed 2 pi"):
        read_trial_columns(paths, circular=True)
