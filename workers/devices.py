"""What a node can train on. torch is imported only if there is a GPU to look at."""

import platform
import sys
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any


def _processor() -> dict[str, Any]:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    names = [line.partition(": ")[2] for line in text.splitlines() if line.startswith("model name")]
    features = {"bf16": "avx512_bf16" in text, "avx2": "avx2" in text, "amx": "amx_bf16" in text}
    return {"device": "cpu", "name": (names or [platform.machine()])[0], **features}


def _first_line(problem: object) -> str:
    return str(problem).strip().partition("\n")[0][:300]


def gpu_obstacle() -> str | None:
    """Why torch cannot use a GPU here, and what would let it. Ray counts GPUs without asking torch."""
    torch = import_module("torch")
    if sys.platform == "darwin":
        return "Actune does not train on Apple's GPUs."
    if not torch.backends.cuda.is_built():
        return f"torch {torch.__version__} was built without CUDA. Install one of its CUDA builds."
    with warnings.catch_warnings(record=True) as said:
        warnings.simplefilter("always")
        is_available = torch.cuda.is_available()
    if not is_available:
        cause = f" ({_first_line(said[0].message)})" if said else ""
        return (
            f"torch finds no working NVIDIA driver for CUDA {torch.version.cuda}{cause}. "
            "Install or update the driver, or install a build of torch for the CUDA version that nvidia-smi shows."
        )
    try:
        torch.ones(1, device="cuda").sum().item()
    except torch.OutOfMemoryError:
        return None  # the card is busy, but sound
    except RuntimeError as error:
        return (
            f"torch {torch.__version__} cannot run on the {torch.cuda.get_device_name()} ({_first_line(error)}). "
            "Install a build of torch that supports this card."
        )
    return None


def hardware(gpu: bool) -> dict[str, Any]:
    """With `gpu`, that is what Ray has given. If it is of no use, `idle_gpu` says why."""
    if not gpu:
        return _processor()
    if obstacle := gpu_obstacle():
        return _processor() | {"idle_gpu": obstacle}
    cuda = import_module("torch").cuda
    return {"device": "cuda", "name": cuda.get_device_name(), "bf16": cuda.is_bf16_supported(False)}
