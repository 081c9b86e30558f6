"""Finds activations that a model writes out as x times a gate of x, such as Mish, SiLU and GELU."""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from torch.utils.weak import WeakIdKeyDictionary

from actune.adaptation.call import Call, Inline
from actune.adaptation.recognition import ELEMENTWISE, GATES, PRODUCTS, SCALINGS, probe_points, self_gated_name
from actune.formulas import origins

_ANCHORS = {*GATES, "tanh", "erf"}
_MOST_STEPS = 24  # in one expression
_FAR = 1000.0  # every gate is fully open here


@dataclass(eq=False)
class _Step:
    """How a tensor was made from others, element by element. One with no `function` was made in some other way."""

    serial: int
    function: Callable[..., Tensor] | None = None
    arguments: tuple[Any, Any] = ((), {})  # positional and keyword, with steps in place of tensors
    operands: list["_Step"] = field(default_factory=list)
    scaling: bool = False
    call: Call | None = None
    anchor: Call | None = None  # the gate function whose result alone this was made from


def _steps_between(x: _Step, last: _Step) -> list[_Step] | None:
    """The steps that make `last` from nothing but `x`, in order."""
    found: set[_Step] = set()
    waiting = [last]
    while waiting:
        step = waiting.pop()
        if step is x or step in found:
            continue
        if step.function is None or len(found) == _MOST_STEPS:
            return None
        found.add(step)
        waiting += step.operands
    return sorted(found, key=lambda step: step.serial)


def _evaluate(x: _Step, steps: list[_Step], points: Tensor) -> Tensor:
    values = {x: points}
    for step in steps:
        assert step.function is not None
        args, kwargs = tree_map_only(_Step, lambda operand: values[operand].clone(), step.arguments)
        values[step] = step.function(*args, **kwargs)
    return values[steps[-1] if steps else x]


def _unscaled(step: _Step) -> Iterator[_Step]:
    """`step`, and each tensor that it is a multiple of."""
    yield step
    while step.scaling:
        step = step.operands[0]
        yield step


class Expressions:
    """Sets `inline` on the last call of each such expression, and `part_of` on its other calls."""

    def __init__(self) -> None:
        self._steps = WeakIdKeyDictionary()
        self._variables = WeakIdKeyDictionary()  # scalars that were computed from data or from parameters
        self._serials = itertools.count()
        self._spent: set[Call] = set()  # gates that have met another tensor

    def _is_constant(self, tensor: Tensor) -> bool:
        scalar = tensor.dim() == 0 and tensor.is_cpu
        return scalar and not isinstance(tensor, nn.Parameter) and tensor not in self._variables

    def note_result(self, inputs: list[Tensor], result: Any) -> None:
        """Of any operator at all."""
        if isinstance(result, Tensor) and result.dim() == 0 and not all(map(self._is_constant, inputs)):
            self._variables[result] = True

    def _step_of(self, tensor: Tensor) -> _Step:
        step: _Step = self._steps.setdefault(tensor, _Step(next(self._serials)))
        return step

    def _record(self, function: Callable[..., Tensor], args: Any, kwargs: Any, output: Tensor) -> _Step:
        operands: list[_Step] = []

        def stand_in(tensor: Tensor) -> Tensor | _Step:
            if self._is_constant(tensor):
                return tensor
            operands.append(self._step_of(tensor))
            return operands[-1]

        arguments = tree_map_only(Tensor, stand_in, (args, kwargs))
        step = self._steps[output] = _Step(next(self._serials), function, arguments, operands)
        return step

    def note_call(self, call: Call, function: Callable[..., Tensor], args: Any, kwargs: Any, y: Tensor) -> None:
        step = self._record(function, args, kwargs, y)
        step.call = call
        step.anchor = call if call.activation in _ANCHORS and not call.declared else None

    def note_operator(
        self, function: Callable[..., Tensor], args: Any, kwargs: Any, output: Tensor, callers: tuple[str, ...]
    ) -> Call | None:
        """Returns the call that stands for the expression, if this operator completes one."""
        name = getattr(function, "__name__", "")
        if name not in ELEMENTWISE:
            self._steps.pop(output, None)
            return None
        step = self._record(function, args, kwargs, output)
        if len(step.operands) == 1:
            step.anchor = step.operands[0].anchor
            step.scaling = name in PRODUCTS or (name in SCALINGS and isinstance(step.arguments[0][0], _Step))
            return None
        found = None
        if name in PRODUCTS and len(step.operands) == 2:
            first, second = step.operands
            found = self._match(first, second, callers) or self._match(second, first, callers)
        self._spent.update(operand.anchor for operand in step.operands if operand.anchor)
        return found

    def _match(self, gate: _Step, partner: _Step, callers: tuple[str, ...]) -> Call | None:
        anchor = gate.anchor
        if anchor is None or anchor in self._spent:
            return None
        for x in _unscaled(partner):
            steps, scalings = _steps_between(x, gate), _steps_between(x, partner)
            calls = [step.call for step in steps or () if step.call]
            if not steps or scalings is None or anchor not in calls:
                continue
            if any(call.activation == "prelu" or call.declared for call in calls):
                return None  # it has parameters, which replacing would drop
            points = probe_points()
            far = points.new_tensor([_FAR, 2 * _FAR])
            input_scale = float(_evaluate(x, scalings, points.new_ones(1)))
            opening, further = _evaluate(x, steps, far).tolist()
            if not (input_scale and opening and math.isclose(opening, further, rel_tol=1e-4)):
                return None
            name = self_gated_name(points * _evaluate(x, steps, points) / opening) or f"x_{anchor.activation}"
            replaceable = anchor.functional and anchor.callers == callers
            anchor.inline = Inline(name, input_scale, input_scale * opening, replaceable)
            wide = origins.probe_points()
            anchor.values = wide * _evaluate(x, steps, wide) / opening
            for call in calls:
                call.part_of = anchor
            return anchor
        return None
