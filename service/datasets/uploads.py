"""Takes uploads in, lists them and deletes them. One that a study uses is never replaced."""

import contextlib
import hashlib
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel

from actune.errors import Conflict, DataError, NotFound, Unavailable
from actune.options import show
from service.datasets import listing
from service.datasets.listing import Dataset, Users
from service.documents import Page
from service.settings import Settings
from service.states import StudyState
from service.store.studies import Reader, StudyStore
from workers.datasets import upload_copies
from workers.datasets.source import is_hidden
from workers.datasets.upload_limits import Limits, check_room
from workers.datasets.uploaded import Upload, changing, scratch
from workers.storage import Storage

_LONGEST_NAME = 200  # in bytes
_OTHER_ARCHIVES = (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst", ".7z", ".rar")
_MOST_NAMED = 3


class UploadLimits(BaseModel):
    bytes: int
    unpacked_bytes: int
    files: int


class DatasetPage(Page[Dataset]):
    limits: UploadLimits


def _named(given: str) -> Upload:
    # macOS spells accents in another normal form, and puts a narrow space in a screenshot's name.
    name = "".join(" " if unicodedata.category(c) == "Zs" else c for c in unicodedata.normalize("NFC", given))
    if not name.strip() or not name.isprintable() or "/" in name or "\\" in name or is_hidden(name):
        raise DataError(f"a data set's name is a file's name, with no slash and no dot at its start, got {show(given)}")
    if len(name.encode()) > _LONGEST_NAME:
        raise DataError(f"a data set's name may have {_LONGEST_NAME} bytes, got {len(name.encode())}")
    return Upload(name)


def _in_use(upload: Upload, users: list[Reader]) -> str:
    named = ", ".join(f"{show(user.name)} ({user.id})" for user in users[:_MOST_NAMED])
    more = f" and {len(users) - _MOST_NAMED} more" if users[_MOST_NAMED:] else ""
    return f"{upload.name} is used by the {'studies' if users[1:] else 'study'} {named}{more}"


@contextlib.contextmanager
def _writing() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"the server cannot change its uploads: {error.strerror or error}") from error


class Arrival:
    """An upload's bytes, as they are written to a scratch folder."""

    def __init__(self, upload: Upload, folder: Path, limits: Limits) -> None:
        self.upload, self.path, self._limits = upload, folder / "sent", limits
        self.file, self._digest = self.path.open("xb"), hashlib.sha256()

    def write(self, block: bytes) -> None:
        self._limits.check_size(self.upload.name, self.file.tell() + len(block))
        check_room(self.upload.name, len(block), self.path.parent)
        self.file.write(block)
        self._digest.update(block)

    def finish(self) -> str:
        """Returns its digest."""
        if not self.file.tell():
            raise DataError(f"{self.upload.name} is empty")
        self.file.flush()
        os.fsync(self.file.fileno())
        return self._digest.hexdigest()


class Uploads:
    def __init__(self, settings: Settings, store: StudyStore) -> None:
        self._store, self._storage = store, Storage(settings.storage_uri)
        self._has_other_nodes = bool(settings.ray_address)
        self._limits = Limits(bytes=settings.max_upload, unpacked_bytes=settings.max_unpacked, files=settings.max_files)

    def _users(self) -> Users:
        return Users(self._store.readers())

    def page(self, cursor: int | None, limit: int) -> DatasetPage:
        places, users, items = listing.places(), self._users(), []
        start = cursor or 0
        for place in places[start : start + limit]:
            with contextlib.suppress(DataError, OSError, RuntimeError):  # the last is a link in a loop
                items.append(listing.described(place, users))
        following = str(start + limit) if places[start + limit :] else None
        return DatasetPage(items=items, next=following, limits=UploadLimits(**vars(self._limits)))

    @contextlib.contextmanager
    def arriving(self, name: str, size: int) -> Iterator[Arrival]:
        """`size` is what the sender declared, or 0. Whatever was not kept is removed at the end."""
        upload = _named(name)
        if upload.name.lower().endswith(_OTHER_ARCHIVES):
            raise DataError(f"{upload.name} is an archive that is not unpacked here: send a zip")
        self._limits.check_size(upload.name, size)
        with _writing(), scratch() as folder:
            check_room(upload.name, size, folder)
            arrival = Arrival(upload, folder, self._limits)
            with arrival.file:
                yield arrival

    def _check_replaceable(self, upload: Upload) -> None:
        if upload.path.exists() and (users := self._users().of(upload.path)):
            raise Conflict(f"{_in_use(upload, users)}, and this file differs from it: give it another name")

    def keep(self, arrival: Arrival) -> Dataset:
        """Sending the same file again changes nothing."""
        upload, digest = arrival.upload, arrival.finish()
        if (record := upload.record()) is None or record.digest != digest:
            self._check_replaceable(upload)  # before the work of unpacking
            ready = upload.made_ready(arrival.path, digest, self._limits)
            with changing():
                self._check_replaceable(upload)
                if self._has_other_nodes:
                    upload_copies.publish(self._storage, upload, arrival.path, digest)
                else:
                    upload_copies.withdraw(self._storage, upload)
                upload.install(*ready)
        return listing.described(upload.path, self._users())

    def delete(self, name: str, force: bool) -> None:
        upload = _named(name)
        if not upload.path.exists():
            raise NotFound(f"there is no upload {show(name)}")
        with _writing(), scratch() as folder, changing():
            users = self._users().of(upload.path)
            if unfinished := [user for user in users if not StudyState(user.state).is_finished()]:
                raise Conflict(f"{_in_use(upload, unfinished)}, which must first finish or be cancelled")
            if users and not force:
                raise Conflict(f"{_in_use(upload, users)}, which could then not be extended: use `force` to delete it")
            upload_copies.withdraw(self._storage, upload)
            upload.remove(folder)
