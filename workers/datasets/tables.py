"""The `table` data set: a file with one row per example."""

from pathlib import Path
from typing import Any

from actune.options import Option
from workers.datasets.last_rows import LAST_ROWS_OPTIONS, with_last_rows_held_out
from workers.datasets.source import PATH, SUBSET_OPTIONS, DatasetEntry, Source


def table(
    path: Path, target: str | list[str], task: str | None = None, text: str | list[str] | None = None, **options: Any
) -> Source:
    from workers.datasets.table_reader import Settings, TableReader  # it loads pandas and pyarrow

    targets = [target] if isinstance(target, str) else target
    known_task = task if task in ("classification", "regression") else None
    texts = [text] if isinstance(text, str) else text or []
    held_out = {name: options.pop(name, 0) for name in LAST_ROWS_OPTIONS}
    source = TableReader(path, Settings(targets=targets, task=known_task, texts=texts, **options)).source()
    return with_last_rows_held_out(source, **held_out)


ENTRY = DatasetEntry(
    table,
    "your CSV, TSV or Parquet table, with numbers, categories, dates, text and missing values",
    {
        "path": PATH,
        "target": Option(
            str, "target", "the column to predict, or several for regression", length=(1, 1000), or_one=True
        ),
        "group": Option(str, None, "a column such as a patient's id: rows with one value stay on one side of a split"),
        "time": Option(str, None, "a column of dates or numbers: train on the earliest rows, and test on the latest"),
        "header": Option(bool, None, "whether a row names the columns; by default, a file without one is refused"),
        "ignore": Option(str, [], "columns to leave out", length=(0, 1000)),
        "keep": Option(str, [], "columns to use although they look like row numbers", length=(0, 1000)),
        "categorical": Option(str, [], "columns whose numbers or dates are only names", length=(0, 1000)),
        "text": Option(
            str, None, "for a model with a tokenizer, the column to read, or a pair", length=(1, 2), or_one=True
        ),
        "exact_labels": Option(bool, False, "take every different text in the target for a class, even NA"),
        "decimal": Option(str, None, "the decimal mark, where the file does not show it", choices=(".", ",")),
        "date_order": Option(
            str,
            None,
            "the order of day, month and year, where the file does not show it",
            choices=("dmy", "mdy", "ymd"),
        ),
        "encoding": Option(str, "utf-8-sig", "the text encoding, such as cp1252 or utf-16"),
        **LAST_ROWS_OPTIONS,
        **SUBSET_OPTIONS,
    },
    takes=("task", "tokenizer", "context"),
)
