"""Copies of uploads in ACTUNE_STORAGE, from which a node with a data folder of its own fetches them."""

import hashlib
from pathlib import Path

from pyarrow import fs

from workers.datasets.upload_limits import Limits
from workers.datasets.uploaded import FOLDER, Upload, changing, scratch
from workers.storage import Storage

_PARTIAL = ".partial"


def _folder(upload: Upload) -> str:
    """It holds one file, which is named by its digest."""
    return f"{FOLDER}/{hashlib.sha256(upload.name.encode(errors='replace')).hexdigest()[:32]}"


def withdraw(storage: Storage, upload: Upload, but: str | None = None) -> None:
    for name in storage.names(_folder(upload)):
        if Path(name).name != but:
            storage.remove(name)


def publish(storage: Storage, upload: Upload, sent: Path, digest: str) -> None:
    folder = f"{storage.root}/{_folder(upload)}"
    storage.system.create_dir(folder)
    fs.copy_files(str(sent), f"{folder}/{_PARTIAL}", fs.LocalFileSystem(), storage.system)
    storage.system.move(f"{folder}/{_PARTIAL}", f"{folder}/{digest}")
    withdraw(storage, upload, but=digest)


def _missing(storage: Storage, upload: Upload) -> str | None:
    """The digest of the published copy, if this node has another or none."""
    digests = [Path(name).name for name in storage.names(_folder(upload)) if not name.endswith(_PARTIAL)]
    record = upload.record()
    return None if not digests or (record and record.digest in digests) else digests[0]


def fetch(storage: Storage, upload: Upload) -> None:
    """Bring this node's copy up to date. Where the data folder is shared, there is nothing to do."""
    if not _missing(storage, upload):
        return
    with scratch() as folder, changing():
        if digest := _missing(storage, upload):  # another process may have fetched it meanwhile
            sent = folder / "sent"
            fs.copy_files(f"{storage.root}/{_folder(upload)}/{digest}", str(sent), storage.system, fs.LocalFileSystem())
            upload.install(*upload.made_ready(sent, digest, Limits()))
