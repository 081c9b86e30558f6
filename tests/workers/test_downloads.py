"""A study's first look at a published data set, which it downloads from a server that the test starts."""

import hashlib
import http.server
import io
import random
import tarfile
import threading
from types import SimpleNamespace

import pytest
from published_formats import write_cifar
from torchvision.datasets import CIFAR10

from workers import node
from workers.messages import Inspection, Sources


def md5(content):
    return hashlib.md5(content).hexdigest()


@pytest.fixture
def archive(tmp_path, monkeypatch):
    """A small CIFAR-10, with checksums that torchvision accepts."""
    write_cifar(tmp_path, 10)
    folder, packed = tmp_path / CIFAR10.base_folder, io.BytesIO()
    # Half of the archive must overflow Python's write buffer, to show on disk.
    (folder / "padding").write_bytes(random.Random(0).randbytes(4 * io.DEFAULT_BUFFER_SIZE))
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        tar.add(folder, folder.name)
    for files in ("train_list", "test_list"):
        listed = [(name, md5((folder / name).read_bytes())) for name, _ in getattr(CIFAR10, files)]
        monkeypatch.setattr(CIFAR10, files, listed)
    monkeypatch.setattr(CIFAR10, "meta", CIFAR10.meta | {"md5": md5((folder / "batches.meta").read_bytes())})
    monkeypatch.setattr(CIFAR10, "tgz_md5", md5(packed.getvalue()))
    return packed.getvalue()


@pytest.fixture
def mirror(archive, data_dir, monkeypatch):
    """It sends `status` and `content`, and stops halfway until `go_on` is set."""
    state = SimpleNamespace(status=200, content=archive, go_on=threading.Event())
    state.go_on.set()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(state.status)
            self.send_header("Content-Length", str(len(archive)))
            self.end_headers()
            self.wfile.write(state.content[: len(archive) // 2])
            state.go_on.wait(60)
            self.wfile.write(state.content[len(archive) // 2 :])

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(CIFAR10, "url", f"http://127.0.0.1:{server.server_port}/{CIFAR10.filename}")
        yield state
        server.shutdown()


def news():
    return node.inspect(Inspection(sources=Sources(dataset={"name": "cifar10"}, confined=True), gpu=False, heaviest=[]))


def test_a_download_shows_its_progress_and_is_made_once(mirror):
    mirror.go_on.clear()
    for latest in news():
        if latest.phase and latest.phase.startswith("fetching cifar10: "):
            mirror.go_on.set()
    assert mirror.go_on.is_set() and latest.findings.data["sizes"] == {"train": 34, "val": 6, "test": 8}
    mirror.status = 404
    assert list(news())[-1] == latest


FAULTS = {
    "cut off": lambda archive: {"content": archive[:1000]},
    "altered": lambda archive: {"content": archive[::-1]},
    "gone": lambda _: {"status": 404},
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_failed_download_says_what_to_do_and_spoils_no_later_one(mirror, archive, data_dir, fault):
    vars(mirror).update(FAULTS[fault](archive))
    error = list(news())[-1].error
    assert "could not be fetched" in error and error.endswith(f"Put cifar-10-python.tar.gz in {data_dir}.")
    mirror.status, mirror.content = 200, archive
    assert list(news())[-1].findings.data["outputs"] == 10
