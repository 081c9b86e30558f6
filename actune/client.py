"""A client for Actune's REST API. It imports neither torch nor Ray."""

import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import quote

import httpx

from actune.boards import board_html
from actune.display import Document, follow, status, status_line
from actune.errors import (
    STATUSES,
    ActuneError,
    DataError,
    InvalidStudy,
    SettingError,
    StudyStopped,
    Unauthorized,
    Unavailable,
)
from actune.home import home
from actune.options import show, unknown
from actune.sending import sendable

if TYPE_CHECKING:
    import pandas

StudyLike = Mapping[str, Any] | str | os.PathLike[str]
_DEFAULT_URL = "http://127.0.0.1:8000"
_RETRY_PAUSES = (0.2, 0.5, 1.0, 2.0)


def _local(name: str) -> str | None:
    path = home() / name
    return path.read_text().strip() if path.exists() else None


def _error(response: httpx.Response) -> ActuneError:
    try:
        problem = response.json()
        detail, fields = problem["detail"], problem["errors"]
    except (ValueError, KeyError, TypeError):
        detail, fields = f"{response.url.host} answered {response.status_code}, but not as Actune does", []
    if response.status_code in (413, 422):
        return InvalidStudy(
            [SettingError(e["message"], e["field"], e.get("choices", ())) for e in fields] or [SettingError(detail)]
        )
    kinds = {status: kind for kind, status in STATUSES.items()} | {502: Unavailable, 504: Unavailable}
    return kinds.get(response.status_code, ActuneError)(detail)


def _saved(response: httpx.Response, path: str | os.PathLike[str] | None) -> Path:
    target = Path(path or Path(response.headers["Content-Disposition"].split('"')[1]).name)
    target.write_bytes(response.content)
    return target


def _dataset_path(name: str) -> str:
    return f"/datasets/{quote(name, safe='').replace('.', '%2E')}"  # or httpx would resolve a name of dots


def _frame(rows: list[Document]) -> "pandas.DataFrame":
    import pandas

    return pandas.DataFrame(rows)


def board_frame(board: Document) -> "pandas.DataFrame":
    frame = _frame(board["rows"])
    frame.attrs.update({name: value for name, value in board.items() if name != "rows"})
    return frame


def _as_plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise SettingError(f"a study holds only text, numbers, lists and mappings, got {show(value)}")


def as_json(study: Mapping[str, Any]) -> bytes:
    return json.dumps(study, default=_as_plain).encode()


class Client:
    """With no arguments it uses ACTUNE_URL and ACTUNE_TOKEN, or else finds the server on this machine."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        own = _local("url") or _DEFAULT_URL
        self.url = (url or os.environ.get("ACTUNE_URL") or own).rstrip("/")
        try:
            address = httpx.URL(self.url)
        except httpx.InvalidURL:
            address = httpx.URL()
        if address.scheme not in ("http", "https"):
            raise SettingError(f"the server's address must be like {_DEFAULT_URL}, got {self.url!r}")
        # This machine's token is never sent to another.
        local = self.url == own or address.host in ("127.0.0.1", "localhost", "::1")
        token = (token or os.environ.get("ACTUNE_TOKEN") or (local and _local("token")) or "").strip()
        if not (token.isascii() and token.isprintable()):
            raise Unauthorized("the token has characters that no token has")
        self._http = httpx.Client(
            base_url=f"{self.url}/api/v1",
            headers={"Authorization": f"Bearer {token}"} if token else {},
            timeout=httpx.Timeout(600, connect=5),
            trust_env=not local,
        )

    def __repr__(self) -> str:
        return f"Client({self.url!r})"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._http.close()

    def request(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Call any route, and raise its problem as a typed error. Only what is safe to repeat is retried."""
        safe = method == "GET" or "Idempotency-Key" in options.get("headers", {})
        for pause in (*_RETRY_PAUSES * safe, None):
            try:
                response = self._http.request(method, path, **options)
                if response.is_success:
                    return response
                error = _error(response)
            except httpx.TransportError as cause:
                error = Unavailable(
                    f"cannot reach {self.url} ({cause or type(cause).__name__}): is `actune serve` running?"
                )
            if pause is None or not isinstance(error, Unavailable):
                break
            time.sleep(pause)
        raise error

    def get(self, path: str, **query: Any) -> Any:
        return self.request("GET", path, params={k: v for k, v in query.items() if v is not None}).json()

    def items(self, path: str, **query: Any) -> Iterator[Document]:
        """Every item of a list, page by page."""
        page = {"next": None}
        while True:
            page = self.get(path, **{"limit": 1000, **query}, cursor=page["next"])
            yield from page["items"] or []
            if page["next"] is None:
                return

    def _body(self, study: StudyLike) -> bytes:
        if isinstance(study, Mapping):
            return as_json(study)
        if Path(study).is_file():
            return Path(study).read_bytes()
        presets = {preset["name"]: preset["study"] for preset in self.catalog()["presets"]}
        if study not in presets:
            raise SettingError(unknown("file or preset", os.fspath(study), presets))
        return self._body(presets[study])

    def submit(self, study: StudyLike, idempotency_key: str | None = None) -> "Study":
        """Queue a study, given as a mapping, a file or a preset's name. Retries cannot queue it twice."""
        headers = {"Idempotency-Key": idempotency_key or uuid.uuid4().hex}
        return Study(self, self.request("POST", "/studies", content=self._body(study), headers=headers).json())

    def validate(self, study: StudyLike) -> Document:
        """The arms, sites and trial count, without queueing anything."""
        return dict(self.request("POST", "/studies/validate", content=self._body(study)).json())

    def study(self, id: str) -> "Study":
        return Study(self, self.get(f"/studies/{quote(id, safe='')}"))

    def studies(self, state: str | None = None, search: str | None = None) -> list["Study"]:
        """Newest first. Each word of `search` must be in a study's name, data set, model, state or id."""
        return [Study(self, document) for document in self.items("/studies", state=state, search=search)]

    def upload(self, path: str | os.PathLike[str], name: str | None = None, progress: bool = True) -> Document:
        """Send a file, or a folder as a zip. The answer's `dataset` is what a study needs, as is its `path`."""
        with status(progress) as say, sendable(Path(path), name, say) as file:
            most = self.get("/datasets", limit=1)["limits"]["bytes"]
            if file.size > most:  # the server would say so only once all of it had been sent
                raise DataError(f"{file.name} has {file.size:,} bytes, but the most is {most:,} (ACTUNE_MAX_UPLOAD)")
            options = {"content": file.blocks(say), "headers": {"Content-Length": str(file.size)}}
            try:
                return dict(self.request("PUT", _dataset_path(file.name), **options).json())
            except InvalidStudy as refusal:
                raise DataError(str(refusal)) from None

    def datasets(self) -> list[Document]:
        """The uploads, and the other files and folders in the server's ACTUNE_DATA_DIR."""
        return list(self.items("/datasets"))

    def delete_dataset(self, name: str, force: bool = False) -> None:
        """Remove an upload. With `force`, even one that finished studies have used."""
        self.request("DELETE", _dataset_path(name), params={"force": force})

    def trial(self, id: str) -> Document:
        return dict(self.get(f"/trials/{quote(id, safe='')}"))

    def activations(self, trial: str) -> Document:
        return dict(self.get(f"/trials/{quote(trial, safe='')}/activations"))

    def save_model(self, trial: str, path: str | os.PathLike[str] | None = None) -> Path:
        """By default, the file is named after the trial's study and arm."""
        return _saved(self.request("GET", f"/trials/{quote(trial, safe='')}/model"), path)

    def catalog(self) -> Document:
        return dict(self.get("/catalog"))

    def cluster(self) -> Document:
        return dict(self.get("/cluster"))


