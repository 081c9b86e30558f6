"""After each fault a study completes by itself, with the trials and numbers of an undisturbed one."""

import shutil
import signal
import subprocess
import time

import httpx
import pytest
import torch
from processes import FAULTS, Server, alive, eventually, kill
from runs import finish, start
from studies import slow

from actune.errors import TooMany
from workers.batches import Data
from workers.datasets.cache import Request

NUMBERS = ["seed", "state", "val_accuracy", "test_accuracy", "test_loss"]


def finished(study):
    return study.refresh().document["progress"]["finished"]


def done(study):
    trials = study.client.items(f"/studies/{study.id}/trials")
    return {trial["id"]: trial for trial in trials if trial["state"] in ("completed", "pruned")}


def undisturbed(spec):
    """The numbers of each trial, trained straight through in this process. Like the slow ReLU, it is not fused."""
    data, rows = Data(Request({"name": "digits"}, confined=True).prepare(), torch.device("cpu")), []
    for seed in range(1, spec["seeds"] + 1):
        finish(run := start(data, spec["model"], seed=seed, numerics={"kernels": "plain"}, **spec["training"]))
        scores = run.progress.curves["val_accuracy"][-1], run.result["test_accuracy"], run.result["test_loss"]
        rows.append([seed, "completed", *scores])
    return rows


def kill_server(server, with_cluster):
    family = server.family()
    server.process.kill()
    kill(family if with_cluster else [])
    server.process.wait()
    eventually(lambda: not alive(family), 20)
    server.start()


@pytest.mark.recovery
def test_kill_9_of_each_process_and_of_all(tmp_path):
    spec = slow(1.5, seeds=18)
    faults = [
        lambda: kill([server.family("ray::Trial")[0]]),
        lambda: kill(server.family("actune::driver")),
        lambda: kill(server.family("gcs_server")),
        lambda: kill_server(server, with_cluster=False),
        lambda: kill_server(server, with_cluster=True),
    ]
    with Server(tmp_path, "--plugin", FAULTS) as server:
        study, seen, begun = server.client.submit(spec), {}, set()
        for fault in faults:
            count = finished(study)
            eventually(lambda count=count: finished(study) > count)
            assert study.state == "running"
            seen, begun = done(study) | seen, begun | set(study.trials().id)
            fault()
        trials = study.wait(timeout=120, progress=False).trials()
        assert seen.items() <= done(study).items() and begun <= set(trials.id)
        assert trials[NUMBERS].values.tolist() == undisturbed(spec)
        log = study.log()
        assert log.count("=== Ray Job") > len(faults) // 2 and trials.id[0] in log  # from before every restart


@pytest.mark.recovery
def test_a_long_trial_resumes_from_its_checkpoint_after_a_pause(server):
    spec = slow(16, seeds=1)
    study = server.client.submit(spec)
    folder = server.home / "studies" / study.id
    eventually(lambda: list(folder.glob("*.checkpoint")))
    study.pause()
    trials = study.resume().wait(progress=False).trials()
    dashboard, token = server.client.cluster()["dashboard_url"], (server.home / "ray-token").read_text()
    log = httpx.get(f"{dashboard}/api/jobs/{study.document['job']}/logs", headers={"Authorization": f"Bearer {token}"})
    assert (
        f"trial {trials.id[0]} resumes in epoch" in log.text and f"study {study.id}, trial {trials.id[0]}" in log.text
    )
    assert trials[NUMBERS].values.tolist() == undisturbed(spec)
    assert not list(folder.glob("*.checkpoint"))


@pytest.mark.recovery
def test_two_servers_one_database_which_goes_away_for_30_seconds(tmp_path, postgres):
    shared = {"ACTUNE_DATABASE_URL": postgres.new_database(), "ACTUNE_STORAGE": tmp_path / "storage"}
    with (
        Server(tmp_path / "a", "--plugin", FAULTS, **shared) as a,
        Server(tmp_path / "b", "--plugin", FAULTS, **shared) as b,
    ):
        study = a.client.submit(slow(2, seeds=44))
        eventually(lambda: finished(study))
        (holder,) = [server for server in (a, b) if server.family("actune::driver")]
        other = b if holder is a else a
        study = other.client.study(study.id)

        # A frozen server loses its lease. Its driver lives on, thought dead, and must write nothing more.
        (zombie, *_), job = holder.family("actune::driver"), study.document["job"]
        holder.process.send_signal(signal.SIGSTOP)
        try:
            eventually(lambda: study.refresh().document["job"] != job)
            eventually(lambda: not alive([zombie]), 20)
        finally:
            holder.process.send_signal(signal.SIGCONT)

        count = finished(study)
        eventually(lambda: finished(study) > count)
        seen = done(study)
        postgres.stop()
        try:
            outage = other.http.get("/api/v1/studies")
            time.sleep(30)
        finally:
            postgres.start()
        assert outage.status_code == 503
        trials = study.wait(timeout=150, progress=False).trials()
        assert seen.items() <= done(study).items()
        assert sorted(trials.seed) == list(range(1, 45)) and set(trials.state) == {"completed"}
        assert postgres.password not in outage.text + a.log.read_text() + b.log.read_text()


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    if (
        not shutil.which("mount")
        or subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder]).returncode
    ):
        pytest.skip("mounting a small disk needs root on Linux")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.recovery
def test_a_full_disk_and_a_full_queue(tmp_path, small_disk):
    with Server(tmp_path, "--plugin", FAULTS, ACTUNE_HOME=small_disk, ACTUNE_MAX_QUEUED=1) as server:
        study = server.client.submit(slow(2, seeds=1, references=["mlp"], activations=["gelu"]))
        with pytest.raises(TooMany, match="queue is full"):
            server.client.submit(slow(2))
        eventually(lambda: study.refresh().document["progress"]["running"])
        with pytest.raises(OSError, match="No space"):
            (small_disk / "filler").write_bytes(bytes(17 * 2**20))
        time.sleep(8)
        assert study.state == "running"
        (small_disk / "filler").unlink()
        assert list(study.wait(timeout=120, progress=False).trials().state) == ["completed"] * 4
        assert len(list((small_disk / "studies" / study.id).iterdir())) == 4
