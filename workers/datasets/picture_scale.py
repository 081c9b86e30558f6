"""One scale for all the images of a data set, whatever their bit depths."""

import functools
from collections.abc import Mapping, Sequence

import numpy as np

from actune.errors import DataError
from workers.datasets.pictures import (
    WHITE_16,
    Depth,
    Header,
    Size,
    deep_rgb,
    deep_values,
    eight_bit_rgb,
    header_of,
    is_widened,
    named,
)
from workers.datasets.source import Array

_MAY_BE_DEEP = (".png", ".tif", ".tiff", ".pgm", ".ppm")
_SAMPLED = 256
_WIDENING = WHITE_16 // 255
_WHITE_14 = 2**14 - 1


def _headers(files: Sequence[str]) -> dict[str, Header]:
    """Of the files whose format can hold more than 8 bits."""
    return {path: header_of(path) for path in files if path.lower().endswith(_MAY_BE_DEEP)}


def _deep(headers: Mapping[str, Header]) -> dict[str, Depth]:
    return {path: header.depth for path, header in headers.items() if header.depth is not Depth.EIGHT}


def _needs_floats(depths: Mapping[str, Depth]) -> bool:
    return any(not is_widened(deep_values(path)) for path in depths)


def _one_of_each(files: Sequence[str], depths: Mapping[str, Depth]) -> dict[Depth, str]:
    return {depths.get(path, Depth.EIGHT): path for path in reversed(files)}


def _refuse_mixture(examples: Mapping[Depth, str]) -> None:
    for first, second in (
        (Depth.EIGHT, Depth.INTEGER),
        (Depth.EIGHT, Depth.FLOAT),
        (Depth.SIXTEEN, Depth.FLOAT),
        (Depth.INTEGER, Depth.FLOAT),
    ):
        if first in examples and second in examples:
            raise DataError(
                f"{named(examples[first])} is {first.value} and {named(examples[second])} is {second.value}, so they "
                "have no common scale: save all the images in one way, or add some to `ignore`"
            )


def _refuse_dim(depths: Mapping[str, Depth], eight_bit: str) -> None:
    """A camera with 10 to 14 bits saves 16-bit files whose white is not 65535, and does not say what it is."""
    sixteen_bit = [path for path, depth in depths.items() if depth is Depth.SIXTEEN]
    dim = []
    for path in sixteen_bit:
        values = deep_values(path)
        if is_widened(values):
            continue
        colours = values[..., :3] if values.shape[2] > 2 else values[..., 0]
        if colours.max() > _WHITE_14:
            return
        dim.append(path)
    raise DataError(
        f"{named(eight_bit)} is 8-bit, and 16-bit images such as {named(dim[0])} use only a small part of their "
        "range, so they have no common scale: save all the images in one way, or add some to `ignore`"
    )


class Scale:
    """A sample of the files sets the scale, so that opening is quick. All are checked before any is decoded."""

    def __init__(self, files: Sequence[str]) -> None:
        self._files = files
        sample = files[:: max(1, len(files) // _SAMPLED)]
        depths = _deep(_headers(sample))
        found = _one_of_each(sample, depths)
        deep = _needs_floats(depths)
        self.as_stored = deep and Depth.EIGHT not in found  # otherwise white is 255
        self.notes = []
        if self.as_stored:
            kinds = " and ".join(depth.value for depth in found)
            self.notes.append(f"The images are {kinds}. Their values were kept as stored, on one scale.")
        elif deep:
            self.notes.append("Some images are 8-bit and some are 16-bit. 65535 was taken for the same white as 255.")
        if deep:
            _refuse_mixture(found)
        if len(sample) == len(files):
            self.check()

    @functools.cached_property
    def _all_headers(self) -> dict[str, Header]:
        return _headers(self._files)

    @functools.cached_property
    def _floats(self) -> bool:
        return _needs_floats(_deep(self._all_headers))

    def check(self) -> None:
        """Read every header, once, and refuse images that cannot share a scale."""
        if not self._floats:
            return
        depths = _deep(self._all_headers)
        found = _one_of_each(self._files, depths)
        _refuse_mixture(found)
        if Depth.EIGHT in found:
            _refuse_dim(depths, found[Depth.EIGHT])

    def decode(self, path: str, size: Size) -> Array:
        """uint8 if that loses nothing of any image in the set, else float64."""
        header = self._all_headers.get(path) or header_of(path)
        if not self._floats:
            return eight_bit_rgb(path, header, size)
        if header.depth is Depth.EIGHT:
            values = eight_bit_rgb(path, header, size).astype(np.float64)
            return values * _WIDENING if self.as_stored else values
        values = deep_rgb(path, size)
        return values if self.as_stored else values / _WIDENING
