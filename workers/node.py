"""What a study needs to know of a node before its first trial.

Ray never turns a process that ran a task into an actor, so torch is imported here only where a GPU or a
plug-in needs it: every trial would wait for that, and then for its own import.
"""

import ctypes
import platform
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

from actune.errors import ActuneError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so that every step would fault its tensors in afresh."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**30)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**30)


def hardware(gpu: bool) -> dict[str, Any]:
    if gpu and (cuda := import_module("torch").cuda).is_available():
        return {"device": "cuda", "name": cuda.get_device_name(), "bf16": cuda.is_bf16_supported(False)}
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    names = [line.partition(": ")[2] for line in text.splitlines() if line.startswith("model name")]
    features = {"bf16": "avx512_bf16" in text, "avx2": "avx2" in text, "amx": "amx_bf16" in text}
    return {"device": "cpu", "name": (names or [platform.machine()])[0], **features}


def inspect(order: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Prepare the data here. Yields a `phase` each second, then an `error` or what was found.

    On a GPU, and given the `heaviest` trials, it lastly yields how many fit `per_gpu`.
    """
    from workers import plugins
    from workers.datasets import DATASETS
    from workers.datasets.cache import READERS, Request

    phases = ["preparing the data"]
    try:
        if order["dataset"]["name"] not in DATASETS or order["heaviest"]:
            plugins.load(order["plugins"], first_wins=True)
        with ThreadPoolExecutor(1) as pool:
            request, start = Request(order["dataset"], order["confined"]), time.time()
            preparing = pool.submit(request.prepare, phases.append)
            while not wait([preparing], 1).done:
                arrived = request.downloaded(start) if phases[-1].startswith("fetching") else 0
                yield {"phase": phases[-1] + (f": {arrived / 1e6:.0f} MB" if arrived else "")}
        prepared, described = preparing.result(), request.describe()
    except ActuneError as error:
        yield {"error": str(error)}
        return
    data, found = asdict(prepared), hardware(order["gpu"])
    yield {
        "data": {name: data[name] for name in ("fingerprint", "shape", "classes", "sizes")}
        | {"readers": READERS, "left_out": described.left_out, "notes": described.notes},
        "hardware": found,
        "versions": {"python": platform.python_version()}
        | {n: version(n) for n in ("actune", "torch", "numpy", "ray", "optuna")},
    }
    if found["device"] == "cuda" and order["heaviest"]:
        from workers import batches, footprint, task

        # Unfused float32 needs the most, whatever the study goes on to use.
        numerics = task.Numerics(device="cuda", kernels="plain")
        tasks = (
            task.Task(network=network, training=task.Training(**training), seed=0, numerics=numerics)
            for network, training in order["heaviest"]
        )
        yield {
            "per_gpu": footprint.trials_per_gpu(tasks, batches.Data(prepared, import_module("torch").device("cuda")))
        }
