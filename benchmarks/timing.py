"""Side-by-side timing for the benchmarks."""

import platform
import statistics
import time
from pathlib import Path

import torch


def interleaved(cases, seconds=0.6, clock=time.perf_counter, between=lambda: None):
    """Median seconds per call of each case. They take turns, so that drift touches all alike.

    On one thread of a busy machine, `time.thread_time` is the steadier clock.
    """
    samples = {name: [] for name in cases}
    for case in cases.values():
        for _ in range(3):
            case()
    for _ in range(5):
        for name, case in cases.items():
            case()
            deadline = clock() + seconds / 5 / len(cases)
            while clock() < deadline:
                between()
                start = clock()
                case()
                if torch.cuda.is_initialized():
                    torch.cuda.synchronize()
                samples[name].append(clock() - start)
    return {name: statistics.median(times) for name, times in samples.items()}


def machine():
    info = Path("/proc/cpuinfo")
    names = [line for line in info.read_text().splitlines() if "model name" in line] if info.exists() else []
    cpu = names[0].split(": ")[1] if names else platform.machine()
    return f"{cpu}, {torch.get_num_threads()} thread(s), torch {torch.__version__}"


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print_row(*["---"] * len(cells))
