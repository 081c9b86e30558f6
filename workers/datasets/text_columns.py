"""A table's free text, as the tokens that a pretrained model takes."""

from collections.abc import Iterator, Mapping, Sequence

from actune.errors import DataError
from actune.options import show
from actune.subwords import PADDING, Subwords
from workers.datasets.columns import Column
from workers.datasets.source import Array, chunk_rows
from workers.datasets.table_files import Delimited, Parquet

_CONTEXT = 128


def find_text(columns: Mapping[int, Column]) -> list[int]:
    """The places of the one or two columns with free text, or else of the only one with words at all."""
    worded = [place for place, column in columns.items() if column.has_words]
    found = [place for place in worded if columns[place].has_too_many_texts] or worded
    if len(found) == 1 or (len(found) == 2 and columns[found[0]].has_too_many_texts):
        return found
    if not found:
        raise DataError("the model reads text, but no column holds any: choose another model, or set `text`")
    names = ", ".join(show(columns[place].name) for place in found[:10])
    raise DataError(f"the model reads one column of text, or a pair: set `text` to one or two of {names}")


class Texts:
    """The texts at `places`. An example has as many tokens as the longest of them, but no more than `context`."""

    def __init__(self, file: Delimited | Parquet, places: Sequence[int], model: str, context: int | None) -> None:
        self.file, self.places, self.tokenizer = file, places, Subwords.of_model(model)
        context = context or _CONTEXT
        longest = 1
        for rows in self._tokens(context + 1):
            longest = max(longest, int((rows != PADDING).sum(1).max()))
            if longest > context:
                break
        self.length, self.are_cut = min(longest, context), longest > context

    def _tokens(self, length: int) -> Iterator[Array]:
        size = min(chunk_rows([length]), 1024)
        for chunk in self.file.chunks(self.places):
            for start in range(0, len(chunk.rows), size):
                texts = [chunk.columns[place][start : start + size].to_pylist() for place in self.places]
                yield self.tokenizer.rows(texts, length)

    def encoded(self) -> Iterator[Array]:
        return self._tokens(self.length)

    @property
    def notes(self) -> list[str]:
        cut = f"Some texts have more than {self.length} tokens, and lose the rest. The model's `context` sets that."
        return [cut] if self.are_cut else []
