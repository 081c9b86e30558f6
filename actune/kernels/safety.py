"""Which tensors a kernel may be given. Kernels read raw memory, so they take only what is known to be that."""

import functools
import operator
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from actune.errors import SettingError

# Torch marks every special kind of tensor (sparse, nested, lazily negated, all zeros, batched...) with a
# dispatch key. These are the only keys that ordinary ones have, so a kind that torch adds later is kept out too.
_ORDINARY_KEYS = ("CPU", "CUDA", "ADInplaceOrView", "AutogradCPU", "AutogradCUDA", "AutocastCPU", "AutocastCUDA")
_OTHER_KEYS = ~functools.reduce(
    operator.or_, (torch._C.DispatchKeySet(getattr(torch._C.DispatchKey, key)).raw_repr() for key in _ORDINARY_KEYS)
)
_TYPES = (Tensor, torch.nn.Parameter)
_FLOATS = (torch.float32, torch.bfloat16, torch.float16, torch.float64)

FLOAT32 = (torch.float32,)
FLOAT32_OR_BFLOAT16 = (torch.float32, torch.bfloat16)


def _recorded() -> bool:
    return torch.compiler.is_compiling() or torch._C._len_torch_dispatch_stack() > 0 or torch._C._is_tracing()


def _transformed() -> bool:
    return torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0


def traced() -> bool:
    """Whether a compiler, an exporter or a function transform is watching the operators."""
    return _recorded() or _transformed()


def only_transformed() -> bool:
    """Whether that is just `grad`, `jvp` or `vmap`, which can go through a custom function."""
    if _recorded() or not _transformed():
        return False
    transforms = torch._C._functorch.get_interpreter_stack() or []
    return all(transform.key() != torch._C._functorch.TransformType.Functionalize for transform in transforms)


def _reach(tensor: Tensor) -> int:
    """How many elements its storage must hold."""
    count = tensor.numel()
    if count and not tensor.is_contiguous():
        count = 1 + sum(map(operator.mul, tensor.shape, tensor.stride())) - sum(tensor.stride())
    return count and count + int(tensor.storage_offset())


def ordinary(tensor: Tensor, dtypes: Sequence[torch.dtype] = _FLOATS) -> bool:
    """Whether `tensor`'s memory holds just its values, as one of `dtypes`. Its strides may be any."""
    if type(tensor) not in _TYPES or torch._C._dispatch_keys(tensor).raw_repr() & _OTHER_KEYS:
        return False
    if tensor.untyped_storage().nbytes() < _reach(tensor) * tensor.itemsize:
        # Torch's own operators would crash on it too.
        raise SettingError(f"a tensor of shape {tuple(tensor.shape)} cannot be read, because its storage was freed")
    return tensor.dtype in dtypes


def on_cpu(dtypes: Sequence[torch.dtype], *tensors: Tensor) -> bool:
    """Whether all of `tensors` may go onto a CPU kernel that is written for `dtypes`."""
    return not traced() and all(ordinary(tensor, dtypes) and tensor.is_cpu for tensor in tensors)


def plain_gradients(function: Callable[..., Tensor], inputs: Sequence[Tensor], grad: Tensor) -> tuple[Tensor, ...]:
    """The backward pass of `function` by autograd, for a `grad` that its kernel cannot take."""
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    with torch.enable_grad():
        return torch.autograd.grad(function(*leaves), leaves, grad.to_dense(), materialize_grads=True)
