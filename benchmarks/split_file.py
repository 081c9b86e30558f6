"""Any of Actune's data sets as one .npz file, so that a hand-written script trains on the very same splits."""

import numpy as np
import torch

from workers.batches import Split
from workers.datasets.cache import Request


def write_splits(dataset, path):
    prepared = Request(dataset, confined=False).prepare()
    arrays = {"mean": np.float32(prepared.mean), "std": 1 / np.float32(prepared.scale)}
    for name in prepared.sizes:
        split = Split(prepared, name, torch.device("cpu"))
        arrays |= {f"x_{name}": split.rows(torch.arange(len(split))).numpy(), f"y_{name}": split.labels.numpy()}
    np.savez(path, **arrays)
