"""Small tables of human trials, as text."""

SET_SIZES = [2, 4] * 10
SCORES = [0, 1, 1, 1, 1] * 4
SUBJECTS = ["a"] * 10 + ["b"] * 10

DELAY_TRIALS = [(1 + index % 2, [0.5, 2, 12.25][index % 3], index % 4 > 0) for index in range(24)]
"""The subject, the delay and the score of each trial."""


def format_table(columns, separator=",", has_header=True):
    rows = list(zip(*columns.values(), strict=True))
    if has_header:
        rows.insert(0, list(columns))
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def format_trials(separator=",", **columns):
    """Return a table of `SET_SIZES` and `SCORES`, with `columns` added or replaced."""
    return format_table({"set_size": SET_SIZES, "correct": SCORES} | columns, separator)


def format_delay_trials(
    separator=",", decimal_mark=".", header="subject{0}delay{0}correct", score_labels="01", newline="\n"
):
    """Return a table of `DELAY_TRIALS`, with a blank line after the fifth trial and a row of empty cells at the end."""
    lines = [header.format(separator)] if header else []
    rows = [
        separator.join([str(subject), str(delay).replace(".", decimal_mark), score_labels[is_correct]])
        for subject, delay, is_correct in DELAY_TRIALS
    ]
    lines += [*rows[:5], "", *rows[5:], separator * 2, ""]
    return newline.join(lines)


def list_delay_trials(columns):
    """Return the columns from `read_trial_columns` in the form of `DELAY_TRIALS`."""
    return list(zip(map(int, columns["subject"]), columns["delay"], columns["correct"], strict=True))
