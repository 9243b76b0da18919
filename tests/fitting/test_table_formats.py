"""The separators, decimal marks, encodings and layouts that a table of trials can have."""

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from trial_tables import (
    DELAY_TRIALS,
    SCORES,
    SET_SIZES,
    format_delay_trials,
    format_table,
    format_trials,
    list_delay_trials,
)

from gemjax import InputError
from gemjax.fitting.reading import read_trial_columns

NUMBERED_COLUMNS = {"set_size": 1, "correct": 2}
DELIMITER_PAIRS = [(",", "."), (", ", "."), (";", ","), (";", "."), ("\t", ","), (" ", "."), ("   ", ",")]
SUBJECT_LABELS = ["1", "01", "1.1", "1.10", "NA", "Zoé", "Ann Lee", 'Jo "B"', "a,b;c", "90071992547409921"]


@settings(max_examples=150)
@given(
    delimiters=st.sampled_from(DELIMITER_PAIRS),
    title=st.sampled_from(["", "\ufeff", "Study 2: delay and correct answers\n\n", "Monkeys 2026{0}{0}\n"]),
    header=st.sampled_from(["", "subject{0}delay{0}correct", '"Subject"{0}"Delay"{0}"CORRECT"']),
    score_labels=st.sampled_from(["01", ("FALSE", "True"), ("miss", "hit"), ("0.0", "1.0"), ("inc", "cor")]),
    newline=st.sampled_from(["\n", "\r\n"]),
    is_numbered=st.booleans(),
)
def test_common_formats_give_the_same_trials(
    tmp_path_factory, delimiters, title, header, score_labels, newline, is_numbered
):
    separator, decimal_mark = delimiters
    text = title.format(separator) + format_delay_trials(separator, decimal_mark, header, score_labels, newline)
    path = tmp_path_factory.getbasetemp() / "common_format.csv"
    path.write_bytes(text.encode())
    options = {"subject": 1, "delay": 2, "correct": 3} if is_numbered or not header else {}

    columns, summary = read_trial_columns(path, circular=False, **options)

    assert list_delay_trials(columns) == DELAY_TRIALS
    assert summary.missing_count == 0


