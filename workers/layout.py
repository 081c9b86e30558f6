"""Images and filters with their channels last in memory, which is faster, for models that allow it."""

import copy

import torch
from torch import Tensor, nn

from actune.outputs import prediction


def put_channels_last(model: nn.Module) -> None:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)


def keep_standard_order(model: nn.Module) -> None:
    # With one channel, `contiguous` would leave strides that a convolution takes for channels-last.
    model.register_forward_pre_hook(lambda _, inputs: inputs[0].clone(memory_format=torch.contiguous_format))


def allows_channels_last(model: nn.Module, images: Tensor) -> bool:
    """Tries a step on a copy. A user's code may call `view`, which needs the standard order."""
    twin = copy.deepcopy(model)
    put_channels_last(twin)
    with torch.random.fork_rng([images.device] if images.is_cuda else []):
        try:
            prediction(twin.train()(images.clone())).sum().backward()
            with torch.no_grad():
                twin.eval()(images.clone())
        except RuntimeError:
            return False
    return True
