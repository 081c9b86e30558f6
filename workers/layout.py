"""Images and filters with their channels last in memory, which is faster, for models that allow it."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from actune.adaptation import routing
from actune.outputs import prediction


class _Reshaping(TorchFunctionMode):
    """`x.view(len(x), -1)` needs the standard order. Where it fails, this gives a copy."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        changes_shape = function is Tensor.view and not kwargs and not isinstance(args[-1], torch.dtype)
        return (Tensor.reshape if changes_shape else function)(*args, **kwargs or {})


def _reshaping(model: nn.Module, inner: Any, /, *args: Any, **kwargs: Any) -> Any:
    with _Reshaping():
        return routing.run(model, inner, args, kwargs)


def put_channels_last(model: nn.Module, reshapes: bool = False) -> None:
    for module in model.modules():
        if isinstance(module, nn.Conv2d):
            module.to(memory_format=torch.channels_last)
    if reshapes:
        routing.wrap(model, "forward", _reshaping)


def keep_standard_order(model: nn.Module) -> None:
    # With one channel, `contiguous` would leave strides that a convolution takes for channels-last.
    model.register_forward_pre_hook(lambda _, inputs: inputs[0].clone(memory_format=torch.contiguous_format))


def _outputs(twin: nn.Module, images: Tensor) -> Tensor:
    """In evaluation, after a training pass has been tried too."""
    with torch.random.fork_rng([images.device] if images.is_cuda else []):
        with torch.no_grad():
            outputs = prediction(twin.eval()(images.clone()))
        prediction(twin.train()(images.clone())).sum().backward()
    return outputs


def _works(model: nn.Module, images: Tensor, reshapes: bool) -> bool:
    twin = copy.deepcopy(model)
    put_channels_last(twin, reshapes)
    with contextlib.suppress(RuntimeError):
        found = _outputs(twin, images)
        if not reshapes:
            return True
        # The model may write through a view, which a copy would lose.
        keep_standard_order(twin := copy.deepcopy(model))
        expected = _outputs(twin, images)
        return bool((found - expected).norm() <= 1e-4 * expected.norm())
    return False


def try_channels_last(model: nn.Module, images: Tensor) -> bool:
    """For a user's code, which is first tried on a copy. Says whether the model was changed."""
    for reshapes in (False, True):
        if _works(model, images, reshapes):
            put_channels_last(model, reshapes)
            return True
    return False
