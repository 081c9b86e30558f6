"""What the table reader understands of targets, headers, row numbers, dates and packed files."""

import gzip
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from actune.errors import DataError, SettingError
from actune.tables import Encoder
from workers.datasets import DATASETS, packed
from workers.datasets.source import SUBSET_OPTIONS
from workers.datasets.targets import guess_task

COUNT = 60
RANDOM = np.random.default_rng(0)
NOISE = RANDOM.normal(size=COUNT).round(3)
SORTED = np.repeat(["a", "b"], COUNT // 2)
SHUFFLED = RANDOM.permutation(COUNT)
PLAIN = pd.DataFrame({"noise": NOISE, "colour": np.resize(["red", "blue", "green"], COUNT), "target": SORTED})


def open_source(path, task=None, **given):
    settings = DATASETS.complete({"name": "table", "path": str(path), **given})
    own = {key: value for key, value in settings.items() if key not in ("name", "path", *SUBSET_OPTIONS)}
    return DATASETS["table"].factory(path, task=task, **own)


def features(source):
    part = source.parts["train"]
    return np.concatenate(list(part.read(np.arange(len(part.labels)))))


def contents(source):
    return features(source).tolist(), source.parts["train"].labels.tolist(), source.preprocessing


@pytest.fixture
def read(tmp_path):
    def read(table, **settings):
        text = table if isinstance(table, str) else pd.DataFrame(table).to_csv(index=False)
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return open_source(tmp_path / "t.csv", **settings)

    return read


def labelled(*labels):
    return {"noise": NOISE, "target": np.resize(labels, COUNT)}


def with_first(name, values):
    return {name: values, "noise": NOISE, "target": SORTED}


@pytest.mark.parametrize("others", [("cat", "dog"), ("0", "1"), ("yes", "no")])
@pytest.mark.parametrize("missing", ["", "NA", "n/a", "NULL", "None", "<NA>", "NaN", "?", "-", ".", "\\N"])
def test_a_missing_target_is_refused_however_it_is_spelled(read, others, missing):
    with pytest.raises(DataError, match="row 4: the target is missing"):
        read(labelled(*others, missing))


@pytest.mark.parametrize(
    "labels",
    [("none", "mild", "severe"), ("None", "Mild"), ("+", "-"), ("A", "A+", "A-"), ("1-2", "12", "more"), ("a", "ä")],
)
def test_real_classes_are_not_taken_for_gaps_or_twins(read, labels):
    assert read(labelled(*labels)).classes()[0] == sorted(labels)


@pytest.mark.parametrize(
    "labels",
    [
        ("good", "good."),
        ("non-smoker", "non smoker"),
        ("café", "cafe"),
        ("ok", "'ok'"),
        ("ok", "ok\u200b"),
        ("2.3", "2.30"),
        ("07", "7"),
        ("1e3", "1000"),
        ("9007199254740992", "9007199254740993"),
    ],
)
def test_near_twin_labels_are_refused_by_name_unless_declared_exact(read, labels):
    with pytest.raises(DataError, match="exact_labels") as refusal:
        read(labelled(*labels, "5"))
    assert all(repr(label) in str(refusal.value) for label in labels)
    assert read(labelled(*labels), exact_labels=True).classes()[0] == sorted(labels)


def test_near_twin_categories_are_pointed_out(read):
    [note] = read(with_first("town", np.resize(["Bergen", "Bergen.", "Oslo"], COUNT))).notes
    assert "'bergen' and 'bergen.' are two categories" in note


def test_na_can_be_declared_a_class_but_an_empty_cell_cannot(read):
    assert read(labelled("EU", "NA"), exact_labels=True).classes()[0] == ["EU", "NA"]
    with pytest.raises(DataError, match="the target is missing"):
        read(labelled("EU", "NA", ""), exact_labels=True)


def test_amounts_are_regression_targets_in_their_own_units(read):
    prices = 1000 + 50 * SHUFFLED
    source = read({"noise": NOISE, "target": [f"${price:,}.00" for price in prices]})
    assert (source.task, source.targets) == ("regression", ["target"])
    assert source.parts["train"].labels.dtype == np.float64
    assert source.parts["train"].labels.tolist() == prices[:, None].tolist()
    with pytest.raises(DataError, match="measurements, not class labels"):
        read({"noise": NOISE, "target": prices}, task="classification")


def test_several_targets_keep_the_order_given_and_their_decimal_commas(read):
    frame = pd.DataFrame({"size": SHUFFLED, "low": NOISE, "high": NOISE + 1})
    source = read(frame.to_csv(index=False, sep=";", decimal=","), target=["high", "low"])
    assert source.targets == ["high", "low"]
    assert source.columns == {"size": "number", "low": "target", "high": "target"}
    np.testing.assert_array_equal(source.parts["train"].labels, frame[["high", "low"]])
    with pytest.raises(DataError, match="one `target` column"):
        read(frame, target=["high", "low"], task="classification")
    with pytest.raises(SettingError, match="target"):
        read(frame, target=[])


def test_a_few_numbers_are_classes_with_a_note_unless_the_task_is_given(read):
    grades = labelled(3, 4, 5, 5)
    assert read(grades, task="my_own").classes()[0] == ["3", "4", "5"]
    assert "task: regression" in read(grades).notes[0]
    assert read(grades, task="regression").parts["train"].labels[:2].tolist() == [[3], [4]]


@pytest.mark.parametrize(
    ("target", "task", "message"),
    [
        (["high", *NOISE[1:]], None, "row 2: 'high' in column 'target' is not a number"),
        ([f"{n} kg" for n in SHUFFLED], None, "too many to be classes"),
        (SORTED, "regression", "is not a number"),
        ([*SHUFFLED[1:], SHUFFLED[1:].sum()], None, "the last row holds the total"),
        ([4] * COUNT, "regression", "the same in every row"),
    ],
)
def test_a_target_that_is_neither_is_refused(read, target, task, message):
    with pytest.raises(DataError, match=message):
        read({"noise": NOISE, "target": target}, task=task)


def test_numbers_with_leading_zeros_are_codes_and_not_amounts(read):
    codes = [f"{code:04}" for code in range(7, 250, 8)] * 6 + ["0007"] * 9
    assert len(read({"noise": np.resize(NOISE, len(codes)), "target": codes}).classes()[0]) == 31


def test_many_repeated_prices_are_not_classes_but_many_class_numbers_are():
    assert guess_task(np.repeat(np.arange(300) * 250.0 + 9000, 6)).task == "regression"
    assert guess_task(np.repeat(np.arange(300.0), 6)).task == "classification"


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}, {"sep": " "}])
def test_a_file_with_no_header_is_refused_until_that_is_said(read, form):
    text = PLAIN.to_csv(index=False, header=False, **form)
    for target in ("target", "a", "b", "red"):
        with pytest.raises(DataError, match="`header: false`") as refusal:
            read(text, target=target)
        assert str(NOISE[0])[2:] not in str(refusal.value)
    source = read(text, header=False)
    assert source.columns == {"column_1": "number", "column_2": "category", "column_3": "target"}
    assert contents(source)[:2] == contents(read(PLAIN))[:2]
    assert read(text, header=False, target="column_2").classes()[0] == ["blue", "green", "red"]