@settings(max_examples=200)
@given(
    trials=st.lists(
        st.tuples(st.sampled_from(SUBJECT_LABELS), st.sampled_from([0, 0.5, 2, 12.25, 990, 5990]), st.booleans()),
        min_size=2,
        max_size=8,
    ),
    names=st.sampled_from([("subject", "delay", "correct"), ("Participant", "Retention (ms)", "Probe.ACC")]),
    separator=st.sampled_from(",;\t "),
    decimal_mark=st.sampled_from(".,"),
    has_thousands_separator=st.booleans(),
    is_fully_quoted=st.booleans(),
    has_row_names=st.booleans(),
    title=st.sampled_from(["", "Study 2: delay and correct answers\n\n"]),
    newline=st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_saved_table_round_trips_unless_its_numbers_are_ambiguous(
    tmp_path_factory,
    trials,
    names,
    separator,
    decimal_mark,
    has_thousands_separator,
    is_fully_quoted,
    has_row_names,
    title,
    newline,
    encoding,
):
    def format_cell(cell):
        if is_fully_quoted or separator in cell or '"' in cell:
            return '"{}"'.format(cell.replace('"', '""'))
        return cell

    def format_row(cells):
        return separator.join(map(format_cell, cells)) + newline

    def format_number(value):
        text = f"{value:,}" if has_thousands_separator else str(value)
        return text.translate(str.maketrans(".,", ",.")) if decimal_mark == "," else text

    text = title + format_row(names)
    for index, (subject, delay, is_correct) in enumerate(trials):
        if has_row_names:
            text += f'"{index}"{separator}'
        text += format_row([subject, format_number(delay), str(int(is_correct))])
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    path.write_bytes(text.encode(encoding))

    delays = {delay for _, delay, _ in trials}
    if has_thousands_separator and 5990 in delays:
        # Without a semicolon, a decimal comma or `990` in the file, `5.990` is a valid decimal number.
        assume(decimal_mark == "." or separator == ";" or delays & {0.5, 12.25, 990})
        with pytest.raises(InputError, match="decimals or thousands"):
            read_trial_columns(path, circular=False)
    else:
        columns, _ = read_trial_columns(path, circular=False)
        assert list(zip(columns["subject"], columns["delay"], columns["correct"], strict=True)) == trials


def format_short_leading_rows(scores):
    return format_table({"size": SET_SIZES, "score": scores, "angle": [""] * 5 + [90] * 15}, " ", has_header=False)


def format_r_table(separator):
    """Return the output of R's `write.table`, whose header has no cell for the row names."""
    row_names = [f'"{number}"' for number in range(1, 21)]
    body = format_table({"row": row_names, "size": SET_SIZES, "score": SCORES}, separator, has_header=False)
    return f'"set_size"{separator}"correct"\n{body}'


def format_notes(notes_by_line):
    return format_trials("\t", note=[notes_by_line.get(line_number, "ok") for line_number in range(2, 22)])


IRREGULAR_TABLES = {
    "case_distinct_columns": (format_trials(Phase=["test"] * 20, phase=[2] * 20), {}),
    "multiline_cells": (format_trials(note=['"two\nlines, quoted"'] * 20), {}),
    "omitted_trailing_cells": (format_trials(note=[""] * 20).replace(",\n", "\n"), {}),
    "repeated_headers": (format_trials().replace("\n2,0", "\n\ufeffset_size,correct\n2,0"), {}),
    "ragged_rows": (
        "".join(f"{size} {score}{' 7' * size}\n" for size, score in zip(SET_SIZES, SCORES, strict=True)),
        NUMBERED_COLUMNS,
    ),
    "short_leading_rows": (format_short_leading_rows(SCORES), NUMBERED_COLUMNS),
    "short_leading_rows_with_labels": (
        format_short_leading_rows([["miss", "hit"][score] for score in SCORES]),
        NUMBERED_COLUMNS,
    ),
    "r_table_with_spaces": (format_r_table(" "), {}),
    "r_table_with_tabs": (format_r_table("\t"), {}),
    "r_table_with_commas": (format_r_table(","), {}),
}


@pytest.mark.parametrize(("text", "options"), IRREGULAR_TABLES.values(), ids=IRREGULAR_TABLES)
def test_irregular_layout_gives_every_trial(text, options, read_trials):
    columns = read_trials(text, **options)
    assert columns["set_size"].tolist() == SET_SIZES
    assert columns["correct"].tolist() == SCORES


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-32", "utf-8-sig"])
def test_encoding_is_detected(encoding, write_file):
    labels = ["zoé", "søren"] * 10
    path = write_file(".notes\n" + format_trials(subject=labels), encoding=encoding)
    columns, _ = read_trial_columns(path, circular=False)
    assert columns["subject"].tolist() == labels


@pytest.mark.parametrize("separator", [",", "\t", " "], ids=["comma", "tab", "space"])
def test_point_before_three_digits_is_a_decimal_point(separator, read_trials):
    text = format_table({"delay": ["1.500", "3.000"], "correct": [1, 0]}, separator)
    assert read_trials(text)["delay"].tolist() == [1.5, 3]


MALFORMED_TABLES = {
    "no_numbers": ("notes\n", {}, "no rows of numbers"),
    "unclosed_quote": (format_notes({9: '"tired'}), {}, "line 9: a quote"),
    "two_unclosed_quotes": (format_notes({9: '"tired', 15: '"bored'}), {}, "line 9: a quote"),
    "quote_closed_in_next_row": (format_notes({9: '"tired', 10: 'moved 2"'}), {}, "line 9: a quote"),
    "ambiguous_point_with_semicolons": (
        format_trials(";", delay=["5.990", "11.990"] * 10),
        {},
        "line 2, column 'delay': the point in '5.990'",
    ),
    "ambiguous_point_with_tabs": (
        format_trials("\t", delay=["990", "5.990"] * 10),
        {},
        "line 3, column 'delay': the point in '5.990'",
    ),
    "point_and_decimal_comma": (format_trials("\t", delay=["5.990"] * 20, rt=["0,5"] * 20), {}, "the point in '5.990'"),
    "comma_as_separator_and_decimal_mark": (
        format_delay_trials(",", decimal_mark=","),
        {"delay": "delay"},
        "4 cells, where the header has 3",
    ),
    "long_rows": ("trial,delay,correct\n1,2,1,0\n2,4,0,1\n", {}, "line 2: 4 cells, where the header has 3"),
    "short_row": ("set_size delay correct rt\n2 1 1 1\n2 1 1\n", {}, "line 3: 3 cells, where the header has 4"),
    "short_row_without_header": (
        "2 1 1\n" * 20 + "1 1\n",
        NUMBERED_COLUMNS,
        "line 21: 2 cells, where most rows have 3",
    ),
    "row_without_requested_column": (
        "2 1\n2 1 5\n" * 2,
        NUMBERED_COLUMNS | {"delay": 3},
        "line 1, column '3': the row ends before this column",
    ),
    "duplicate_column_name": ("delay,correct,delay\n1,1,2\n", {"delay": "delay"}, "two columns are named 'delay'"),
}


@pytest.mark.parametrize(("text", "options", "message"), MALFORMED_TABLES.values(), ids=MALFORMED_TABLES)
def test_malformed_table_is_rejected_with_its_cause(text, options, message, read_trials):
    with pytest.raises(InputError, match=message):
        read_trials(text, **options)


def test_padded_table_above_the_cell_limit_is_rejected(read_trials):
    with pytest.raises(InputError, match=r"line 2\) exceed the limit of 67,108,864 cells"):
        read_trials("delay,correct\n1,1" + "," * 10_000 + "\n" + "1,1\n" * 10_000)
