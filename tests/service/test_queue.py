import pytest
from processes import alive, eventually, kill
from studies import TINY, slow

from actune.errors import Conflict, NotFound, StudyStopped


def progress(study):
    return study.refresh().document["progress"]


def workers(server):
    return server.family("ray::Trial")


@pytest.mark.recovery
def test_sharing_priority_pause_and_delete(server):
    impossible = server.client.submit({**TINY, "resources": {"gpus": 1}, "priority": 9})
    long = server.client.submit(slow(600, seeds=4))
    eventually(lambda: progress(long)["running"] == 2 and progress(long)["seconds_left"])
    assert impossible.state == "queued" and "needs 1 CPUs and 1 GPUs" in impossible.document["reason"]
    assert impossible.document["position"] == 1
    ids = set(long.trials().id)

    server.client.submit(TINY).wait(timeout=120, progress=False)  # on a core that the long study gave up
    assert long.state == "running"
    urgent = server.client.submit(slow(2, seeds=2, priority=1))
    eventually(lambda: long.state == "queued")
    urgent.wait(timeout=120, progress=False)
    eventually(lambda: progress(long)["running"] == 2)
    assert set(long.trials().id) == ids

    eventually(lambda: list((server.home / "studies" / long.id).glob("*.checkpoint")))
    assert long.pause().state == "paused" and set(long.trials().state) == {"pending"}
    eventually(lambda: not workers(server), 15)
    assert list((server.home / "studies" / long.id).glob("*.checkpoint"))
    assert long.cancel().state == "cancelled" and set(long.trials().state) == {"cancelled"}
    with pytest.raises(Conflict, match="cannot pause"):
        long.pause()
    for study in (long, impossible):
        study.delete()
        with pytest.raises(NotFound):
            study.refresh()
        assert not (server.home / "studies" / study.id).exists()


@pytest.mark.recovery
def test_each_way_to_fail_has_a_name_and_the_study_goes_on(server):
    faults = {how: {"how": how} for how in ("raise", "nan", "memory", "cuda", "die")}
    faults |= {"stuck": {"seconds": 1000}, "late": {"seconds": 0.5}}
    activations = [{"name": "faulty", "label": label, **settings} for label, settings in faults.items()]
    limits = {"trial_seconds": 4}
    study = server.client.submit(
        {**TINY, "activations": activations, "placements": ["late"], "seeds": 1, "limits": limits}
    )
    trials = study.wait(progress=False).trials().set_index("arm").fillna({"failure": ""})
    assert {arm.removesuffix("@late"): (t.state, t.failure) for arm, t in trials.iterrows()} == {
        "baseline": ("completed", ""),
        "raise": ("failed", "error"),
        "nan": ("diverged", ""),
        "memory": ("failed", "out_of_memory"),
        "cuda": ("failed", "device_error"),
        "die": ("failed", "crashed"),
        "stuck": ("failed", "time_limit"),
        "late": ("failed", "time_limit"),
    }
    assert trials.error["raise@late"] == "ValueError: <b>broken</b> on purpose"


@pytest.mark.recovery
def test_an_extension_whose_every_trial_hangs_fails(server):
    spec = {**TINY, "activations": [], "placements": ["late"], "seeds": 1, "limits": {"stall_seconds": 8}}
    study = server.client.submit(spec).wait(progress=False)
    with pytest.raises(StudyStopped, match="every new trial failed: it finished no batch for 8 s"):
        study.extend(activations=[{"name": "faulty", "seconds": 1000}]).wait(progress=False)
    assert list(study.trials().fillna({"failure": ""}).failure) == ["", "hung"]


def test_a_study_that_always_fails_stops_early_and_cuda_errors_retire_workers(server):
    study = server.client.submit({**TINY, "baseline": {"name": "faulty", "how": "cuda"}, "seeds": 100})
    with pytest.raises(StudyStopped, match="every trial failed: RuntimeError: CUDA error"):
        study.wait(progress=False)
    errors = study.trials(state="failed").error
    assert 5 <= len(errors) < 10 and errors.is_unique  # each names another process


def test_a_study_stops_at_its_time_limit(server):
    with pytest.raises(StudyStopped, match="time limit of 2 s"):
        server.client.submit(slow(600, limits={"study_seconds": 2})).wait(timeout=120, progress=False)


def test_a_new_worker_is_left_to_start_beside_short_trials(server):
    study = server.client.submit({**TINY, "seeds": 1000, "training": {"epochs": 1}})
    eventually(lambda: progress(study)["finished"] and len(workers(server)) == 2)
    kill((first := workers(server))[:1])
    (new,) = eventually(lambda: set(workers(server)) - set(first))
    eventually(lambda: new.cmdline()[0].startswith("ray::Trial.train"))
    assert len(alive([new, first[1]])) == 2
    study.delete()


@pytest.mark.recovery
def test_workers_are_reused_and_their_memory_is_flat_over_200_trials(server):
    study = server.client.submit({**TINY, "seeds": 200, "placements": ["all"], "training": {"epochs": 1}})
    sizes = []
    for count in (20, 220):
        eventually(lambda count=count: progress(study)["finished"] >= count)
        sizes.append({worker.pid: worker.memory_info().rss for worker in workers(server)})
    study.wait(progress=False)
    started = max(sizes[0], key=sizes[0].get)  # the other may still have been importing
    assert sizes[0].keys() <= sizes[1].keys() and sizes[1][started] < sizes[0][started] + 20e6
    assert sorted(file.suffix for file in (server.home / "studies" / study.id).iterdir()) == [".safetensors"] * 2
