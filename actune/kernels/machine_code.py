"""LLVM modules as code for this processor, compiled once and kept under ACTUNE_HOME/kernels."""

import contextlib
import ctypes
import hashlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import llvmlite
from llvmlite import binding

from actune.home import home
from actune.kernels.forks import BUILDING as _LOCK

binding.initialize_native_target()
binding.initialize_native_asmprinter()

_CPU = binding.get_host_cpu_name()
_FEATURES = binding.get_host_cpu_features()
_ENGINES: list[Any] = []  # an engine owns its code

# Several registers to a vector: the formulas are long dependent chains, and these run side by side.
WIDTH = 64 if _FEATURES.get("avx512f") else 16
HAS_AVX2_ALONE = bool(_FEATURES.get("avx2") and not _FEATURES.get("avx512f"))

Function = Callable[[Any], None]


def _machine() -> binding.TargetMachine:
    target = binding.Target.from_default_triple()
    return target.create_target_machine(cpu=_CPU, features=_FEATURES.flatten(), opt=2, jit=True)


def _compile(text: str) -> bytes:
    machine, module = _machine(), binding.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    options = binding.create_pipeline_tuning_options(speed_level=1)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False
    passes = binding.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return bytes(machine.emit_object(module))


def _cached(text: str, path: Path) -> bytes:
    # The digest in front keeps a damaged file from being run.
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == hashlib.sha256(stored[32:]).digest():
            return stored[32:]
    code = _compile(text)
    with contextlib.suppress(OSError):  # without a writable home, each process compiles
        path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(hashlib.sha256(code).digest() + code)
        partial.replace(path)
    return code


def load(text: str, *names: str) -> list[Function]:
    """The named functions of the module `text`. Each takes one pointer."""
    key = hashlib.sha256(f"{llvmlite.__version__} {_CPU} {_FEATURES.flatten()} {text}".encode()).hexdigest()
    with _LOCK:
        engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
        engine.add_object_file(binding.ObjectFileRef.from_data(_cached(text, home() / "kernels" / key[:32])))
        engine.finalize_object()
        _ENGINES.append(engine)
        return [ctypes.CFUNCTYPE(None, ctypes.c_void_p)(engine.get_function_address(name)) for name in names]
