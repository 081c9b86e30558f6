"""A pretrained model's files, on the Hugging Face hub or in a folder. None of them is code or a pickle.

An id is `owner/name` on the hub, or a folder: absolute, or `./` and its place in ACTUNE_DATA_DIR. A pinned id ends in
`@` and the hub's commit, or a digest of the folder, so that it always stands for the same files.
"""

import contextlib
import functools
import hashlib
import json
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from actune.errors import DataError
from actune.home import data_dir
from actune.options import show

CONFIG, PICTURE_CONFIG, TOKENIZER = "config.json", "preprocessor_config.json", "tokenizer.json"
WEIGHTS, _SHARDS = "model.safetensors", "model.safetensors.index.json"
_DESCRIBING = (CONFIG, PICTURE_CONFIG, TOKENIZER, _SHARDS)
_KEPT = (CONFIG, PICTURE_CONFIG)  # a tokenizer is kept with the data's preprocessing
_MOST_DESCRIBING_BYTES = 2**26
_MOST_WEIGHT_BYTES = 2**33  # more than any model takes that a study may train
_PIN = re.compile(r"(.*)@([0-9a-f]{40})", re.DOTALL)


def is_folder(id: str) -> bool:
    return id.startswith(("/", "./"))


def _parts(id: str) -> tuple[str, str | None]:
    """Where it is, and its revision. Any other `@` in a folder's name is a part of the name."""
    if is_folder(id):
        found = _PIN.fullmatch(id)
        return (found[1], found[2]) if found else (id, None)
    place, _, revision = id.partition("@")
    return place, revision or None


def name_of(id: str) -> str:
    return _parts(id)[0]


def _download(repository: str, revision: str | None, names: Iterable[str]) -> Path:
    """For a commit whose files are in the hub's cache on this machine, no request is made."""
    import huggingface_hub
    from huggingface_hub import errors
    from huggingface_hub.utils.tqdm import disable_progress_bars

    try:
        with disable_progress_bars():
            return Path(huggingface_hub.snapshot_download(repository, revision=revision, allow_patterns=list(names)))
    except errors.GatedRepoError:
        raise DataError(f"{show(repository)} is gated: accept its terms on the hub, and set HF_TOKEN") from None
    except errors.RepositoryNotFoundError:
        raise DataError(f"{show(repository)} is neither a folder nor a model on the Hugging Face hub") from None
    except errors.RevisionNotFoundError:
        raise DataError(f"{show(repository)} has no revision {show(revision)}") from None
    except OSError as error:
        cause = str(error).strip().partition("\n")[0][:300]
        raise DataError(f"{show(repository)} could not be fetched from the Hugging Face hub: {cause}") from error


_download_commit = functools.lru_cache(maxsize=64)(_download)


def _fetched(id: str, names: tuple[str, ...]) -> Path:
    place, revision = _parts(id)
    if not is_folder(id):
        return (_download_commit if _PIN.fullmatch(id) else _download)(place, revision, names)
    if not (found := data_dir() / place).is_dir():
        raise DataError(f"the model's folder {show(place)} is not on this machine")
    return found


def folder(id: str) -> Path:
    """Where the files that describe the model are. Its weights may not have been fetched."""
    return _fetched(id, _DESCRIBING)


def has(id: str, name: str) -> bool:
    return (folder(id) / name).is_file()


def text(id: str, name: str) -> str:
    file = folder(id) / name
    if not file.is_file():
        raise DataError(f"{show(name_of(id))} has no {name}")
    if file.stat().st_size > _MOST_DESCRIBING_BYTES:
        raise DataError(f"the {name} of {show(name_of(id))} is larger than {_MOST_DESCRIBING_BYTES >> 20} MiB")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeError:
        raise DataError(f"the {name} of {show(name_of(id))} is not UTF-8 text") from None


def settings(id: str, name: str = CONFIG) -> dict[str, Any]:
    try:
        found = json.loads(text(id, name))
    except (ValueError, RecursionError) as error:
        raise DataError(f"the {name} of {show(name_of(id))} is not valid JSON: {error}") from None
    if not isinstance(found, dict):
        raise DataError(f"the {name} of {show(name_of(id))} holds no settings")
    return found


def _sizes(id: str) -> dict[str, int]:
    """Of each file that the model has, fetched or not."""
    if not is_folder(id):
        from huggingface_hub import errors, get_cached_repo_tree

        with contextlib.suppress(errors.CachedRepoTreeNotFoundError):  # offline, in a cache that other programs filled
            return {file.path: file.size for file in get_cached_repo_tree(name_of(id), revision=folder(id).name)}
    return {file.name: file.stat().st_size for file in folder(id).iterdir() if file.is_file()}


def weight_names(id: str) -> tuple[str, ...]:
    sizes, shown = _sizes(id), show(name_of(id))
    is_sharded = WEIGHTS not in sizes and _SHARDS in sizes
    names = sorted(set(settings(id, _SHARDS)["weight_map"].values())) if is_sharded else [WEIGHTS]
    for name in names:
        if name not in sizes or not re.fullmatch(r"\w[\w.-]*\.safetensors", name):
            raise DataError(
                f"{shown} has no weights in {show(name)}. Only safetensors files are read, since others can hold code"
            )
    if sum(sizes[name] for name in names) > _MOST_WEIGHT_BYTES:
        raise DataError(f"the weights of {shown} take more than {_MOST_WEIGHT_BYTES >> 30} GiB, which is the limit")
    return tuple(names)


@functools.lru_cache(maxsize=256)
def _file_digest(file: Path, *status: int) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()


def _folder_digest(id: str) -> str:
    names = [name for name in _DESCRIBING if has(id, name)]
    names += weight_names(id) if has(id, WEIGHTS) or has(id, _SHARDS) else ()
    digest = hashlib.sha256()
    for name in names:
        file = folder(id) / name
        status = file.stat()
        digest.update(f"{name} {_file_digest(file, status.st_size, status.st_mtime_ns, status.st_ctime_ns)}".encode())
    return digest.hexdigest()[:40]


def pinned(id: str) -> str:
    """This fetches no weights."""
    found = f"{name_of(id)}@{_folder_digest(id) if is_folder(id) else folder(id).name}"
    settings(found)
    return found


def check_unchanged(id: str) -> None:
    if is_folder(id) and _parts(id)[1] not in (None, _folder_digest(id)):
        raise DataError(
            f"the files in {show(name_of(id))} have changed since the study began: restore them, or submit a new study"
        )


def weights(id: str) -> list[Path]:
    """The first call on a machine downloads them."""
    import safetensors

    names = weight_names(id)
    files = [_fetched(id, names) / name for name in names]
    for file in files:
        try:
            safetensors.safe_open(file, "numpy")  # it reads only the header
        except safetensors.SafetensorError as error:
            raise DataError(
                f"{file.name} of {show(name_of(id))} is damaged, or only a Git LFS pointer: {error}"
            ) from None
    return files


def packed(id: str) -> dict[str, str]:
    """What a saved model keeps of these files, to be built again without them."""
    return {name: text(id, name) for name in _KEPT if has(id, name)}


@contextlib.contextmanager
def unpacked(files: Mapping[str, str]) -> Iterator[str]:
    """The id of a folder that holds what was `packed`."""
    with tempfile.TemporaryDirectory(prefix="actune-model-") as place:
        for name in files.keys() & _KEPT:
            Path(place, name).write_text(files[name], encoding="utf-8")
        yield place
