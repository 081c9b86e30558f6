"""How many of a study's trials one GPU's memory holds."""

import gc
import itertools
from collections.abc import Iterable

import torch

from workers.batches import Data
from workers.loop import Run
from workers.task import Task

_MOST_PER_GPU = 8  # processes take turns on a GPU, so more would only add switching
_MARGIN = 1.25
_CONTEXT_BYTES = 2**30  # what a process holds outside torch's allocator
_STEPS = 6  # past the recording of a CUDA graph


def trials_that_fit(peak_bytes: int, total_bytes: int) -> int:
    return max(1, min(_MOST_PER_GPU, int(total_bytes / (peak_bytes * _MARGIN + _CONTEXT_BYTES))))


def trials_per_gpu(tasks: Iterable[Task], data: Data) -> int:
    """Trains each task for a few steps, and scores one batch. The hungriest decides."""
    torch.cuda.reset_peak_memory_stats()
    for task in tasks:
        torch.cuda.empty_cache()
        run = Run(task, data)
        for _ in itertools.islice(run.advance(), _STEPS):
            pass
        with torch.no_grad():
            run.model.eval()(next(data.in_order("val"))[0])
        del run
        gc.collect()
    return trials_that_fit(torch.cuda.max_memory_reserved(), torch.cuda.mem_get_info()[1])