def test_a_target_that_matches_the_last_row_does_not_make_the_rest_a_title(read):
    with pytest.raises(DataError, match="`header: false`"):
        read("1.5,a\n2.5,b\n2.0,a\n1.7,c\n", target="c")


def test_errors_list_the_header_and_never_a_row(read):
    people = pd.DataFrame({"name": [f"Person {n}" for n in range(COUNT)], "age": SHUFFLED, "outcome": SORTED})
    for target in ("target", "a"):
        with pytest.raises(DataError, match="The columns are name, age, outcome"):
            read(people.to_csv(), target=target)
    with pytest.raises(DataError, match="The columns are name, age, outcome"):
        read("Visits, 2024\n" + people.to_csv(index=False))
    unusual = people.copy()
    unusual.loc[0, ["age", "outcome"]] = 999, "rare"
    for table in (people, people.drop(columns="age"), unusual):
        with pytest.raises(DataError, match="`header: false`") as refusal:
            read(table.to_csv(header=False, index=False))
        assert "Person" not in str(refusal.value)


@pytest.mark.parametrize("names", [["0", "1", "target"], ["0", "1", "2"], ["400", "410", "target"], ["u", "v", "a"]])
def test_unusual_headers_are_still_headers(read, names):
    frame = pd.DataFrame(zip(NOISE, -NOISE, SORTED, strict=True), columns=names)
    assert list(read(frame, target=names[-1]).columns) == names


