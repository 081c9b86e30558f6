"""Any of Actune's data sets as one .npz file, so that a hand-written script trains on the very same splits."""

import numpy as np
import torch

from workers.batches import Data
from workers.datasets.cache import Request


def write_splits(dataset, path):
    data = Data(Request(dataset, confined=False).prepare(), torch.device("cpu"))
    arrays = {"mean": np.float32(data.fold.mean), "std": 1 / np.float32(data.fold.scale)}
    for name, split in data.splits.items():
        arrays |= {f"x_{name}": data.examples.rows(split.rows).numpy(), f"y_{name}": split.targets.numpy()}
    np.savez(path, **arrays)
