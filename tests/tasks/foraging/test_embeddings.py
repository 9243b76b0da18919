"""Reading the table of place embeddings."""

import numpy as np
import pytest
from floor_plans import EMBEDDING_TABLE, EMBEDDINGS

from gemjax import InputError
from gemjax.tasks.foraging.embeddings import read_embeddings

PLACES = ["Küche", "hall", "007"]

EQUIVALENT_TABLES = {
    "plain": EMBEDDING_TABLE,
    "byte_order_mark_and_crlf": "\ufeff" + EMBEDDING_TABLE.replace("\n", "\r\n"),
    "carriage_returns": EMBEDDING_TABLE.replace("\n", "\r"),
    "cp1252": EMBEDDING_TABLE.encode("cp1252"),
    "utf_16": EMBEDDING_TABLE.encode("utf-16"),
    "r_row_names": '"place" "feature0" "feature1"\n"1" "Küche" 0.5 -1.25\n"2" "hall" 2 0\n"3" "007" 3.5 1e-3\n',
    "semicolons_and_decimal_commas": "sep=;\n" + EMBEDDING_TABLE.replace(",", ";").replace(".", ","),
    "tabs_and_upper_case": EMBEDDING_TABLE.replace(",", "\t").upper(),
    "spaces": EMBEDDING_TABLE.replace(",", "   "),
    "title_and_blank_lines": "Features by place,,\n,,\n" + EMBEDDING_TABLE.replace("\n", ",\n\n"),
    "reordered_with_extra_columns": (
        ',Feature1, Place ,state,feature0\n0,0.001,7,NY,3.5\n1,0,"hall",NY,2\n2,-1.25,Ku\u0308che,NY,0.5'
    ),
}
INVALID_TABLES = {
    "unknown_place": (
        EMBEDDING_TABLE.replace("hall", "hal"),
        "line 3: the arena has no place 'hal'. Did you mean 'hall'",
    ),
    "missing_row": (EMBEDDING_TABLE.replace("hall,2,0\n", ""), "no row for the place 'hall'"),
    "duplicate_row": (EMBEDDING_TABLE + "hall,1,1\n", "line 5: a second row for the place 'hall'"),
    "empty_cell": (EMBEDDING_TABLE.replace("2,0", "2,"), "line 3, column 'feature1': expected a number"),
    "nan_cell": (EMBEDDING_TABLE.replace("2,0", "2,nan"), "line 3, column 'feature1': expected a number"),
    "extra_cell": (EMBEDDING_TABLE.replace("0.5", "0,5"), "line 2: 4 cells"),
    "ambiguous_comma": (EMBEDDING_TABLE.replace("2,0", '"2,000",0'), "decimals or thousands"),
    "missing_place_column": (EMBEDDING_TABLE.replace("place", "room"), "no header"),
    "duplicate_column": (EMBEDDING_TABLE.replace("feature1", "Feature0"), "two columns are named"),
    "xlsx": (b"PK\x03\x04\x14\x00", "CSV UTF-8"),
    "unclosed_quote": (EMBEDDING_TABLE.replace("hall", '"hall'), "line 3: a quote"),
}


def parse_table(content, directory):
    path = directory / "table.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_embeddings(path, PLACES)


@pytest.mark.parametrize("content", EQUIVALENT_TABLES.values(), ids=EQUIVALENT_TABLES)
def test_equivalent_table_gives_same_embeddings(content, tmp_path):
    np.testing.assert_allclose(parse_table(content, tmp_path), EMBEDDINGS)


@pytest.mark.parametrize(("content", "message"), INVALID_TABLES.values(), ids=INVALID_TABLES)
def test_error_states_why_table_is_invalid(content, message, tmp_path):
    with pytest.raises(InputError, match=message):
        parse_table(content, tmp_path)


def test_point_before_three_digits_is_decimal_point_in_semicolon_table(tmp_path):
    embeddings = parse_table("place;odour\nKüche;1.250\nhall;2.500\n007;3.125\n", tmp_path)
    assert embeddings.tolist() == [[1.25], [2.5], [3.125]]
