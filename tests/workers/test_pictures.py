import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from actune.errors import DataError
from workers.datasets import picture_scale
from workers.datasets.images import image_folder
from workers.datasets.pictures import read_picture

GREY = np.arange(30).reshape(5, 6)
COLOUR = np.dstack([GREY, GREY + 30, GREY + 60])


def png(stem, values):
    stem.with_suffix(".png").write_bytes(imagecodecs.png_encode(values))


def tiff(**options):
    return lambda stem, values: tifffile.imwrite(stem.with_suffix(".tif"), values, **options)


def planar_tiff(stem, values):
    tiff(photometric="rgb", planarconfig="separate")(stem, np.moveaxis(values, 2, 0))


def netpbm(stem, values):
    start = b"P5" if values.ndim == 2 else b"P6"
    stem.with_suffix(".ppm").write_bytes(start + b" 6 5 65535\n" + values.astype(">u2").tobytes())


def with_preview(stem, values):
    tiff()(stem, values)
    tiff(append=True)(stem, values[::2, ::2])


@pytest.fixture
def decode(tmp_path):
    """Saves each (save, values) as a file of its own class, and gives the decoded examples."""

    def decode(*files, size=None):
        for number, (save, values) in enumerate(files):
            (tmp_path / f"class{number}").mkdir()
            save(tmp_path / f"class{number}" / "0", values)
        part = image_folder(tmp_path, size).parts["train"]
        chunks = [chunk for index in range(len(files)) for chunk in part.read(np.array([index]))]
        assert len({chunk.dtype for chunk in chunks}) == 1
        return np.concatenate(chunks)

    return decode


def rgb(values):
    return np.broadcast_to(np.atleast_3d(values), (*values.shape[:2], 3))


@pytest.mark.parametrize(
    ("save", "values"),
    [
        (png, GREY.astype("u2")),
        (png, (COLOUR + 60_000).astype("u2")),
        (netpbm, GREY.astype("u2")),
        (with_preview, GREY.astype("u2")),
        (planar_tiff, COLOUR.astype("u2")),
        (tiff(byteorder=">"), (GREY * 100).astype("u2")),
        (tiff(photometric="rgb", compression="lzw", predictor=True), COLOUR.astype("u2")),
        (tiff(), (GREY - 15).astype("i1")),
        (tiff(byteorder=">", bigtiff=True), (GREY - 1000).astype("i2")),
        (tiff(), (GREY - 2**30).astype("i4")),
        (tiff(), (GREY + 2**31).astype("u4")),
        (tiff(), (GREY / 8).astype("f2")),
        (tiff(byteorder=">", photometric="rgb"), (COLOUR * 1e-9).astype("f4")),
        (tiff(compression="zlib"), GREY * -0.1),
    ],
)
def test_deep_images_keep_their_values_on_one_scale(decode, save, values):
    assert np.array_equal(decode((save, values), (save, values + 1)), [rgb(values), rgb(values + 1)])


def test_scaling_keeps_small_differences_between_large_values(decode):
    flat = np.full((9, 7), 2**30, "i4")
    first, second = decode((tiff(), flat), (tiff(), flat + 1), size=4)
    assert first.shape == (4, 4, 3) and (first == 2**30).all() and (second == 2**30 + 1).all()


def test_transparency_is_white_and_inverted_grey_is_turned_back(decode):
    values = GREY.astype("u2")
    clear = np.dstack([values, np.where(GREY < 9, 0, 65535).astype("u2")])
    first, second = decode((png, clear), (tiff(photometric="miniswhite"), 65535 - values))
    assert np.array_equal(first, rgb(np.where(GREY < 9, 65535, GREY))) and np.array_equal(second, rgb(GREY))


@pytest.mark.parametrize("sampled", [1, 256])
def test_a_deep_image_among_8_bit_ones_shares_their_white(decode, monkeypatch, sampled):
    monkeypatch.setattr(picture_scale, "_SAMPLED", sampled)
    deep = (65535 - COLOUR).astype("u2")
    first, second = decode((png, (255 - GREY).astype("u1")), (png, deep))
    assert np.array_equal(first, rgb(255 - GREY)) and np.array_equal(second, deep / 257)


@pytest.mark.parametrize("factor", [256, 257])
def test_8_bit_values_saved_as_16_bits_stay_8_bit(decode, factor):
    found = decode((png, (COLOUR * factor).astype("u2")), (tiff(), (GREY * factor).astype("u2")))
    assert found.dtype == np.uint8 and np.array_equal(found, [COLOUR, rgb(GREY)])


@pytest.mark.parametrize("sampled", [1, 256])
@pytest.mark.parametrize(
    ("save", "values", "message"),
    [
        (png, (GREY * 100).astype("u2"), "small part of their range"),
        (tiff(), (GREY - 9).astype("i2"), "no common scale"),
        (tiff(), GREY / 30, "no common scale"),
        (tiff(), np.full((5, 6), np.inf), "infinite"),
        (tiff(photometric="minisblack"), np.zeros((2, 5, 6), "u1"), "stack of several pages"),
        (tiff(photometric="minisblack", planarconfig="contig"), np.zeros((5, 6, 13), "u2"), "13 channels"),
        (tiff(imagej=True, truncate=True), np.zeros((2, 5, 6), "u2"), "stack of several pages"),
        (netpbm, COLOUR, "save it as PNG or TIFF"),
        (lambda stem, _: stem.with_suffix(".tif").write_bytes(b"II*\0\x08"), None, "cannot read"),
    ],
)
def test_what_cannot_share_a_scale_is_refused(decode, monkeypatch, sampled, save, values, message):
    monkeypatch.setattr(picture_scale, "_SAMPLED", sampled)
    with pytest.raises(DataError, match=message) as refusal:
        decode((png, GREY.astype("u1")), (save, values), size=4)
    assert "class1/0." in str(refusal.value)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_deep_images_are_turned_upright(tmp_path, orientation, suffix):
    image = Image.fromarray(GREY.astype("u1"))
    image.getexif()[0x0112] = orientation
    path = tmp_path / f"a{suffix}"
    Image.fromarray(GREY.astype("u2")).save(path, exif=image.getexif())
    assert np.array_equal(read_picture(path), rgb(np.asarray(ImageOps.exif_transpose(image))) / 255)


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (COLOUR.astype("u1"), COLOUR / 255),
        ((GREY * 100).astype("u2"), GREY * 100 / 4095),
        ((COLOUR * 700).astype("u2"), COLOUR * 700 / 65535),
        ((GREY - 1000).astype("i2"), GREY / 29),
        (GREY / 64, GREY / 64),
    ],
)
def test_one_picture_runs_from_0_to_1(tmp_path, values, expected):
    tifffile.imwrite(tmp_path / "a.tif", values)
    assert np.array_equal(read_picture(tmp_path / "a.tif"), rgb(expected))


@pytest.mark.parametrize(
    ("save", "values"),
    [
        (tiff(), GREY),
        (tiff(compression="lzw", predictor=True), COLOUR),
        (tiff(compression="zlib", tile=(16, 16), byteorder=">"), COLOUR),
        (planar_tiff, COLOUR),
        (with_preview, COLOUR),
        (lambda stem, values: tiff(photometric="miniswhite")(stem, 255 - values), GREY),
    ],
)
def test_8_bit_tiffs_give_what_a_png_does(decode, save, values):
    first, second = decode((save, values.astype("u1")), (png, values.astype("u1")))
    assert first.dtype == np.uint8 and np.array_equal(first, second)
