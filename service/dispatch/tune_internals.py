"""What the driver needs of Ray Tune that Tune has no public interface for.

tests/service/test_tune_internals.py fails when Tune changes any of it. `controller` is what Tune hands a scheduler.
"""

import functools
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray


def start_workers_without_environment(controller: Any) -> None:
    """Tune gives its actors a runtime environment. That would show the head's AWS keys in the dashboard."""
    controller._tune_controller._class_cache = SimpleNamespace(get=functools.cache(ray.remote))


def keep_more_idle_workers(controller: Any, resources: Any, count: int) -> None:
    """Tune would end all but one whenever trials wait for others, as between rounds. A new one takes seconds."""
    controller._tune_controller._actor_cache.increase_max(resources, by=count)


def release_idle_workers(controller: Any) -> None:
    """Tune would keep them, and their resources, until its run ends."""
    controller._tune_controller._cleanup_cached_actors(force_all=True)


def kill_worker(trial: Any) -> None:
    """Stopping a trial waits for its step to end, and then reuses its worker."""
    ray.kill(trial.temporary_state.ray_actor)


def staging_folders(session: Path, name: str) -> list[Path]:
    """Where the run of that name writes beside its storage path. Tune never removes them."""
    return list(session.glob(f"artifacts/*/{name}"))
