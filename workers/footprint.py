"""How many of a study's trials one GPU's memory holds."""

import functools
import gc
import itertools
from collections.abc import Iterable

import torch

from workers.assembly import assemble, scaling_for
from workers.batches import Data
from workers.datasets.prepared import Prepared
from workers.messages import MOST_PER_GPU, Recipe

_MARGIN = 1.25
_CONTEXT_BYTES = 2**30  # what a process holds outside torch's allocator
_STEPS = 6  # past the recording of a CUDA graph


def trials_that_fit(peak_bytes: int, total_bytes: int) -> int:
    return max(1, min(MOST_PER_GPU, int(total_bytes / (peak_bytes * _MARGIN + _CONTEXT_BYTES))))


def trials_per_gpu(recipes: Iterable[Recipe], prepared: Prepared) -> int:
    """Trains each recipe for a few steps, and scores one batch. The hungriest decides."""
    data = functools.lru_cache(maxsize=1)(functools.partial(Data, prepared, torch.device("cuda"), 0))
    torch.cuda.reset_peak_memory_stats()
    for recipe in recipes:
        torch.cuda.empty_cache()
        run = assemble(recipe, data(scaling_for(recipe)))
        for _ in itertools.islice(run.advance(), _STEPS):
            pass
        with torch.no_grad():
            run.model.eval()(next(run.data.in_order("val"))[0])
        del run
        gc.collect()
    return trials_that_fit(torch.cuda.max_memory_reserved(), torch.cuda.mem_get_info()[1])
