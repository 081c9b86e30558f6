"""What a study needs to know of a node before its first trial.

Ray never turns a process that ran a task into an actor, so torch is imported here only where a GPU or a
plug-in needs it: every trial would wait for that, and then for its own import.
"""

import ctypes
import platform
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from importlib.metadata import version

from actune.errors import ActuneError
from workers.devices import hardware
from workers.messages import Findings, Inspection, News

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, so that every step would fault its tensors in afresh."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 2**30)
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 2**30)


def inspect(inspection: Inspection) -> Iterator[News]:
    """Prepare the data here, with news of it each second. On a GPU, lastly measure the `heaviest` trials."""
    from workers import plugins
    from workers.datasets import DATASETS
    from workers.datasets.cache import READERS, Request

    sources, phases = inspection.sources, ["preparing the data"]
    try:
        if sources.dataset["name"] not in DATASETS or inspection.heaviest:
            plugins.load(sources.plugins, first_wins=True)
        with ThreadPoolExecutor(1) as pool:
            request, start = Request(sources.dataset, sources.confined, sources.reading), time.time()
            preparing = pool.submit(request.prepare, phases.append)
            while not wait([preparing], 1).done:
                arrived = request.downloaded(start) if phases[-1].startswith("fetching") else 0
                yield News(phase=phases[-1] + (f": {arrived / 1e6:.0f} MB" if arrived else ""))
        prepared, described = preparing.result(), request.describe()
    except ActuneError as error:
        yield News(error=str(error))
        return
    data = {name: getattr(prepared, name) for name in ("fingerprint", "shape", "outputs", "classes", "sizes")}
    data |= {name: getattr(prepared, name) for name in ("folds", "fold_sizes", "units")}
    data |= {"tested": sum(prepared.fold_sizes)}
    data |= {"readers": READERS, "left_out": described.left_out, "notes": described.notes}
    versions = {name: version(name) for name in ("actune", "torch", "numpy", "ray", "optuna")}
    findings = Findings(
        data_key=prepared.key,
        data=data,
        hardware=hardware(inspection.gpu),
        versions={"python": platform.python_version(), **versions},
    )
    yield News(findings=findings)
    if findings.hardware["device"] == "cuda" and inspection.heaviest:
        from workers import footprint

        yield News(per_gpu=footprint.trials_per_gpu(inspection.heaviest, prepared))
