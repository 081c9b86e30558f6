"""Chooses a study's precision and fast paths."""

import math
from typing import Any

from service.store.tables import Study
from workers.messages import CPU_CONVERTERS, GPU_CONVERTERS, Findings, Numerics

# Below this many values in an example, casting costs as much as bfloat16 saves.
_BF16_FROM = 512
_STEPS_WORTH_COMPILING = 20_000  # for a GPU


def _steps(study: Study, examples: int) -> float:
    """Roughly, in all of the study's trials."""
    training = {name: value for name, value in study.design["training"].items() if isinstance(value, int)}
    each = training.get("steps") or training.get("epochs", 100) * examples / training.get("batch_size", 100)
    return float(study.progress["total"] * each)


def converters_for(hardware: dict[str, Any], precision: str) -> tuple[str, ...]:
    if hardware["device"] == "cuda":
        return GPU_CONVERTERS
    # Matrix units do the direct sum in bfloat16 faster still.
    winograd_pays = hardware["avx2"] and not (hardware["amx"] and precision == "bf16")
    return tuple(name for name in CPU_CONVERTERS if name != "winograd" or winograd_pays)


def numerics_for(study: Study, found: Findings) -> Numerics:
    """Chosen from the spec and the hardware alone, so that the same study gives the same numbers again."""
    hardware, shape, precision = found.hardware, found.data["shape"], study.spec["precision"]
    if precision == "auto":
        pays = hardware["bf16"] and len(shape) == 3 and math.prod(shape) >= _BF16_FROM
        searches_a_line = study.design["training"].get("optimizer") == "lbfgs"  # which needs the loss to many digits
        precision = "bf16" if pays and not searches_a_line else "fp32"
    brief = _steps(study, found.data["sizes"]["train"]) < _STEPS_WORTH_COMPILING
    return Numerics(
        device=hardware["device"],
        threads=max(1, int(study.resources["cpus"])),
        precision=precision,
        kernels="plain" if hardware["device"] == "cuda" and brief else "fused",
        converters=converters_for(hardware, precision),
    )
