"""Running text, for language models: it is read, tokenised, and cut into windows."""

import functools
import io
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from actune.errors import DataError
from actune.options import Option
from actune.subwords import Subwords, vocabulary
from actune.tokenizers import Characters, code_points
from workers.datasets.source import PATH, SUBSET_OPTIONS, Array, DatasetEntry, Source, in_memory, token_dtype

Pieces = Callable[[], Iterable[str]]  # gives a text from its start, a piece at a time

_CONTEXT = 64
_PIECE = 2**20
_STRETCH, _BEFORE_A_WORD = 2**16, re.compile(r"(?<=\S) \S")
_MOST_BYTES = 2 * 2**30
_MOST_CHARACTERS = 2**15  # different ones


@dataclass(frozen=True, kw_only=True)
class Tokenised:
    ids: Array
    vocabulary: int
    tokenizer: dict[str, Any]  # as actune.tokenizers rebuilds it
    unit: str  # what its tokens are called


def _pieces(path: Path, encoding: str) -> Iterator[str]:
    """Every kind of line end becomes a line feed."""
    from workers.datasets.packed import unpacked  # it loads pyarrow

    way_out = "save it as plain text in UTF-8, or set `encoding` (such as utf-16 or cp1252)"
    try:
        with unpacked(path) as stream, io.TextIOWrapper(stream, encoding) as file:
            while piece := file.read(_PIECE):
                if "\0" in piece:
                    raise DataError(f"{path.name} has zero bytes, as binary files and UTF-16 do: {way_out}")
                yield piece.replace("\ufeff", "")  # files that were joined each bring their byte order mark
    except (ValueError, LookupError) as error:
        raise DataError(f"{path.name} is not {encoding} text: {way_out}") from error


def _check_file(path: Path) -> None:
    from workers.datasets.packed import check_packed, is_packed

    if not path.is_file():
        raise DataError(f"{path.name} is not a file: join your texts into one, and set `path` to that")
    if path.stat().st_size > _MOST_BYTES:
        raise DataError(f"{path.name} is larger than {_MOST_BYTES / 2**30:g} GiB: use a part of it")
    if is_packed(path):
        check_packed(path)


def by_characters(pieces: Pieces) -> Tokenised:
    """The vocabulary is that of the whole text, so that it is the same for every split and fold."""
    present, length = np.zeros(sys.maxunicode + 1, bool), 0
    for piece in pieces():
        present[code_points(piece)] = True
        length += len(piece)
    characters = "".join(map(chr, np.flatnonzero(present).tolist()))
    if not characters.strip():
        raise DataError("the text is empty")
    if not 2 <= len(characters) <= _MOST_CHARACTERS:
        raise DataError(f"a text needs 2 to {_MOST_CHARACTERS:,} different characters, but has {len(characters):,}")

    tokenizer, ids, start = Characters(characters), np.empty(length, token_dtype(len(characters))), 0
    for piece in pieces():
        ids[start : start + len(piece)] = tokenizer.encode(piece)
        start += len(piece)
    description = {"kind": "characters", "characters": characters}
    return Tokenised(ids=ids, vocabulary=len(characters), tokenizer=description, unit="characters")


def _stretches(pieces: Pieces) -> Iterator[str]:
    """A tokenizer needs much memory for each token, so it is given short stretches, cut where no token is."""
    rest = ""
    for piece in pieces():
        rest, start = rest + piece, 0
        while len(rest) - start > _STRETCH:
            gap = _BEFORE_A_WORD.search(rest, start + _STRETCH // 2, start + _STRETCH)
            end = gap.start() if gap else start + _STRETCH
            yield rest[start:end]
            start = end
        rest = rest[start:]
    yield rest


def by_subwords(pieces: Pieces, model: str) -> Tokenised:
    """With the tokenizer of the pretrained model that has this id."""
    tokenizer, size = Subwords.of_model(model), vocabulary(model)
    ids = np.concatenate([tokenizer.encode(stretch).astype(token_dtype(size)) for stretch in _stretches(pieces)])
    if not len(ids):
        raise DataError("the text is empty")
    return Tokenised(ids=ids, vocabulary=size, tokenizer=tokenizer.describe(), unit="tokens")


def _tokenised(pieces: Pieces, model: str | None) -> Tokenised:
    return by_subwords(pieces, model) if model else by_characters(pieces)


def in_windows(text: Tokenised, context: int | None) -> Source:
    """What is left after the last whole window is not used."""
    context = context or _CONTEXT
    end = (len(text.ids) - 1) // context * context
    windows, following = text.ids[:end].reshape(-1, context), text.ids[context : end + 1 : context]
    return Source(
        (context,),
        {"train": in_memory(windows, following)},
        preprocessing={"tokenizer": text.tokenizer},
        task="language_model",
        tokens=True,
        vocabulary=text.vocabulary,
        stream=True,
        notes=[f"The text has {len(text.ids):,} {text.unit}, from a vocabulary of {text.vocabulary:,}."],
    )


def text(path: Path, context: int | None, encoding: str, tokenizer: str | None) -> Source:
    _check_file(path)
    return in_windows(_tokenised(functools.partial(_pieces, path, encoding), tokenizer), context)


def python_reference(_: Path, context: int | None, tokenizer: str | None) -> Source:
    from pydoc_data.topics import topics

    # Some topics contain others, which would put test text among the training text.
    paragraphs = dict.fromkeys(part.strip("\n") for topic in topics.values() for part in topic.split("\n\n"))
    return in_windows(_tokenised(lambda: ["\n\n".join(paragraphs)], tokenizer), context)


_OPTIONS = {
    "context": Option(int, None, f"tokens in a window; by default the model's, or {_CONTEXT}", low=2, high=8192),
    **SUBSET_OPTIONS,
}
_MODEL = {"name": "gpt", "depth": 2, "width": 64}

ENTRIES = {
    "text": DatasetEntry(
        text,
        "your text file, for a language model that predicts each next character, or each token of a pretrained model",
        {"path": PATH, "encoding": Option(str, "utf-8", "the text encoding, such as cp1252 or utf-16"), **_OPTIONS},
        takes=("context", "tokenizer"),
        model=_MODEL,
    ),
    "python_reference": DatasetEntry(
        python_reference,
        "the text of Python's own help topics (Python Software Foundation); it differs between Python versions",
        _OPTIONS,
        takes=("context", "tokenizer"),
        model=_MODEL,
    ),
}