class Study:
    """A study on the server. `document` is how it stood when last fetched."""

    def __init__(self, client: Client, document: Document) -> None:
        self.client, self.document = client, document
        self.id: str = document["id"]
        self._path = f"/studies/{self.id}"

    @property
    def state(self) -> str:
        return str(self.refresh().document["state"])

    def refresh(self) -> Self:
        self.document = self.client.get(self._path)
        return self

    def wait(self, timeout: float | None = None, progress: bool = True) -> Self:
        """Until it completes. Raises StudyStopped if it fails, or is cancelled or paused."""
        ended = follow(lambda: self.refresh().document, progress, timeout)
        if ended["state"] != "completed":
            raise StudyStopped(ended["id"], ended["state"], ended["reason"])
        return self

    def _act(self, action: str, **options: Any) -> Self:
        self.document = self.client.request("POST", f"{self._path}/{action}", **options).json()
        return self

    def cancel(self) -> Self:
        return self._act("cancel")

    def pause(self) -> Self:
        return self._act("pause")

    def resume(self) -> Self:
        return self._act("resume")

    def extend(self, **additions: Any) -> Self:
        """New totals for `seeds` or `trials_per_arm`; more `activations`, `placements` or `references`."""
        return self._act("extend", json=additions)

    def rename(self, name: str) -> Self:
        self.document = self.client.request("PATCH", self._path, json={"name": name}).json()
        return self

    def delete(self) -> None:
        self.client.request("DELETE", self._path)

    def log(self) -> str:
        """What its Ray Jobs printed."""
        return self.client.request("GET", f"{self._path}/log").text

    def get(self, what: str) -> Document:
        """The document at `leaderboard`, `placement`, `search` or `curves`."""
        return dict(self.client.get(f"{self._path}/{what}"))

    def leaderboard(self) -> "pandas.DataFrame":
        """Best first. `attrs` has the conclusion and the notes."""
        return board_frame(self.get("leaderboard"))

    def placement(self) -> "pandas.DataFrame":
        return _frame(self.get("placement")["rows"])

    def trials(self, **filters: str) -> "pandas.DataFrame":
        """Perhaps only those of one `arm`, `stage` or `state`."""
        return _frame(list(self.client.items(f"{self._path}/trials", **filters)))

    def export(self, format: str, path: str | os.PathLike[str] | None = None) -> Path:
        """Write a file, by default under the name that the server suggests, and return its path."""
        return _saved(self.client.request("GET", f"{self._path}/export", params={"format": format}), path)

    def __repr__(self) -> str:
        return f"<Study {self.id} {self.document['name']!r}: {status_line(self.document)}>"

    def _repr_html_(self) -> str:
        return board_html(self.refresh().document, self.get("leaderboard"))
