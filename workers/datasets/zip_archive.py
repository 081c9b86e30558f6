"""Unpacks a zip into a folder, and never outside it."""

import errno
import io
import shutil
import stat
import unicodedata
import zipfile
import zlib
from pathlib import Path, PureWindowsPath
from typing import IO

from actune.errors import DataError
from actune.options import show
from workers.datasets.source import is_hidden
from workers.datasets.upload_limits import Limits, check_room

_DEEPEST = 30
_INDEX_BYTES_A_FILE = 1024  # with the twin that macOS adds, and long names
_LEAST_INDEX_BYTES = 2**21
_ENCRYPTED = 1
# Python unpacks the other methods with no bound on memory, or not at all.
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
_OTHER_METHODS = {9: "Deflate64", zipfile.ZIP_BZIP2: "bzip2", zipfile.ZIP_LZMA: "LZMA"}
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, OverflowError, NotImplementedError)

Members = dict[tuple[str, ...], zipfile.ZipInfo]  # by the parts of each one's path


class _Guarded(io.BufferedReader):
    """zipfile reads an archive's whole index at once. This refuses one that is far too long before it is read."""

    def __init__(self, path: Path, name: str, limits: Limits) -> None:
        super().__init__(io.FileIO(path))
        self._name, self._limits = name, limits

    def read(self, size: int | None = -1, /) -> bytes:
        if size and size > _LEAST_INDEX_BYTES:
            self._limits.check_count(self._name, size / _INDEX_BYTES_A_FILE)
        return super().read(size)


def _opened(file: IO[bytes]) -> zipfile.ZipFile:
    """Neither macOS nor Windows marks the encoding of its names."""
    try:
        return zipfile.ZipFile(file, metadata_encoding="utf-8")
    except UnicodeDecodeError:
        return zipfile.ZipFile(file, metadata_encoding="cp850")


def _parts(name: str, member: zipfile.ZipInfo) -> tuple[str, ...]:
    path = PureWindowsPath(unicodedata.normalize("NFC", member.filename))  # which takes both kinds of slash
    if path.anchor or ".." in path.parts:
        raise DataError(f"{name} holds {show(member.filename)}, a path that leads out of the data folder")
    if len(path.parts) > _DEEPEST:
        raise DataError(f"{name} has folders that nest more than {_DEEPEST} deep")
    return path.parts


def _check_file(name: str, member: zipfile.ZipInfo) -> None:
    if stat.S_ISLNK(member.external_attr >> 16):
        raise DataError(f"{name} holds a link, {show(member.filename)}: zip the file that it leads to")
    if member.flag_bits & _ENCRYPTED:
        raise DataError(f"{name} has a password: zip it again without one")
    if member.compress_type not in _METHODS:
        method = _OTHER_METHODS.get(member.compress_type, "a rare method")
        raise DataError(f"{name} is compressed with {method}: zip it again with Deflate, or with no compression")


def _files(name: str, archive: zipfile.ZipFile, limits: Limits) -> Members:
    files: Members = {}
    for member in archive.infolist():
        parts = _parts(name, member)
        if not parts or member.filename.endswith(("/", "\\")) or any(map(is_hidden, parts)):
            continue
        _check_file(name, member)
        if files.setdefault(parts, member) is not member:
            raise DataError(f"{name} holds {show(member.filename)} twice")
        limits.check_count(name, len(files))
    if not files:
        raise DataError(f"{name} holds no files")
    return files


def _write(name: str, archive: zipfile.ZipFile, files: Members, folder: Path) -> None:
    made = set()
    for parts, member in files.items():
        target = folder.joinpath(*parts)
        try:
            if parts[:-1] not in made:
                target.parent.mkdir(parents=True, exist_ok=True)
                made.add(parts[:-1])
            with archive.open(member) as source, target.open("xb") as file:
                shutil.copyfileobj(source, file)  # zipfile gives no more than the size in the index
        except (FileExistsError, NotADirectoryError):
            raise DataError(f"{name} holds {show(member.filename)}, whose name another file or folder has") from None
        except OSError as error:
            if error.errno not in (errno.ENAMETOOLONG, errno.EINVAL):
                raise
            raise DataError(f"{name} holds {show(member.filename)}, which cannot be stored: {error.strerror}") from None


def unpack(name: str, path: Path, folder: Path, limits: Limits) -> tuple[int, int]:
    """Returns the count of files, and their size. Hidden files, such as those that macOS adds, are left out."""
    try:
        with _Guarded(path, name, limits) as file, _opened(file) as archive:
            files = _files(name, archive, limits)
            size = sum(member.file_size for member in files.values())
            limits.check_unpacked(name, size, path.stat().st_size)
            check_room(name, size, path.parent)
            _write(name, archive, files, folder)
    except _DAMAGE as error:
        raise DataError(f"{name} is damaged, or is not a zip ({error})") from None
    return len(files), size
