"""A pretrained model's own tokenizer. It needs neither torch nor transformers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from actune import extras, model_files
from actune.errors import DataError
from actune.options import show

PADDING = -1  # no token's id, so that it is told from every token that a text can hold
_TEXTS_AT_ONCE = 1024


class Subwords:
    """`definition` is the text of a tokenizer.json."""

    def __init__(self, definition: str) -> None:
        extras.require("huggingface")
        from tokenizers import Tokenizer

        try:
            self._tokenizer = Tokenizer.from_str(definition)
        except Exception as error:  # the library raises nothing narrower
            raise DataError(f"the model's {model_files.TOKENIZER} cannot be read: {error}") from None
        self._tokenizer.no_padding()
        self.definition = definition

    @classmethod
    def of_model(cls, id: str) -> "Subwords":
        name = show(model_files.name_of(id))
        if not model_files.has(id, model_files.TOKENIZER):
            raise DataError(
                f"{name} has no {model_files.TOKENIZER}: save the model and its `AutoTokenizer` to one folder with "
                "`save_pretrained`, and set `id` to that"
            )
        model_files.check_unchanged(id)
        found = cls(model_files.text(id, model_files.TOKENIZER))
        if (count := found._tokenizer.get_vocab_size()) > vocabulary(id):
            raise DataError(f"the tokenizer of {name} has {count:,} tokens, but the model only {vocabulary(id):,}")
        return found

    def describe(self) -> dict[str, str]:
        return {"kind": "subwords", "definition": self.definition}

    def encode(self, text: str) -> NDArray[Any]:
        """Of running text, to which no special token is added."""
        self._tokenizer.no_truncation()
        return np.array(self._tokenizer.encode(text, add_special_tokens=False).ids, np.int32)

    def decode(self, ids: Sequence[int]) -> str:
        text: str = self._tokenizer.decode(ids, skip_special_tokens=False)
        return text

    def rows(self, columns: Sequence[Sequence[str]], length: int) -> NDArray[np.int64]:
        """(texts, length) from one column of texts, or two of pairs: with special tokens, then cut or padded."""
        self._tokenizer.enable_truncation(length)
        texts = list(zip(*columns, strict=True)) if len(columns) == 2 else list(columns[0])
        rows = np.full((len(texts), length), PADDING, np.int64)
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            encodings = self._tokenizer.encode_batch_fast(texts[start : start + _TEXTS_AT_ONCE])
            for row, encoding in zip(rows[start:], encodings, strict=False):
                row[: len(encoding)] = encoding.ids
        return rows


def vocabulary(id: str) -> int:
    """How many tokens the model knows. Some have more than their tokenizer."""
    size = model_files.settings(id).get("vocab_size")
    if not isinstance(size, int):
        raise DataError(f"{show(model_files.name_of(id))} is not a model of text: its config has no `vocab_size`")
    return size