def test_a_header_that_looks_like_data_can_be_declared(read):
    frame = pd.DataFrame({"0.5": NOISE, "0.7": -NOISE, "target": SORTED})
    with pytest.raises(DataError, match="`header: true`"):
        read(frame)
    assert read(frame, header=True).shape == (2,)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("Id", range(1, COUNT + 1)),
        ("PassengerId", SHUFFLED * 7 + 900),
        ("row_id", [f"{n}.0" for n in SHUFFLED]),
        ("Sr. No.", SHUFFLED),
        ("index", [*range(30), *range(30)]),
        ("patient", SHUFFLED + 1000),
        ("Nummer", range(1, COUNT + 1)),
        ("X", range(1, COUNT + 1)),
        ("Unnamed: 0", SHUFFLED * 3),
    ],
)
def test_row_numbers_are_left_out_and_listed_unless_kept(read, name, values):
    source = read(with_first(name, values))
    assert list(source.left_out) == [name] and "row numbers" in source.left_out[name]
    assert features(source)[:, 0].tolist() == NOISE.tolist()
    assert read(with_first(name, values), keep=[name]).shape == (2,)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("x", range(COUNT)),
        ("day", range(1, COUNT + 1)),
        ("built", range(1950, 1950 + COUNT)),
        ("logged", range(1_600_000_000, 1_600_000_000 + COUNT)),
        ("atomic number", SHUFFLED + 1),
        ("acid", SHUFFLED),
        ("store_id", SHUFFLED % 4),
    ],
)
def test_real_features_that_count_are_used(read, name, values):
    assert features(read(with_first(name, values)))[:, 0].tolist() == list(values)


def test_every_column_is_either_used_or_listed(read):
    frame = PLAIN.assign(code=[f"{n:04}-QX" for n in SHUFFLED], blank="", remark="fine").iloc[SHUFFLED[:50]]
    source = read(frame.rename_axis("Unnamed: 0").reset_index().to_csv(), ignore=["remark"])
    assert source.columns == {"noise": "number", "colour": "category", "target": "target"}
    assert {name: reason.split()[0] for name, reason in source.left_out.items()} == {
        "Unnamed: 0.1": "row",
        "Unnamed: 0": "row",
        "code": "an",
        "blank": "empty",
        "remark": "listed",
    }


def test_r_leaves_the_row_names_out_of_its_header(read):
    text = PLAIN.set_axis(range(1, COUNT + 1)).to_csv(sep=" ", index_label=False, quoting=2)
    assert contents(read(text)) == contents(read(PLAIN))


