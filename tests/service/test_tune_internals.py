"""These fail when Ray Tune changes what service/dispatch/tune_internals.py rests on."""

import inspect
from pathlib import Path
from types import SimpleNamespace

import httpx
import pytest
import ray.tune
from processes import eventually
from ray.tune.execution.class_cache import DEFAULT_ENV_VARS
from ray.tune.execution.tune_controller import TrialRunnerWrapper, TuneController
from ray.tune.experiment import Trial
from ray.tune.utils.object_cache import _ObjectCache

from service.dispatch import tune_internals, tuner


@pytest.fixture
def dashboard(server):
    headers = {"Authorization": f"Bearer {(server.home / 'ray-token').read_text()}"}
    with httpx.Client(base_url=server.client.cluster()["dashboard_url"], headers=headers, trust_env=False) as client:
        yield client


def test_no_worker_shows_tunes_environment_in_the_dashboard(dashboard, finished):
    """Tune would add any AWS keys to its default variables."""
    actors = dashboard.get("/api/v0/actors?detail=true&limit=10000").json()["data"]["result"]["result"]
    workers = [actor for actor in actors if actor["class_name"] == "Trial"]
    assert workers and DEFAULT_ENV_VARS
    assert not [name for name in DEFAULT_ENV_VARS for worker in workers if name in worker["serialized_runtime_env"]]


def test_idle_workers_are_released_though_tune_wants_to_keep_them():
    controller, removed = object.__new__(TuneController), []
    idle = SimpleNamespace(set_on_stop=lambda _: None, set_on_error=lambda _: None)
    controller._search_alg = SimpleNamespace(is_finished=lambda: False)
    controller._actor_cache = SimpleNamespace(flush_cached_objects=lambda force_all: [idle] * force_all)
    controller._remove_actor = lambda tracked_actor: removed.append(tracked_actor)
    tune_internals.release_idle_workers(TrialRunnerWrapper(controller, trial_executor=None))
    assert removed == [idle]


def test_idle_workers_are_kept_though_no_trial_waits_for_them():
    controller = object.__new__(TuneController)
    controller._actor_cache = cache = _ObjectCache(may_keep_one=True)
    tune_internals.keep_more_idle_workers(TrialRunnerWrapper(controller, trial_executor=None), "a core", 3)
    assert [cache.cache_object("a core", worker) for worker in range(4)] == [True, True, True, False]
    assert list(cache.flush_cached_objects()) == []


def test_a_scheduler_may_stop_a_trial():
    assert '"stop_trial"' in inspect.getsource(TuneController._wrapped)


def test_the_worker_that_is_killed_is_the_trials_own(monkeypatch):
    trial, killed = Trial("any", stub=True), []
    worker = SimpleNamespace(get_auto_filled_metrics=SimpleNamespace(remote=lambda **_: None))
    trial.set_ray_actor(worker)
    monkeypatch.setattr(ray, "kill", killed.append)
    tune_internals.kill_worker(trial)
    assert killed == [worker]


def test_a_study_leaves_no_folder_in_rays_session(server, finished):
    command = server.family("service.dispatch.head")[0].cmdline()
    session = Path(command[command.index("service.dispatch.head") + 1], "session_latest").resolve()
    eventually(lambda: not [path for path in session.rglob(f"{finished.id}-*") if path.is_dir()], 20)
    assert (session / "tune").is_dir() and (session / "artifacts").is_dir()


def test_tune_still_reads_each_setting():
    source = "".join(file.read_text(encoding="utf-8") for file in Path(ray.tune.__file__).parent.rglob("*.py"))
    assert [name for name in tuner._TUNE_SETTINGS if f'"{name}"' not in source] == []
