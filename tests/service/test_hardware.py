"""Studies on hardware that is not what it seemed. Ray's declared GPUs stand in for cards."""

import json
import socket

import pytest
import torch
from processes import FAULTS, Server
from studies import TINY


@pytest.fixture(scope="module")
def with_idle_gpu(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("gpu"), "--plugin", FAULTS, ACTUNE_GPUS=1) as server:
        yield server


@pytest.mark.recovery
@pytest.mark.skipif(torch.cuda.is_available(), reason="the GPU must be one that torch cannot use")
def test_a_gpu_that_torch_cannot_use_leaves_every_core_to_the_study(with_idle_gpu):
    study = with_idle_gpu.client.submit(TINY).wait(timeout=180, progress=False)
    assert study.document["resources"] == {"cpus": 1, "gpus": 0}
    assert "runs on CPUs, though Ray counts a GPU: " in study.get("leaderboard")["notes"][0]


@pytest.mark.recovery
def test_a_trial_that_runs_out_of_gpu_memory_gets_a_larger_share(with_idle_gpu):
    hungry = {"activations": [{"name": "faulty", "how": "gpu_memory"}], "resources": {"gpus": 0.25}}
    study = with_idle_gpu.client.submit(TINY | hungry).wait(timeout=180, progress=False)
    assert study.document["resources"]["gpus"] == 0.5 and list(study.trials().state) == ["completed"] * 6


@pytest.mark.recovery
def test_a_fast_path_that_is_wrong_sends_the_study_down_the_plain_one(with_idle_gpu):
    client = with_idle_gpu.client
    wrong = {"baseline": {"name": "faulty", "how": "wrong_kernels"}, "resources": {"gpus": 0}}
    study = client.submit(TINY | wrong).wait(timeout=180, progress=False)
    trials = [client.trial(id) for id in study.trials().id]
    assert [(trial["state"], trial["converters"]) for trial in trials] == [("completed", ["channels_last"])] * 6
    assert study.document["execution"]["numerics"]["kernels"] == "plain"
    assert "runs on torch's plain operators" in study.get("leaderboard")["notes"][1]


@pytest.mark.recovery
def test_the_doctor_names_each_problem_with_its_remedy(with_idle_gpu, tmp_path):
    (tmp_path / "file").touch()
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        ended = with_idle_gpu.cli("doctor", "--json", "--port", port, ACTUNE_STORAGE=str(tmp_path / "file/below"))
    findings = {finding["subject"]: finding for finding in json.loads(ended.stdout)}
    assert ended.returncode == 1
    assert {subject for subject, finding in findings.items() if finding["remedy"]} == {"storage", f"port {port}"}
    assert findings["fast paths, cpu, fp32"]["found"].startswith("agree with the plain path")
