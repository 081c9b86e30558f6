"""Any of Actune's data sets as one .npz file, so that a hand-written script trains on the very same splits."""

import numpy as np
import torch

from workers.batches import Data
from workers.datasets.cache import Request


def write_splits(dataset, path, reading=None):
    """With folds, those of the first. A regression's targets are standardised, and missing values are the mean."""
    data = Data(Request(dataset, False, reading or {}).prepare(), torch.device("cpu"))
    arrays = {"mean": np.float32(data.fold.mean), "std": 1 / np.float32(data.fold.scale)}
    for name, split in data.splits.items():
        targets = torch.cat([targets for _, targets in data.in_order(name)]).numpy()
        if data.prepared.task == "regression":
            targets = np.float32((targets - data.fold.target_mean) * data.fold.target_scale)
        inputs = data.examples.rows(split.rows).numpy()
        if inputs.ndim == 2 and inputs.dtype.kind == "f":
            inputs = np.where(np.isnan(inputs), arrays["mean"], inputs)
        arrays |= {f"x_{name}": inputs, f"y_{name}": targets}
    np.savez(path, **arrays)
