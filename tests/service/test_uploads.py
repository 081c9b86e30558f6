"""Uploads, through the shared server; and their limits and their way to other nodes, without one."""

import base64
import contextlib
import io
import json
import os
import socket
import zipfile

import numpy as np
import pytest
from PIL import Image
from processes import eventually
from studies import TINY

from actune import Client
from actune.errors import Conflict, DataError, Forbidden, InvalidStudy, NotFound
from service.datasets.uploads import Uploads
from service.settings import Settings
from service.store.database import Database
from service.store.studies import StudyStore
from workers.datasets.location import Location
from workers.datasets.upload_limits import TooLarge

API = "/api/v1/datasets"
TABLE = "\n".join(["size,kind,target", *(f"{n * 7 % 11},{'xy'[n % 2]},{'ab'[n % 3 % 2]}" for n in range(60))]).encode()
NEVER_STARTS = {"resources": {"cpus": 999}}


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def png(shade):
    file = io.BytesIO()
    Image.new("RGB", (8, 8), (shade, 0, 0)).save(file, "PNG")
    return file.getvalue()


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def put(server, name, content):
    return server.http.put(f"{API}/{name}", content=content)


def sample(server, dataset):
    return server.client.request("POST", "/datasets/sample", json={"dataset": dataset}).json()


def partial_files(server):
    return list((server.data / "uploads/.partial").glob("*/*"))


def test_an_upload_that_a_study_uses_is_neither_replaced_nor_deleted(server):
    first = put(server, "used.csv", b"an,earlier\nfile,here")
    stored = put(server, "used.csv", TABLE).json()
    assert (first.status_code, stored["path"], stored["bytes"]) == (201, "uploads/used.csv", len(TABLE))
    dataset = {"name": "table", "path": f"./uploads/../{stored['path']}"}
    study = server.client.submit({**TINY, **NEVER_STARTS, "dataset": dataset})
    assert study.document["name"] == "used.csv mlp"

    refused = put(server, "used.csv", TABLE + b"\n1,x,a")
    assert refused.status_code == 409 and study.id in refused.json()["detail"]
    assert put(server, "used.csv", TABLE).json()["studies"] == 1  # the same file again is no change
    with pytest.raises(Conflict, match="must first finish"):
        server.client.delete_dataset("used.csv", force=True)
    study.cancel()
    with pytest.raises(Conflict, match="use `force`"):
        server.client.delete_dataset("used.csv")
    assert (server.data / stored["path"]).read_bytes() == TABLE

    server.client.delete_dataset("used.csv", force=True)
    assert not (server.data / stored["path"]).exists() and not partial_files(server)
    study.delete()


