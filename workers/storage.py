"""Checkpoints and final models, in a folder or at any URI that pyarrow, and so Ray, can open."""

import contextlib
import secrets

from pyarrow import fs


class Storage:
    def __init__(self, uri: str) -> None:
        self.root: str
        self.system, self.root = fs.FileSystem.from_uri(uri) if "://" in uri else (fs.LocalFileSystem(), uri)

    def read(self, name: str) -> bytes | None:
        try:
            with self.system.open_input_file(f"{self.root}/{name}") as file:
                return bytes(file.read())
        except FileNotFoundError:
            return None

    def write(self, name: str, content: bytes) -> None:
        """Whole or not at all."""
        partial = f"{name}.{secrets.token_hex(4)}.partial"
        self.system.create_dir(f"{self.root}/{name}".rpartition("/")[0])
        try:
            with self.system.open_output_stream(f"{self.root}/{partial}", compression=None) as file:
                file.write(content)
            self.system.move(f"{self.root}/{partial}", f"{self.root}/{name}")
        except OSError:
            self.remove(partial)
            raise

    def names(self, folder: str) -> list[str]:
        found = self.system.get_file_info(fs.FileSelector(f"{self.root}/{folder}", allow_not_found=True))
        return [f"{folder}/{info.base_name}" for info in found]

    def remove(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.system.delete_file(f"{self.root}/{name}")

    def remove_folder(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.system.delete_dir(f"{self.root}/{name}")


def checkpoint_name(study: str, trial: str) -> str:
    return f"{study}/{trial}.checkpoint"


def model_name(study: str, trial: str) -> str:
    return f"{study}/{trial}.safetensors"
