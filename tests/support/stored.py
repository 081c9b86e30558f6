"""What decoding stored."""

import numpy as np

from workers.datasets import folds


def stored_split(prepared, name, fold=0):
    """The examples as they are stored, and their targets."""
    rows = folds.rows(prepared, fold)[name]
    examples = np.fromfile(prepared.examples_file, prepared.dtype).reshape(-1, *prepared.stored_shape)
    return examples[rows], prepared.targets_array()[rows]