def test_each_kind_of_file_is_recognised_and_sampled(server):
    pictures = {f"pets/{name}/{n}.png": png(n) for name in ("chat é", "dog") for n in range(20)}
    files = {
        "rows.csv": TABLE.replace(b"target", b"outcome"),
        "arrays.npz": npz(x=np.arange(120.0).reshape(60, 2), y=np.arange(60) % 2),
        "images.npz": npz(x=np.zeros((60, 8, 8), np.uint8), y=np.arange(60) % 2),
        "book.txt": b"To be, or not",
        "photo.PNG": png(200),
        "pets.zip": zipped(pictures),
        "tables.zip": zipped({"README.txt": TABLE * 2, "test.csv": TABLE[:99], "train.csv": TABLE}),
    }
    stored = {name: put(server, name, content).json() for name, content in files.items()}
    kinds = [item["dataset"]["name"] for item in stored.values()]
    assert kinds == ["table", "npz", "npz", "text", "pixels", "image_folder", "table"]
    assert stored["tables.zip"]["path"] == "uploads/tables.zip/train.csv" and len(stored["tables.zip"]["others"]) == 2
    assert all(item in server.client.datasets() for item in stored.values())
    assert server.client.validate({"dataset": stored["pets.zip"]["dataset"]})["data"]["classes"] == {
        "chat é": 20,
        "dog": 20,
    }

    shown = {name: sample(server, item["dataset"]) for name, item in stored.items()}
    assert (shown["rows.csv"]["columns"], shown["rows.csv"]["rows"][1]) == (
        ["size", "kind", "outcome"],
        ["7", "y", "b"],
    )
    assert (shown["arrays.npz"]["rows"][1], len(shown["images.npz"]["pictures"])) == (["1", "2", "3"], 12)
    assert shown["book.txt"]["text"] == "To be, or not"
    assert {picture["label"] for picture in shown["pets.zip"]["pictures"]} == {"chat é", "dog"}
    photo = Image.open(io.BytesIO(base64.b64decode(shown["photo.PNG"]["pictures"][0]["png"])))
    assert photo.getpixel((0, 0)) == (200, 0, 0)
    for name in files:
        server.client.delete_dataset(name)


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        *(
            (name, TABLE, "no slash")
            for name in ("..%2Fa.csv", "%2Fa.csv", "a%5Cb", "%2E%2E", ".lock", "a%00", "a%1Bb")
        ),
        ("a" * 201, TABLE, "200 bytes"),
        ("empty.csv", b"", "is empty"),
        ("pets.tar.gz", TABLE, "send a zip"),
        ("broken.zip", TABLE, "not a zip"),
        ("escape.zip", zipped({"a.csv": TABLE, "../../../b.csv": TABLE}), "leads out"),
    ],
    ids=range(12),
)
def test_a_refused_upload_leaves_nothing(server, name, content, words):
    def visible():
        return {path for path in server.data.rglob("*") if path.is_file() and path.name != ".lock"}

    before, refusal = visible(), put(server, name, content)
    assert refusal.status_code == 422 and words in refusal.json()["detail"]
    assert visible() == before


@contextlib.contextmanager
def begun(server, name, length):
    """A connection on which an upload's headers have been sent."""
    head = [f"PUT {API}/{name} HTTP/1.1", "Host: here", f"Authorization: Bearer {server.token}"]
    with socket.create_connection(("127.0.0.1", server.port), timeout=30) as connection:
        connection.sendall("\r\n".join([*head, f"Content-Length: {length}", "", ""]).encode())
        yield connection


def test_an_upload_streams_to_disk_and_one_that_is_cut_off_changes_nothing(server):
    put(server, "cut.csv", TABLE)
    with begun(server, "cut.csv", 2**24) as connection:
        connection.sendall(b"x" * 2**23)
        eventually(lambda: sum(file.stat().st_size for file in partial_files(server)) >= 2**22)
    eventually(lambda: not partial_files(server))
    assert (server.data / "uploads/cut.csv").read_bytes() == TABLE


def test_too_large_a_file_is_refused_before_it_is_sent(server):
    with begun(server, "huge.csv", 2**40) as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")
    assert server.http.put(f"{API}/form.csv", files={"file": TABLE}).status_code == 415


def test_the_operators_files_are_listed_but_never_changed(server):
    (server.data / "operator.csv").write_bytes(TABLE)
    (server.data / "outside.csv").symlink_to(server.home / "token")
    listed = {item["name"]: item for item in server.client.datasets()}
    assert (listed["operator.csv"]["uploaded"], "outside.csv" in listed) == (False, False)
    with pytest.raises(NotFound):
        server.client.delete_dataset("operator.csv")
    put(server, "operator.csv", b"a,b\n1,2")
    assert (server.data / "operator.csv").read_bytes() == TABLE
    for path in ("outside.csv", "../home/token"):
        refusal = server.http.post(f"{API}/sample", json={"dataset": {"name": "text", "path": path}})
        assert "outside ACTUNE_DATA_DIR" in refusal.json()["detail"]
    (server.data / "outside.csv").unlink()


def test_a_read_only_token_may_only_list(server, tmp_path):
    put(server, "private.csv", TABLE)
    made = server.http.post("/api/v1/tokens", json={"name": "data-reader", "read_only": True})
    reader = Client(server.url, made.json()["token"])
    assert "private.csv" in [item["name"] for item in reader.datasets()]
    for call in (
        lambda: reader.upload(server.data / "uploads/private.csv", progress=False),
        lambda: reader.delete_dataset("private.csv"),
        lambda: reader.request("POST", "/datasets/sample", json={"dataset": "digits"}),
    ):
        with pytest.raises(Forbidden):
            call()
    server.http.delete("/api/v1/tokens/data-reader")


