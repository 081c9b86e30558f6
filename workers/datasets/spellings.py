"""Texts that are probably one word, spelled in two ways."""

import re
import unicodedata
from collections.abc import Callable, Hashable

from actune.options import show


def without_slips(spelling: str) -> str:
    """Without what typing and exporting add by accident. A sign stays, as A, A+ and A- are different grades."""
    text = "".join(letter for letter in spelling.casefold() if unicodedata.category(letter) != "Cf")  # invisible ones
    if len(text) > 3:  # single letters with and without an accent are classes in handwriting
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", text))
    text = text.rstrip(".,;:!'\"` ").lstrip("'\"` ")
    text = re.sub(r"(?<=[^\W\d])[ _-]+(?=[^\W\d])", "", " ".join(text.split()))
    return re.sub(r"^(\d+)\.0+$", r"\1", text) or spelling


def twins(texts: list[str], key: Callable[[str], Hashable]) -> str | None:
    """The first two texts that have the same key, ready for a message."""
    firsts: dict[Hashable, str] = {}
    for text in texts:
        first = firsts.setdefault(key(text), text)
        if first != text:
            return f"{show(first)} and {show(text)}"
    return None
