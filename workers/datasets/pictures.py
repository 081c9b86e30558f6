"""Decoding one image file. Pillow decodes 8-bit images; it would cut or clip deeper ones, so they become arrays."""

import contextlib
import enum
import os
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from actune.errors import DataError
from workers.datasets.folder_tree import readable
from workers.datasets.source import Array

Size = tuple[int, int]  # height and width
WHITE_16 = 65535
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "TIFF", "WEBP", "PPM", "AVIF")
_PNG_START, _PNG_BITS_AT = b"\x89PNG", 24
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_NETPBM_STARTS = (b"P2", b"P3", b"P5", b"P6", b"Pf")
_MOST_DEEP_VALUES, _MOST_PLAIN_VALUES = 2**28, 2**22
# Decoders meet a damaged file with any of these.
_DAMAGE = (OSError, ValueError, SyntaxError, RuntimeError, LookupError, TypeError, ZeroDivisionError, struct.error)
_UPRIGHT: dict[int, Callable[[Array], Array]] = {  # by EXIF orientation
    2: np.fliplr,
    3: lambda values: np.rot90(values, 2),
    4: np.flipud,
    5: lambda values: values.swapaxes(0, 1),
    6: lambda values: np.rot90(values, -1),
    7: lambda values: np.rot90(values, 2).swapaxes(0, 1),
    8: np.rot90,
}


class Depth(enum.Enum):
    EIGHT = "8-bit"
    SIXTEEN = "16-bit"  # unsigned, with 9 to 16 bits in use
    INTEGER = "signed or 32-bit"
    FLOAT = "floating-point"


class Header(NamedTuple):
    depth: Depth
    is_plain_tiff: bool = False  # small, 8-bit, lossless, upright, and grey or RGB


def named(path: str) -> str:
    return readable("/".join(Path(path).parts[-3:]))


@contextlib.contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (*_DAMAGE, Image.DecompressionBombError) as error:
        cause = "unknown format" if isinstance(error, UnidentifiedImageError) else error
        raise DataError(f"cannot read the image {named(path)}: {cause}") from error


def _start(path: str) -> bytes:
    descriptor = os.open(path, os.O_RDONLY)  # a file object would double the cost
    try:
        return os.read(descriptor, _PNG_BITS_AT + 1)
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _tiff_page(path: str) -> Iterator[Any]:
    """A TIFF's one picture. Smaller pages after it are previews."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        page = tiff.pages.first
        planes = (tiff.imagej_metadata or {}).get("images", page.imagedepth)  # ImageJ may list only the first page
        if planes > 1 or any(other.size >= page.size for other in tiff.pages[1:3]):
            raise DataError(
                f"the image {named(path)} is a stack of several pages: save each as a file, or use `npz` for channels"
            )
        # An extra sample of kind 0 is a band of data, such as infrared, not transparency.
        if page.samplesperpixel > 1 and 0 in page.extrasamples:
            raise DataError(
                f"the image {named(path)} has {page.samplesperpixel} channels, not grey or RGB: use `npz` for them"
            )
        yield page


def _is_plain(page: Any) -> bool:
    from tifffile import COMPRESSION, PHOTOMETRIC

    return bool(
        (page.photometric, page.axes) in ((PHOTOMETRIC.MINISBLACK, "YX"), (PHOTOMETRIC.RGB, "YXS"))
        and page.compression in (COMPRESSION.NONE, COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.PACKBITS)
        and page.bitspersample == 8
        and page.samplesperpixel in (1, 3)
        and page.size <= _MOST_PLAIN_VALUES
        and page.tags.valueof("Orientation", 1) == 1
        and "XMP" not in page.tags  # which may hold an orientation too
    )


def _tiff_depth(dtype: np.dtype[Any] | None) -> Depth:
    if dtype is None or dtype.kind not in "buif":
        raise ValueError("its pixels are not real numbers")
    if dtype.kind == "f":
        return Depth.FLOAT
    if dtype.kind == "i" or dtype.itemsize > 2:
        return Depth.INTEGER
    return Depth.SIXTEEN if dtype.itemsize == 2 else Depth.EIGHT


def _netpbm_depth(path: str) -> Depth:
    with Image.open(path, formats=["PPM"]) as image:
        arguments = image.tile[0].args  # ends with the largest value, unless that is 255
        if image.mode == "RGB" and isinstance(arguments, tuple) and arguments[-1] > 255:
            raise DataError(f"the image {named(path)} is a PPM with over 8 bits a colour: save it as PNG or TIFF")
        return {"I": Depth.SIXTEEN, "F": Depth.FLOAT}.get(image.mode, Depth.EIGHT)


def header_of(path: str) -> Header:
    with _reading(path):
        start = _start(path)
        if start.startswith(_PNG_START):
            return Header(Depth.SIXTEEN if start[_PNG_BITS_AT:] == bytes([16]) else Depth.EIGHT)
        if start.startswith(_TIFF_STARTS):
            with _tiff_page(path) as page:
                return Header(_tiff_depth(page.dtype), _is_plain(page))
        return Header(_netpbm_depth(path) if start.startswith(_NETPBM_STARTS) else Depth.EIGHT)


def _tiff_values(path: str) -> tuple[Array, int]:
    from tifffile import EXTRASAMPLE, PHOTOMETRIC

    with _tiff_page(path) as page:
        if page.photometric not in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB):
            raise ValueError("with more than 8 bits, it must be grey or RGB")
        if page.size > _MOST_DEEP_VALUES:
            raise ValueError(f"it has more than {_MOST_DEEP_VALUES:,} values")
        values = page.asarray()
        values = np.moveaxis(values, 0, -1) if page.axes == "SYX" else np.atleast_3d(values)
        colours = 3 if page.photometric == PHOTOMETRIC.RGB else 1
        if values.shape[2] > colours + (values.dtype == np.uint16 and len(page.extrasamples) == 1):
            raise ValueError(f"it has {values.shape[2]} channels, not grey or RGB: use `npz` for them")
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            grey = values[..., 0]
            values[..., 0] = 2**page.bitspersample - 1 - grey if values.dtype.kind == "u" else _negative(grey)
        if EXTRASAMPLE.ASSOCALPHA in page.extrasamples:  # the colours were multiplied by the opacity
            opacity = np.maximum(values[..., -1:], 1) / WHITE_16
            values[..., :-1] = np.minimum(np.round(values[..., :-1] / opacity), WHITE_16)
        return values, page.tags.valueof("Orientation", 1)


def _negative(values: Array) -> Array:
    return -values if values.dtype.kind == "f" else ~values  # the lowest signed integer cannot be negated


def deep_values(path: str) -> Array:
    """The upright (H, W, C) values of an image that is not 8-bit. With 2 or 4 channels, the last is alpha."""
    import imagecodecs

    with _reading(path):
        if _start(path).startswith(_TIFF_STARTS):
            values, orientation = _tiff_values(path)
        else:
            with Image.open(path, formats=_FORMATS) as image:
                orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
                if image.format == "PNG":
                    values = imagecodecs.png_decode(Path(path).read_bytes())
                else:
                    values = np.asarray(image, np.uint16 if image.mode == "I" else np.float32)
    if np.isinf(values).any():
        raise DataError(f"the image {named(path)} has an infinite value")
    return _UPRIGHT.get(orientation, np.asarray)(np.atleast_3d(values))


def is_widened(values: Array) -> bool:
    """Whether these are 8-bit values that were saved as 16-bit ones, so that their high bytes say everything."""
    if values.dtype.kind == "f" or values.itemsize == 1 or values.min() < 0 or values.max() > WHITE_16:
        return False
    return not (values % 256).any() or not (values % 257).any()


def _narrowed(path: str) -> Image.Image:
    values = deep_values(path)
    if not is_widened(values):
        raise DataError(f"the image {named(path)} has more than 8 bits: give it the suffix of its real format")
    high_bytes = (values >> 8).astype(np.uint8)
    return Image.fromarray(high_bytes[..., 0] if values.shape[2] == 1 else high_bytes)


def _plain_tiff(path: str) -> Image.Image:
    """Pillow parses a TIFF's header in Python, which for a small image takes longer than decoding it."""
    import imagecodecs

    with _reading(path):
        return Image.fromarray(imagecodecs.tiff_decode(Path(path).read_bytes()))