MOMENTS = pd.Series(pd.date_range("2023-12-20 09:30", periods=COUNT, freq="37h"))
SECONDS = (MOMENTS - pd.Timestamp(0)).dt.total_seconds().to_numpy()


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        *[
            (layout, SECONDS // 86400 * 86400)
            for layout in ("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%m/%d/%y", "%d/%m/%y", "%d-%b-%y", "%A, %B %d, %Y")
        ],
        ("%Y-%m-%dT%H:%M:%S.%fZ", SECONDS),
        ("%Y-%m-%d %H:%M:%S-05:30", SECONDS + 19800),
        ("%m/%d/%Y %I:%M %p", SECONDS),
        ("%H:%M:%S", SECONDS % 86400),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_dates_and_times_are_points_in_time(read, layout, expected):
    source = read(with_first("when", MOMENTS.dt.strftime(layout)))
    assert source.columns["when"] == "time"
    assert features(source)[:, 0].tolist() == expected.tolist()


def test_a_doubtful_or_broken_date_is_refused(read):
    table = with_first("when", np.resize(["01/02/2024", "03/02/2024", "NaT"], COUNT))
    with pytest.raises(DataError, match="row 2: '01/02/2024'.*`date_order: dmy` or `date_order: mdy`"):
        read(table)
    days = features(read(table, date_order="dmy"))
    assert days[1, 0] - days[0, 0] == 2 * 86400 and days[2, 1] == 1
    assert read(table, categorical=["when"]).columns["when"] == "category"
    with pytest.raises(DataError, match="`date_order: ymd`"):
        read(with_first("when", np.resize(["24-01-15", "24-01-28"], COUNT)))
    with pytest.raises(DataError, match="row 4: '2024-02-30' in column 'when' is not a date"):
        read(with_first("when", np.resize(["2024-02-28", "2024-02-29", "2024-02-30"], COUNT)))


@pytest.mark.parametrize("texts", [("1.2.10", "1.3.11"), ("2010-11", "2011-12", "2012-13"), ("1:10", "1:20")])
def test_versions_seasons_and_ratios_are_not_times(read, texts):
    assert read(with_first("kind", np.resize(texts, COUNT))).columns["kind"] == "category"


@pytest.mark.parametrize("suffix", ["gz", "bz2", "xz", "zip", "zst"])
def test_a_compressed_table_reads_as_the_plain_one(read, tmp_path, monkeypatch, suffix):
    path = tmp_path / f"t.csv.{suffix}"
    if suffix == "zst":
        path.write_bytes(pa.compress(PLAIN.to_csv(index=False).encode(), "zstd", asbytes=True))
    else:
        PLAIN.to_csv(path, index=False)
    assert contents(open_source(path)) == contents(read(PLAIN))
    with monkeypatch.context() as patch, pytest.raises(DataError, match="unpacks to more than"):
        patch.setattr(packed, "MOST_UNPACKED", 100)
        open_source(path)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(DataError, match="cannot be unpacked"):
        open_source(path)


def test_a_zip_file_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", PLAIN.to_csv(index=False))
        archive.writestr("__MACOSX/._t.csv", "")
    assert open_source(tmp_path / "t.zip").shape == (4,)
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("other.csv", "")
    with pytest.raises(DataError, match="holds 2 files"):
        open_source(tmp_path / "t.zip")


def test_parquet_in_parts_partitions_or_a_wrapper_reads_as_the_plain_file(read, tmp_path):
    plain = contents(read(PLAIN))
    for folder in ("parts", "text"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "_SUCCESS").touch()
    for part in range(12):
        rows = PLAIN[part * 5 : part * 5 + 5]
        rows.to_parquet(tmp_path / "parts" / f"part.{part}.parquet", index=True)
        rows.to_csv(tmp_path / "text" / f"part-{part:05}.csv", index=False)
    (tmp_path / "parts" / "README.md").write_text("About the data")
    PLAIN.to_parquet(tmp_path / "hive", partition_cols=["target"])
    PLAIN.to_parquet(tmp_path / "inside.parquet.gzip", compression="gzip")
    (tmp_path / "outside.parquet.gz").write_bytes(gzip.compress(PLAIN.to_parquet()))
    for name in ("parts", "text", "hive", "inside.parquet.gzip", "outside.parquet.gz"):
        assert contents(open_source(tmp_path / name)) == plain
    assert set(open_source(tmp_path / "parts").left_out) == {"__index_level_0__", "README.md"}


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "no Parquet files"),
        ({"train.parquet": PLAIN, "test.parquet": PLAIN}, "several splits"),
        ({"0.parquet": PLAIN, "1.parquet": PLAIN.drop(columns="colour")}, "only one of .* has 'colour'"),
    ],
)
def test_a_folder_that_is_not_one_table_is_refused(tmp_path, files, message):
    for name, frame in files.items():
        frame.to_parquet(tmp_path / name)
    with pytest.raises(DataError, match=message):
        open_source(tmp_path)


