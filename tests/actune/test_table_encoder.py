import datetime
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from actune.errors import DataError
from actune.tables import Encoder

COLUMNS = [
    {"name": "size", "categories": None, "missing_flag": False},
    {"name": "colour", "categories": ["blue", "red"], "missing_flag": True},
    {"name": "shape", "categories": ["flat", "round"], "missing_flag": False},
]
ROW = {"size": 2, "colour": "Red", "shape": "flat"}


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, [2, 0, 1, 0, 1, 0]),
        ({"size": True}, [1, 0, 1, 0, 1, 0]),
        ({"size": "1.234,5"}, [1234.5, 0, 1, 0, 1, 0]),
        ({"colour": "green", "shape": 7}, [2, 0, 0, 0, 0, 0]),
        *[(dict.fromkeys(ROW, gap), [np.nan, 0, 0, 1, 0, 0]) for gap in (None, np.nan, pd.NA, "?")],
    ],
)
def test_one_row_with_new_or_missing_values(change, expected):
    encoded = Encoder(COLUMNS).encode(ROW | change)
    assert encoded.dtype == np.float64
    np.testing.assert_array_equal(encoded, [expected])


def test_no_rows_give_no_features():
    assert Encoder(COLUMNS).encode([]).shape == (0, 6)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"size": 1}], "lack columns that the model needs: 'colour', 'shape'"),
        ([ROW | {"size": "big"}], "'big' in column 'size' is not a number"),
        ([ROW | {"size": np.inf}], "'inf' in column 'size' is not a number"),
        ([ROW | {"size": "1,234"}], "decimal mark or a thousands separator"),
        ([ROW | {"Size": 3}], "more than one column named 'size'"),
        ("rows.csv", "must be a DataFrame"),
    ],
)
def test_bad_rows_are_refused_by_column(rows, message):
    with pytest.raises(DataError, match=message):
        Encoder(COLUMNS).encode(rows)


def test_a_given_decimal_mark_settles_text_and_leaves_numbers_alone():
    encoder = Encoder(COLUMNS[:1], decimal=",")
    assert encoder.encode({"size": ["1,234", "1.234"]}).tolist() == [[1.234], [1234]]
    assert encoder.encode({"size": [1.234]}).tolist() == [[1.234]]


@pytest.mark.parametrize("day", ["02/01/1970", "1970-01-02", datetime.date(1970, 1, 2), pd.Timestamp("1970-01-02")])
def test_a_date_is_read_in_the_order_that_training_had(day):
    as_time = {"name": "day", "categories": None, "missing_flag": False, "time": "dmy"}
    np.testing.assert_array_equal(Encoder([as_time]).encode({"day": [day, None]}), [[86400], [np.nan]])


def test_parsed_dates_find_their_categories():
    as_categories = {"name": "day", "categories": ["2024-01-01", "2024-01-02"], "missing_flag": False}
    assert Encoder([as_categories]).encode({"day": pd.to_datetime(["2024-01-02"])}).tolist() == [[0, 1]]


def test_listing_the_data_sets_loads_no_table_library():
    script = "import sys, actune, workers.datasets.tables; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
