import io
import stat
import struct
import unicodedata
import zipfile

import pytest

from actune.errors import DataError
from workers.datasets.upload_limits import Limits, TooLarge
from workers.datasets.zip_archive import unpack

UNLIMITED = Limits()


def zipped(*members, method=zipfile.ZIP_DEFLATED, content=b"content"):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for member in members:
            archive.writestr(member, content, method)
    return file.getvalue()


def with_raw_name(name):
    """As Finder and Explorer write a name: in bytes of an encoding that the zip does not state."""
    return zipped("X" * len(name)).replace(b"X" * len(name), name)


def patched(archive, offset, form, value):
    """With a field changed in the index's first entry."""
    content = bytearray(archive)
    struct.pack_into(form, content, content.index(b"PK\x01\x02") + offset, value)
    return bytes(content)


def link():
    member = zipfile.ZipInfo("cats/link")
    member.external_attr = (stat.S_IFLNK | 0o777) << 16
    return member


@pytest.fixture
def unpacked(tmp_path):
    """Gives the paths of all the files that unpacking made, inside its folder or not."""

    def run(archive, limits=UNLIMITED):
        (tmp_path / "sent").write_bytes(archive)
        unpack("pets.zip", tmp_path / "sent", tmp_path / "deep/folder", limits)
        made = (path for path in tmp_path.rglob("*") if path.is_file() and path.name != "sent")
        return sorted(path.relative_to(tmp_path / "deep/folder").as_posix() for path in made)

    return run


@pytest.mark.parametrize(
    "archive",
    [
        zipped("mes chats/été 1.jpg"),
        zipped("./mes chats/", "./mes chats/été 1.jpg"),
        zipped("mes chats/été 1.jpg", "mes chats/.DS_Store", "__MACOSX/mes chats/._été 1.jpg"),
        with_raw_name(unicodedata.normalize("NFD", "mes chats/été 1.jpg").encode()),
        with_raw_name("mes chats/été 1.jpg".encode("cp850")),
        zipped("mes chats\\", "mes chats\\été 1.jpg"),
    ],
    ids=["plain", "dotted", "finder's extras", "finder's names", "explorer", "powershell"],
)
def test_a_zip_from_any_system_gives_the_same_file(unpacked, archive):
    assert unpacked(archive) == ["mes chats/été 1.jpg"]


@pytest.mark.parametrize(
    ("archive", "words"),
    [
        *((zipped("a", name), "leads out") for name in ("../b", "a/../../b", "..\\b", "/b", "C:\\b", "\\\\host\\b\\c")),
        (zipped(link()), "holds a link"),
        (zipped("a/b", "a\\b"), "twice"),
        (zipped("a", "a/b"), "another file or folder"),
        (zipped("a/b", "a"), "another file or folder"),
        (zipped("a/" * 40 + "b"), "nest"),
        (zipped("a" * 300), "cannot be stored"),
        (zipped("a/", ".hidden"), "holds no files"),
        (zipped("a", method=zipfile.ZIP_BZIP2), "compressed with bzip2"),
        (patched(zipped("a"), 8, "<H", 1), "has a password"),
        (patched(zipped("a"), 24, "<I", 3), "damaged"),  # it holds more than it says
        (zipped("a")[:-10], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unfit_zip_is_refused_and_nothing_leaves_its_folder(unpacked, tmp_path, archive, words):
    with pytest.raises(DataError, match=words):
        unpacked(archive)
    made = [path for path in tmp_path.rglob("*") if path.is_file() and path.name != "sent"]
    assert all(path.is_relative_to(tmp_path / "deep/folder") for path in made)


def test_limits_are_held_before_anything_is_written(unpacked, tmp_path):
    three, long_index = zipped("a", "b", "c"), zipped(*(f".{number}{'x' * 60_000}" for number in range(40)))
    for archive, limits, words in (
        (three, Limits(files=2), "more than 2 files"),
        (long_index, Limits(files=2), "more than 2 files"),
        (three, Limits(unpacked_bytes=20), "unpacks to 21 bytes, but the most is 20 bytes"),
        (patched(three, 24, "<I", 2**30), UNLIMITED, "500 times its own size"),
    ):
        with pytest.raises(TooLarge, match=words):
            unpacked(archive, limits)
        assert not (tmp_path / "deep").exists()
    assert unpacked(three, Limits(files=3, unpacked_bytes=21)) == ["a", "b", "c"]
