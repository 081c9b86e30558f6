"""How much may be uploaded."""

import math
import shutil
from dataclasses import dataclass
from pathlib import Path

from actune.errors import DataError

_SPARE_BYTES = 2**28  # the database may be on the same disk
_MOST_GROWTH, _ANY_GROWTH_UP_TO = 500, 2**28  # no real data packs so well, but a zip of zeros does


class TooLarge(DataError):
    """An upload is past one of the server's limits."""


def amount(size: float) -> str:
    power = min(4, int(math.log(max(1, size), 1024)))
    return f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


@dataclass(frozen=True, kw_only=True)
class Limits:
    bytes: float = math.inf  # of the file that is sent
    unpacked_bytes: float = math.inf
    files: float = math.inf

    def check_size(self, name: str, size: int) -> None:
        if size > self.bytes:
            raise TooLarge(f"{name} is larger than {amount(self.bytes)}, the most for an upload (ACTUNE_MAX_UPLOAD)")

    def check_count(self, name: str, files: float) -> None:
        if files > self.files:
            raise TooLarge(f"{name} holds more than {self.files:,} files, the most for a zip (ACTUNE_MAX_FILES)")

    def check_unpacked(self, name: str, size: int, packed: int) -> None:
        found = f"{name} unpacks to {amount(size)}"
        if size > self.unpacked_bytes:
            raise TooLarge(f"{found}, but the most is {amount(self.unpacked_bytes)} (ACTUNE_MAX_UNPACKED)")
        if size > max(_ANY_GROWTH_UP_TO, _MOST_GROWTH * packed):
            raise TooLarge(f"{found}, more than {_MOST_GROWTH} times its own size: zip it with less compression")


def check_room(name: str, size: int, folder: Path) -> None:
    free = max(0, shutil.disk_usage(folder).free - _SPARE_BYTES)
    if size > free:
        raise TooLarge(f"{name} needs {amount(size)}, but the disk of ACTUNE_DATA_DIR has {amount(free)} to spare")
