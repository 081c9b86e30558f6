import io

import numpy as np
import pandas as pd
import pytest

from actune.errors import DataError
from workers.datasets.folds import fitted

HEADER = ["size", "colour", "count", "target"]
ROWS = [[f"{1000.25 + n}", ["red", "grün", ""][n % 3], "" if n == 4 else str(n), "ab"[n % 2]] for n in range(30)]


def text(rows=ROWS, header=HEADER, delimiter=",", end="\n"):
    return "".join(delimiter.join(row) + end for row in [header, *rows])


def with_cell(row, column, value):
    return [
        [value if (r, c) == (row, column) else cell for c, cell in enumerate(cells)] for r, cells in enumerate(ROWS)
    ]


@pytest.fixture
def read(prepare, data_dir):
    def read(content, name="t.csv", **settings):
        (data_dir / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return prepare("table", path=name, **settings)

    return read


def test_numeric_categorical_and_missing_values(read):
    prepared = read(text())
    stored = np.fromfile(prepared.examples_file, np.float32)
    rows = sorted(stored.reshape(30, -1).tolist())
    assert prepared.classes == ["a", "b"]
    # size; grün, red, no colour; count, no count
    assert rows[:3] == [[1000.25, 0, 1, 0, 0, 0], [1001.25, 1, 0, 0, 1, 0], [1002.25, 0, 0, 1, 2, 0]]
    assert np.isnan(rows[4][4]) and rows[4][5] == 1


FRAME = pd.read_csv(io.StringIO(text()))


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + text(end="\r\n"),
        text(delimiter="\t"),
        text(delimiter=";").replace(".", ","),
        "sep=;\n" + text(delimiter=";").replace(".", ",").replace("\n10", "\n1.0"),
        "Samples, spring\n\n" + text().replace("\n1005", "\n,,,\n\n1005") + "\n\n",
        text(delimiter=" , "),
        text(end=",,\n"),
        text([[f'"{cell}"' for cell in row] for row in ROWS]),
        text([[f'"${float(row[0]):,.2f}"', *row[1:]] for row in ROWS]),
        text(with_cell(4, 2, "N/A")),
        text(ROWS[:10]) + text(ROWS[10:]),
        text().replace("ü", "u\u0308"),
        FRAME.to_csv(),
    ],
    ids=range(13),
)
def test_files_as_people_save_them_give_the_clean_result(read, content):
    assert read(content, "saved.csv").fingerprint == read(text()).fingerprint


def test_parquet_and_another_encoding(read):
    clean = read(text()).fingerprint
    assert read(FRAME.set_axis(np.arange(30)[::-1] ** 2).to_parquet(), "t.parquet").fingerprint == clean
    assert read(text().encode("cp1252"), encoding="cp1252").fingerprint == clean


def test_numeric_labels_are_one_class_however_spelled(read):
    assert read(text([[*row[:3], ["1", "1.0", "10", "2"][n % 4]] for n, row in enumerate(ROWS)])).classes == [
        "1",
        "2",
        "10",
    ]


AMBIGUOUS = text([[f"1.{n:03}", *row[1:]] for n, row in enumerate(ROWS)], delimiter=";")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (text(with_cell(6, 0, "12 cm")), "row 8: '12 cm' in column 'size' is not a number"),
        (text(with_cell(6, 0, '"1,5"')), "row 8: '1,5' in column 'size' has another decimal mark"),
        (AMBIGUOUS, "row 2: '1.000' in column 'size' could have a decimal mark or a thousands separator"),
        (text(with_cell(6, 3, "")), "row 8: the target is missing"),
        (text(with_cell(6, 3, "A")), "differ only in letter case"),
        (text(with_cell(6, 0, "1,5")), "row 8: 5 cells where the header has 4"),
        (text(with_cell(6, 1, '"red')), "badly quoted"),
        (text(header=["size", "colour", "count", "targets"]), "did you mean `targets`"),
        (text(header=["size", "size", "count", "target"]), "more than one column named 'size'"),
        (text([[f"a note on day {n}", *row[1:]] for n, row in enumerate(ROWS)]), "list it under `ignore`"),
        (text([[f"{n}.5kg", *row[1:]] for n, row in enumerate(ROWS)]), "turn it into numbers"),
        (text([]), "no rows"),
        (text().encode("cp1252"), "not utf-8 text"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) and "\n" not in value else "",
)
def test_an_ambiguous_or_broken_table_names_the_row_or_column(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_settings_settle_what_the_file_leaves_open(read):
    assert fitted(read(AMBIGUOUS, decimal=","), 0).mean[0] > 1000 > fitted(read(AMBIGUOUS, decimal="."), 0).mean[0]
    assert read(text(), ignore=["size", "count"]).shape == [3]


def test_an_empty_file_is_called_empty(read):
    with pytest.raises(DataError, match="t.csv is empty"):
        read("\n")