def eight_bit_rgb(path: str, header: Header, size: Size | None = None) -> Array:
    """The upright uint8 picture over white, scaled to cover `size` and cropped about its centre."""
    image: Image.Image
    if header.depth is not Depth.EIGHT:
        image = _narrowed(path)
    elif header.is_plain_tiff:
        image = _plain_tiff(path)
    else:
        with _reading(path), Image.open(path, formats=_FORMATS) as image:
            if size:
                image.draft(None, (2 * max(size), 2 * max(size)))  # JPEG decodes far faster when reduced
            ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    if image.mode != "RGB":
        image = image.convert("RGB")
    if size and size != image.size[::-1]:
        image = ImageOps.fit(image, size[::-1])
    return np.asarray(image)


def _fitted(channel: Array, size: Size) -> Array:
    # Pillow scales in float32, which would lose small differences between large values.
    offset = np.nan_to_num(np.fmin.reduce(channel, axis=None))
    image = Image.fromarray((channel - offset).astype(np.float32))
    return np.asarray(np.asarray(ImageOps.fit(image, size[::-1]), np.float64) + offset)


def deep_rgb(path: str, size: Size | None = None) -> Array:
    """As `eight_bit_rgb`, but float64 and on the scale of the stored values."""
    values = deep_values(path).astype(np.float64)
    if values.shape[2] in (2, 4):
        opacity = values[..., -1:] / WHITE_16
        values = values[..., :-1] * opacity + WHITE_16 * (1 - opacity)
    if size and size != values.shape[:2]:
        values = np.dstack([_fitted(channel, size) for channel in np.moveaxis(values, 2, 0)])
    return np.broadcast_to(values, (*values.shape[:2], 3))


def size_of(path: str) -> Size:
    header = header_of(path)
    height, width, _ = (eight_bit_rgb(path, header) if header.depth is Depth.EIGHT else deep_values(path)).shape
    return height, width


def read_picture(path: Path) -> Array:
    """One picture as upright float64 RGB of shape (H, W, 3), from 0 to 1.

    Unsigned values are divided by the largest that their bits in use can hold: 255, 4095, 65535 and so on. Others
    have no known white, so they are stretched from their lowest to their highest, unless they lie in 0 to 1.
    """
    header = header_of(str(path))
    if header.depth is Depth.EIGHT:
        return eight_bit_rgb(str(path), header) / 255
    values = deep_rgb(str(path))
    low, high = float(values.min()), float(values.max())
    if np.isnan(low):
        raise DataError(f"the image {named(str(path))} has missing values (NaN): fill them in")
    if header.depth is Depth.SIXTEEN:
        bits = max(8, round(high).bit_length())
        return np.asarray(np.minimum(values / (2 ** (bits + bits % 2) - 1), 1))
    if low >= 0 and high <= 1:
        return values.copy()
    return np.asarray((values - low) / (high - low or 1))
