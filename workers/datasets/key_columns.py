"""The columns that decide how a table is split: its groups and its times."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from actune.errors import DataError
from actune.options import show
from actune.tables.cells import as_numpy, is_missing
from actune.tables.features import Feature
from actune.tables.times import is_missing_time
from workers.datasets.columns import Column
from workers.datasets.source import Key

_NOT_A_TIME = "is neither a number nor a date, so the rows cannot be put in order: mend it, or set `time` to another"


class KeyColumn:
    """Give `see` every chunk, then ask for its `groups` or `times`, as `setting` has it."""

    def __init__(self, name: str, setting: str) -> None:
        self.name, self.setting = name, setting
        self.chunks: list[pa.Array] = []
        self.column = Column(name)

    def see(self, cells: pa.Array, rows: list[int]) -> None:
        missing = is_missing_time(cells) if self.setting == "time" else is_missing(cells)
        if missing.any():
            raise DataError(
                f"row {rows[int(missing.argmax())]}: column {show(self.name)} has no value, but `{self.setting}` "
                "needs one to place the row in a split: fill it in, or remove the row"
            )
        self.chunks.append(cells)
        if self.setting == "time":
            self.column.see(cells, rows)

    def groups(self) -> Key:
        """Spellings such as `P7` and `p7`, or `7`, `007` and `7.0`, are one group: joining two is the safer mistake."""
        ids = pc.utf8_lower(pa.chunked_array(self.chunks).cast(pa.large_string()).combine_chunks())
        ids = pc.replace_substring_regex(ids, r"^0*(\d+)(\.0*)?$", r"\1")
        return Key(self.name, as_numpy(ids.dictionary_encode().indices))

    def times(self, decimal: str | None, date_order: str | None) -> Key:
        column, order, mark = self.column, None, "."
        if "text" not in column.first:
            mark = column.decimal(decimal)
        elif not (column.times and (order := column.times.settle(date_order, len(column.values)))):
            raise column.problem("text", _NOT_A_TIME)
        feature = Feature(self.name, time=order)
        return Key(self.name, np.concatenate([feature.encode(cells, mark)[:, 0] for cells in self.chunks]))
