"""Text to token ids and back. A data set describes its tokenizer as plain data, which a saved model keeps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from actune.subwords import Subwords


class Tokenizer(Protocol):
    def encode(self, text: str) -> NDArray[Any]: ...

    def decode(self, ids: Sequence[int]) -> str: ...


def code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), "<u4")


class Characters:
    """Each of `characters` is a token, numbered in that order."""

    def __init__(self, characters: str) -> None:
        self.characters = characters
        known = code_points(characters)
        self._ids = np.full(known.max() + 2, -1, np.int32)  # the last stands for all higher code points
        self._ids[known] = np.arange(len(known))

    def encode(self, text: str) -> NDArray[Any]:
        ids: NDArray[Any] = self._ids.take(code_points(text), mode="clip")
        if (ids < 0).any():
            raise ValueError(f"the character {text[ids.argmin()]!r} is not in the model's vocabulary")
        return ids

    def decode(self, ids: Sequence[int]) -> str:
        return "".join(self.characters[index] for index in ids)


# By the `kind` of a description, whose other keys are the arguments.
TOKENIZERS: dict[str, Callable[..., Tokenizer]] = {"characters": Characters, "subwords": Subwords}


def tokenizer_of(preprocessing: Mapping[str, Any]) -> Tokenizer | None:
    """None for data that came as token ids."""
    if "tokenizer" not in preprocessing:
        return None
    arguments = dict(preprocessing["tokenizer"])
    return TOKENIZERS[arguments.pop("kind")](**arguments)
