"""The folder `uploads` in ACTUNE_DATA_DIR, where each upload appears whole or not at all.

Uploads have a folder of their own, so that none can take the place of the operator's data or of a published set.
"""

import contextlib
import json
import shutil
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

from filelock import FileLock

from actune.home import data_dir
from workers.datasets.upload_limits import Limits
from workers.datasets.zip_archive import unpack

FOLDER = "uploads"
_ABANDONED_SECONDS = 86_400
_CLEARING_SECONDS = 2  # to wait: deleting a folder of pictures can take a minute, and carries on unseen


@dataclass(frozen=True, kw_only=True)
class Record:
    digest: str  # of the file that was sent
    files: int
    bytes: int


@dataclass(frozen=True)
class Upload:
    name: str

    @property
    def path(self) -> Path:
        """A file or, for a zip, the folder of its files."""
        return data_dir() / FOLDER / self.name

    @property
    def _record_file(self) -> Path:
        return data_dir() / FOLDER / ".records" / self.name

    def record(self) -> Record | None:
        """None if it is not there, or was put there by hand."""
        with contextlib.suppress(OSError, ValueError):
            return Record(**json.loads(self._record_file.read_bytes())) if self.path.exists() else None
        return None

    def made_ready(self, sent: Path, digest: str, limits: Limits) -> tuple[Path, Record]:
        """What is to take this upload's place. It lies beside `sent`, in a scratch folder."""
        if not self.name.lower().endswith(".zip"):
            return sent, Record(digest=digest, files=1, bytes=sent.stat().st_size)
        folder = sent.with_name("unpacked")
        files, size = unpack(self.name, sent, folder, limits)
        return folder, Record(digest=digest, files=files, bytes=size)

    def remove(self, scratch_folder: Path) -> None:
        self._record_file.unlink(missing_ok=True)
        with contextlib.suppress(FileNotFoundError):
            self.path.rename(scratch_folder / "removed")

    def install(self, ready: Path, record: Record) -> None:
        if self.path.is_dir() or ready.is_dir():  # only a file can replace another in one step
            self.remove(ready.parent)
        ready.replace(self.path)
        self._record_file.parent.mkdir(exist_ok=True)
        self._record_file.write_text(json.dumps(asdict(record)))


def changing() -> FileLock:
    """Held while an upload is installed or removed."""
    return FileLock(data_dir() / FOLDER / ".lock")


def _clear_up(own: Path) -> None:
    """Remove this scratch folder, and any that a killed process left."""
    shutil.rmtree(own, ignore_errors=True)
    for folder in own.parent.glob("*"):
        with contextlib.suppress(OSError):
            changed = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
            if time.time() - changed > _ABANDONED_SECONDS:
                shutil.rmtree(folder)


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    """A hidden folder on the uploads' own disk, so that a rename moves things in and out of it."""
    partials = data_dir() / FOLDER / ".partial"
    partials.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=partials))
    try:
        yield folder
    finally:
        clearing = threading.Thread(target=_clear_up, args=[folder], daemon=True)
        clearing.start()
        clearing.join(_CLEARING_SECONDS)