def test_the_command_line_sends_a_folder(server, tmp_path):
    for name in ("cats/1.png", "cats/2.png", "dogs/1.png", "dogs/2.png", ".git/HEAD"):
        (tmp_path / "mes bêtes" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "mes bêtes" / name).write_bytes(png(1))
    printed = server.cli("upload", tmp_path / "mes bêtes").stdout
    assert printed == 'dataset: {"name": "image_folder", "path": "uploads/mes bêtes.zip"}\n'
    listed = json.loads(server.cli("datasets", "--json").stdout)["items"]
    assert [item["files"] for item in listed if item["name"] == "mes bêtes.zip"] == [4]
    assert server.cli("datasets", "delete", "mes bêtes.zip").returncode == 0
    with pytest.raises(DataError, match="no file or folder"):
        server.client.upload(tmp_path / "absent.csv")


@pytest.fixture
def uploads_with(tmp_path, monkeypatch):
    monkeypatch.setenv("ACTUNE_DATA_DIR", str(tmp_path / "server"))
    monkeypatch.setenv("ACTUNE_STORAGE", str(tmp_path / "storage"))
    with contextlib.closing(Database(f"sqlite:///{tmp_path}/a.db")) as database:
        database.migrate()
        yield lambda **settings: Uploads(Settings(**settings), StudyStore(database))


def send(uploads, name, *blocks):
    with uploads.arriving(name, 0) as arrival:
        for block in blocks:
            arrival.write(block)
        return uploads.keep(arrival)


def test_the_operators_limits_hold_where_no_size_was_declared(uploads_with, tmp_path):
    uploads = uploads_with(max_upload="1KiB", max_files=1, max_unpacked="2KiB")
    for name, blocks, words in (
        ("a.csv", [b"x" * 1000] * 2, "larger than 1 KiB"),
        ("a.zip", [zipped({"a": b"", "b": b""})], "more than 1 files"),
        ("a.zip", [zipped({"a": b"x" * 3000})], "the most is 2 KiB"),
    ):
        with pytest.raises(TooLarge, match=words):
            send(uploads, name, *blocks)
    assert not [path for path in (tmp_path / "server").rglob("*") if path.is_file()]


def test_what_a_killed_server_left_is_cleared_after_a_day(uploads_with, tmp_path):
    old, recent = (tmp_path / "server/uploads/.partial" / name for name in ("old", "recent"))
    for folder in (old, recent):
        folder.mkdir(parents=True)
    os.utime(old, (0, 0))
    send(uploads_with(), "a.csv", TABLE)
    assert list(old.parent.iterdir()) == [recent]


def test_a_node_with_its_own_data_folder_fetches_the_latest_upload(uploads_with, tmp_path, monkeypatch):
    def on_a_worker(path):
        with monkeypatch.context() as node:
            node.setenv("ACTUNE_DATA_DIR", str(tmp_path / "worker"))
            return Location.of(path, confined=True).path

    uploads = uploads_with(ray_address="http://127.0.0.1:1")  # nothing is sent there
    for content in (TABLE, TABLE * 2):
        for stored in (send(uploads, "a.csv", content), send(uploads, "a.zip", zipped({"in/a.csv": content}))):
            found = on_a_worker(stored.path)
            assert found.is_relative_to(tmp_path / "worker") and found.read_bytes() == content
    signature = Location(found).signature()
    assert Location(on_a_worker(stored.path)).signature() == signature  # it is fetched once
    for name in ("a.csv", "a.zip"):
        uploads.delete(name, force=False)
    assert not [path for path in (tmp_path / "storage").rglob("*") if path.is_file()]


def test_a_study_that_is_checked_apart_is_offered_the_columns_too(server):
    stored = put(server, "columns.csv", TABLE.replace(b"target", b"outcome")).json()
    with pytest.raises(InvalidStudy) as refusal:
        server.client.validate({"dataset": stored["dataset"], "activations": ["faulty"]})  # a plug-in's
    assert refusal.value.errors[0].choices == ["size", "kind", "outcome"]
