"""Compares one training step on the fast paths with the same step on torch's plain operators."""

import gc
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from workers import graphs
from workers.assembly import assemble
from workers.batches import Data
from workers.messages import Recipe

# Rounding tips a few units over a kink, or changes which value a pool takes. A wrong kernel is far further off.
_TOLERANCE = 0.02
_SMALL = 0.01  # of all gradients together: one below this, such as a bias's before a norm, may be nothing but rounding
_LOW_PRECISION = 3  # times the error that bfloat16 has on the plain path


@dataclass(frozen=True)
class _Step:
    loss: float
    gradients: dict[str, Tensor]
    scored: float  # the loss as it is evaluated


def _train_without_dropout(model: nn.Module) -> None:
    """Any other random draws are the same on both paths, as both start from the recipe's seed."""
    for module in model.train().modules():
        if isinstance(module, nn.Dropout):
            module.eval()


def _step(recipe: Recipe, data: Data) -> _Step:
    run = assemble(recipe, data)
    batch = next(data.in_order("train", recipe.training.batch_size))
    with torch.no_grad():
        run.model.eval()
        scored = run.task.measure(run.passes.forward, batch[0].clone(), batch[1])["loss"].mean()
    _train_without_dropout(run.model)
    for _ in range(graphs.STEPS_TO_A_REPLAY if "cuda_graph" in run.passes.converters else 1):
        run.model.zero_grad()
        loss = run.passes.gradients(*batch)
    gradients = {
        name: torch.zeros(p.shape) if p.grad is None else p.grad.to("cpu", copy=True)
        for name, p in run.model.named_parameters()
        if p.requires_grad
    }
    return _Step(float(loss), gradients, float(scored))


def _size(tensors: list[Tensor]) -> float:
    return float(torch.tensor([float(tensor.norm()) for tensor in tensors]).norm())


def _difference(fast: _Step, plain: _Step, exact: _Step) -> str | None:
    """`exact` is the plain step in float32. Where it is not finite, no comparison holds and none is reported."""
    rounding = _size([plain.gradients[name] - gradient for name, gradient in exact.gradients.items()])
    floor = _TOLERANCE * _SMALL * _size(list(exact.gradients.values())) + _LOW_PRECISION * rounding

    def exceeds(error: float, allowed: float) -> bool:
        return allowed < torch.inf and not error <= allowed

    if exceeds(
        abs(fast.loss - exact.loss), _TOLERANCE * abs(exact.loss) + _LOW_PRECISION * abs(plain.loss - exact.loss)
    ):
        return f"the loss was {fast.loss:.5g}, and not {exact.loss:.5g}"
    if exceeds(abs(fast.scored - exact.scored), _TOLERANCE * abs(exact.scored)):
        return f"the evaluated loss was {fast.scored:.5g}, and not {exact.scored:.5g}"
    for name, gradient in exact.gradients.items():
        if exceeds(float((fast.gradients[name] - gradient).norm()), _TOLERANCE * float(gradient.norm()) + floor):
            return f"the gradient of `{name}` was wrong"
    return None


def disagreement(recipe: Recipe, data: Data) -> str | None:
    """How the recipe's fast paths go wrong here, if they do. An error on the plain path too is raised."""
    numerics = recipe.numerics.plain()
    if numerics == recipe.numerics:
        return None
    plain = exact = _step(replace(recipe, numerics=numerics), data)
    if numerics.precision != "fp32":
        exact = _step(replace(recipe, numerics=replace(numerics, precision="fp32")), data)
    try:
        fast = _step(recipe, data)
    except (MemoryError, torch.OutOfMemoryError, graphs.CaptureFailed):
        raise
    except Exception as error:
        return f"there was a {type(error).__name__}: {error}"
    finally:
        gc.collect()  # a fused model refers to itself
    return _difference(fast, plain, exact)
