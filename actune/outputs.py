"""A model's prediction, out of whatever its forward pass returns."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from actune.errors import UnsupportedModelError


def prediction(output: Any) -> Tensor:
    """The tensor itself, or else the one named `logits`, or the first of several."""
    if isinstance(output, Tensor):
        return output
    named = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", None)
    found = output[0] if named is None and isinstance(output, tuple | list) and output else named
    if not isinstance(found, Tensor):
        raise UnsupportedModelError(
            f"the model must return a tensor, a tuple that starts with one, or `logits`, not {type(output).__name__}"
        )
    return found


def class_logits(output: Any, classes: int) -> Tensor:
    """(examples, classes). For two classes, a single output is the second one's logit."""
    logits = prediction(output)
    if logits.dim() == 2 and logits.shape[1] == classes:
        return logits
    if classes == 2 and logits.shape[1:] in ((), (1,)):
        return torch.nn.functional.pad(logits.reshape(-1, 1), (1, 0))
    if logits.dim() == 2 and logits.shape[1] > classes:
        return logits[:, :classes]
    raise UnsupportedModelError(
        f"the model must give {classes} logits for each example, but gave shape {tuple(logits.shape[1:])}"
    )


def token_logits(output: Any, length: int, vocabulary: int) -> Tensor:
    """(examples, length, vocabulary). Some models round their vocabulary up."""
    logits = prediction(output)
    if logits.dim() != 3 or logits.shape[1] != length or logits.shape[2] < vocabulary:
        raise UnsupportedModelError(
            f"the model must give {vocabulary} logits at each of an example's {length} positions, "
            f"but gave shape {tuple(logits.shape[1:])}"
        )
    return logits[..., :vocabulary]


def amounts(output: Any, targets: int) -> Tensor:
    """(examples, targets)."""
    values = prediction(output)
    if values.shape[1:].numel() != targets:
        raise UnsupportedModelError(
            f"the model must give {targets} values for each example, but gave shape {tuple(values.shape[1:])}"
        )
    return values.reshape(-1, targets)