MIXED = PLAIN.assign(
    count=[None, *SHUFFLED[1:]],
    ward=np.resize(["01", "02", ""], COUNT),
    smokes=SHUFFLED % 2 == 0,
    seen=MOMENTS,
    colour=np.resize(["Red", "blue", None], COUNT),
)


@pytest.mark.parametrize("form", [{}, {"sep": ";", "decimal": ","}])
def test_the_encoder_gives_the_readers_features_whatever_types_pandas_chose(read, tmp_path, form):
    source = read(MIXED.to_csv(index=False, **form), categorical=["ward"])
    path = tmp_path / "t.csv"
    parsed = pd.read_csv(path, parse_dates=["seen"], **form)
    for rows in (
        parsed,
        parsed.iloc[:, ::-1].assign(extra=1).set_index("seen"),
        parsed.convert_dtypes(),
        parsed.convert_dtypes(dtype_backend="pyarrow"),
        parsed.astype("category"),
        parsed.astype(object),
        parsed.astype({"noise": "float32"}),
        parsed.assign(seen=parsed.seen.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        parsed.to_dict("records"),
        parsed.to_dict("list"),
        pd.read_csv(path, sep=form.get("sep", ",")),
        pd.read_csv(path, sep=form.get("sep", ","), dtype=str, keep_default_na=False),
    ):
        np.testing.assert_array_equal(Encoder(source.preprocessing["columns"]).encode(rows), features(source))


def test_typed_parquet_columns_read_and_encode_alike(tmp_path):
    frame = PLAIN.assign(
        day=MOMENTS.dt.date,
        zoned=MOMENTS.dt.tz_localize("Asia/Kolkata"),
        clock=MOMENTS.dt.time,
        small=NOISE.astype("float32"),
        flag=SHUFFLED % 2 == 0,
        colour=PLAIN.colour.astype("category"),
        tags=[[1, 2]] * COUNT,
    )
    path = tmp_path / "t.parquet"
    frame.set_axis(pd.Index(SHUFFLED, name="id")).to_parquet(path)
    with pytest.raises(DataError, match="column 'tags' holds list.*`ignore`"):
        open_source(path)
    source = open_source(path, ignore=["tags"])
    assert set(source.left_out) == {"tags", "id"}
    expected = np.stack([SECONDS // 86400 * 86400, SECONDS - 19800, SECONDS % 86400, NOISE], axis=1)
    np.testing.assert_array_equal(features(source)[:, 4:8], expected)
    np.testing.assert_array_equal(Encoder(source.preprocessing["columns"]).encode(frame), features(source))


def test_the_encoder_finds_columns_that_have_no_names(read, tmp_path):
    source = read(PLAIN.to_csv(index=False, header=False), header=False)
    rows = pd.read_csv(tmp_path / "t.csv", header=None)
    np.testing.assert_array_equal(Encoder(source.preprocessing["columns"]).encode(rows), features(source))
    source = read(PLAIN.rename(columns={"colour": ""}).to_csv())
    rows = pd.read_csv(tmp_path / "t.csv")
    np.testing.assert_array_equal(Encoder(source.preprocessing["columns"]).encode(rows), features(source))
