"""Checks whether this machine is ready to run studies, and says how to mend what is not."""

import contextlib
import secrets
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from actune.activations import ACTIVATIONS
from actune.errors import ActuneError
from actune.home import home
from search_spaces.training import Training, completed
from service.dispatch.cluster import attach
from service.dispatch.embedded import DASHBOARD_PORT, free_port
from service.dispatch.numerics import converters_for
from service.settings import Settings
from service.store.database import Database
from workers import devices, verification
from workers.batches import Data
from workers.datasets.cache import Request
from workers.graphs import CaptureFailed
from workers.messages import Numerics, Recipe
from workers.storage import Storage

_LEAST_FREE_BYTES = 2**30
_MODELS: dict[str, dict[str, Any]] = {"mlp": {"depth": 2}, "vgg": {"blocks": [2, 1]}, "resnet20": {}}
_ON_EVERY_MODEL = ("relu", "gated")
_BATCH = 64  # enough values for the fused layers to be used


@dataclass(frozen=True)
class Finding:
    subject: str
    found: str
    remedy: str | None = None  # if something is wrong


def _gpu() -> Iterator[Finding]:
    if not (shutil.which("nvidia-smi") or torch.cuda.is_available()):
        yield Finding("GPU", "none, so studies use the CPU")
    elif obstacle := devices.gpu_obstacle():
        yield Finding("GPU", "cannot be used", obstacle)
    else:
        names = map(torch.cuda.get_device_name, range(torch.cuda.device_count()))
        yield Finding("GPU", f"{', '.join(names)}, with CUDA {torch.version.cuda}")


def _recipes(numerics: Numerics) -> Iterator[tuple[str, Recipe]]:
    adaptive = [name for name, entry in ACTIVATIONS.items() if entry.family not in (None, "fixed")]
    usable = [name for name in adaptive if not any(o.required for o in ACTIVATIONS[name].options.values())]
    training = Training(**completed({"batch_size": _BATCH}))
    for model, settings in _MODELS.items():
        for activation in dict.fromkeys([*_ON_EVERY_MODEL, *(usable if model == "mlp" else ())]):
            change = {"activation": activation, "placement": "all"}
            network = {"model": {"name": model, **settings}, "changes": [change]}
            yield f"{model} with {activation}", Recipe(network=network, training=training, seed=0, numerics=numerics)


def _fast_paths(gpu: bool) -> Iterator[Finding]:
    hardware = devices.hardware(gpu)
    data = Data(Request({"name": "digits"}, confined=True).prepare(), torch.device(hardware["device"]))
    for precision in ("fp32", "bf16") if hardware["bf16"] else ("fp32",):
        numerics = Numerics(
            device=hardware["device"], precision=precision, converters=converters_for(hardware, precision)
        )
        subject, recipes = f"fast paths, {hardware['device']}, {precision}", dict(_recipes(numerics))
        wrong = {name: how for name, recipe in recipes.items() if (how := verification.disagreement(recipe, data))}
        for name, how in wrong.items():
            remedy = "Studies notice this and take the plain path, which is slower. Try the torch in constraints.txt."
            yield Finding(subject, f"in {name}, {how}", remedy)
        if not wrong:
            yield Finding(subject, f"agree with the plain path in {len(recipes)} networks")


def _ports(port: int) -> Iterator[Finding]:
    if free_port(port) == port:
        yield Finding(f"port {port}", "free")
    else:
        yield Finding(f"port {port}", "in use", "Unless that is your Actune server, give `actune serve` a `--port`.")
    is_free = free_port(DASHBOARD_PORT) == DASHBOARD_PORT
    yield Finding(f"port {DASHBOARD_PORT}", "free" if is_free else "in use, so Ray's dashboard will take another")


def _home(settings: Settings) -> Iterator[Finding]:
    free = shutil.disk_usage(settings.home).free
    remedy = "Free some space, or set ACTUNE_HOME to a folder on another disk." if free < _LEAST_FREE_BYTES else None
    yield Finding("ACTUNE_HOME", f"{home()}, with {free / 2**30:.1f} GiB free", remedy)


def _storage(settings: Settings) -> Iterator[Finding]:
    storage, folder = Storage(settings.storage_uri), f"doctor-{secrets.token_hex(4)}"
    storage.write(f"{folder}/probe", b"")
    storage.remove_folder(folder)
    yield Finding("storage", "can be written")


def _database(settings: Settings) -> Iterator[Finding]:
    with contextlib.closing(Database(settings.database)) as database, database.session() as session:
        session.connection()
    yield Finding("database", "answers")


def _cluster(settings: Settings) -> Iterator[Finding]:
    if not settings.ray_address:
        yield Finding("cluster", f"embedded, on {settings.cores} cores of {devices.hardware(False)['name']}")
        return
    with contextlib.closing(attach(settings)) as cluster:
        nodes = cluster.nodes()
    cpus, gpus = sum(node.cpus for node in nodes), sum(node.gpus for node in nodes)
    yield Finding("cluster", f"{len(nodes)} nodes, with {cpus:g} CPUs and {gpus:g} GPUs")


def _tried(subject: str, remedy: str, check: Iterator[Finding]) -> Iterator[Finding]:
    try:
        yield from check
    except (ActuneError, OSError, ValueError, CaptureFailed) as error:
        yield Finding(subject, str(error), remedy)


def examine(settings: Settings, port: int) -> Iterator[Finding]:
    yield from _tried("ACTUNE_HOME", "Set it to a folder that you can write.", _home(settings))
    yield from _tried("storage", "Set ACTUNE_STORAGE to a place that you can write.", _storage(settings))
    yield from _tried("database", "Check ACTUNE_DATABASE_URL, and that it is up.", _database(settings))
    yield from _tried("cluster", "Check ACTUNE_RAY_ADDRESS, and that it is up.", _cluster(settings))
    yield from _tried("ports", "Check that this user may listen on them.", _ports(port))
    yield from _gpu()
    for gpu in (False, True) if torch.cuda.is_available() and not devices.gpu_obstacle() else (False,):
        yield from _tried("fast paths", "Mend any problem above first.", _fast_paths(gpu))
