"""Holds a kernel to the plain operators in float64."""

import torch

from actune import nn
from actune.formulas.elementary import FUNCTIONS
from actune.kernels import plain

_SEVERAL_ARGUMENTS = ("pow", "min", "max", "clamp")
_OF_EVERY_FUNCTION = [f"{name}(abs(x) / 9 + a)" for name in FUNCTIONS if name not in _SEVERAL_ARGUMENTS]
TYPED = [
    *(" + ".join(_OF_EVERY_FUNCTION[start : start + 8]) for start in range(0, len(_OF_EVERY_FUNCTION), 8)),
    "pow(abs(x) + 1, a) + pow(a + 1, x / 9) + clamp(x, -a, 1) + max(2, x) + where(a > 0.5, x, -x)",
    "a + step(x)",
    "x + a",
]
EVERY_FORMULA = {
    **{name: module().formula for name, module in nn.MODULES.items() if name != "formula"},
    **{text[:12]: nn.Formula(f=text, parameters={"a": 0.5}).formula for text in TYPED},
}


def assert_agrees_with_float64(run, formula, x, parameters, tolerance=2e-4):
    grad = torch.randn(x.shape, device=x.device).to(x.dtype)
    for given_grad in (None, grad):
        results = run(formula, x, parameters, given_grad)
        truths = plain.run(formula, x.double(), parameters.double(), given_grad)
        assert results[0].dtype == x.dtype
        torch.testing.assert_close(results[0].double(), truths[0], atol=tolerance, rtol=tolerance)
    if not formula.arity:
        return
    terms = x.numel() * formula.arity / parameters.numel()
    torch.testing.assert_close(results[1].double(), truths[1], atol=2e-4 * terms**0.5, rtol=2e-4)


def assert_agrees_in_every_layout(run, formula, device, shapes, dtype=torch.float32, tolerance=2e-4):
    torch.manual_seed(0)
    for shape, by_unit, layout in shapes:
        x = torch.randn(shape, device=device).to(dtype).contiguous(memory_format=layout)
        stacked = [formula.arity] * (formula.arity != 1)
        parameters = 0.1 + 0.4 * torch.rand([*stacked, *by_unit] if formula.arity else [0], device=device)
        assert_agrees_with_float64(run, formula, x, parameters, tolerance)
