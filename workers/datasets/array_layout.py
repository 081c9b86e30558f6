"""What an example's axes are: features, a signal's channels and steps, or a picture's rows and columns."""

import math
from collections.abc import Callable

from actune.errors import DataError
from actune.options import Option
from workers.datasets.source import Array

LAYOUT = Option(str, None, "the order of an example's axes", choices=("flat", "hw", "hwc", "chw", "cl", "lc"))
_PICTURE_CHANNELS = (1, 3, 4)
_SMALLEST_PICTURE, _MOST_SIGNAL_CHANNELS = 8, 16


def _two_axes(shape: tuple[int, ...], is_bytes: bool) -> tuple[str, str | None]:
    """A grey picture is near to square. A signal has few channels and many steps."""
    short, long = sorted(shape)
    signal = "cl" if shape[0] < shape[1] else "lc"
    taken = f"Examples of shape {shape} were taken for"
    if short < _SMALLEST_PICTURE or (short <= _MOST_SIGNAL_CHANNELS and long >= 8 * short and not is_bytes):
        note = f"{taken} signals with {short} channels (`{signal}`). If they are something else, set `layout`."
        return signal, note if short > 1 else None
    # Pictures are usually saved as bytes and signals seldom are, so bytes may be further from square.
    many_channels = short > _MOST_SIGNAL_CHANNELS
    longest = (4 if many_channels else 2) if is_bytes else (1.5 if many_channels else 1.25)
    if long > longest * short:
        raise DataError(
            f"examples of shape {shape} could be grey pictures or signals with several channels: set `layout` to "
            "`hw` for pictures, `cl` for signals with their channels first, or `lc` for those with them last"
        )
    note = f"{taken} grey pictures. If they are signals, set `layout` to `cl` or `lc`."
    return "hw", None if is_bytes and short == long else note


def guess_layout(shape: tuple[int, ...], is_bytes: bool) -> tuple[str, str | None]:
    """The layout, and a note if another was possible."""
    if len(shape) < 2:
        return "flat", None
    if len(shape) == 2:
        return _two_axes(shape, is_bytes)
    if len(shape) > 3:
        raise DataError(f"examples of shape {shape} have more than three axes: reshape them, or set `layout` to `flat`")
    first, last = shape[0] in _PICTURE_CHANNELS, shape[-1] in _PICTURE_CHANNELS
    if first == last:
        raise DataError(f"examples of shape {shape} could be laid out in several ways: set `layout` to `hwc` or `chw`")
    return "chw" if first else "hwc", None


def unchanged(shape: tuple[int, ...]) -> tuple[tuple[int, ...], Callable[[Array], Array]]:
    """As `arrangement`, for examples that a model is to see as they were saved."""
    if not shape:
        raise DataError("each example is a single number: give it an axis, as with x[:, None]")
    return arrangement(shape, "chw") if len(shape) == 3 else (shape, lambda rows: rows)


def arrangement(shape: tuple[int, ...], layout: str) -> tuple[tuple[int, ...], Callable[[Array], Array]]:
    """The shape that a model sees, and how to turn stored rows into a reader's chunks."""
    if layout == "flat":
        return (math.prod(shape),), lambda rows: rows.reshape(len(rows), math.prod(shape))
    if len(layout) != len(shape):
        raise DataError(f"layout `{layout}` does not fit examples of shape {shape}")
    if layout == "hw":
        return (1, *shape), lambda rows: rows[..., None]
    seen, stored = ("chw", "hwc") if len(shape) == 3 else ("cl", "cl")
    axes = [0, *(1 + layout.index(axis) for axis in stored)]
    return tuple(shape[layout.index(axis)] for axis in seen), lambda rows: rows.transpose(axes)
