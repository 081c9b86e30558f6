"""L-BFGS. One step is one direction and its line search, on the loss of the whole training split.

Torch's class is given one vector, not the model. That leaves room for what it lacks: weight decay, bounds, frozen
shapes, and a way back from a step that went too far.
"""

import json
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from actune import learning
from actune.kernels import clamped
from actune.nn import Adaptive
from search_spaces.training import Training

_MOST_REMEMBERED, _FEWEST_REMEMBERED = 100, 5  # steps
_REMEMBERED_VALUES = 2**25  # a step takes two for each parameter, in memory and in every checkpoint
_MOST_EVALUATIONS = 26  # in a step
# Torch's thresholds are absolute, and it stops learning the curvature once a loss is small. So it sees a magnified one.
_FIRST_LOSS = 2.0**20
_ROUNDING = 1e-4  # of a loss in float32, at worst: one that takes derivatives loses digits
_OVERSHOOT = 1e3  # of the first loss. Torch's line search overflows on far more, and takes NaN for progress.


def _flat(tensors: Iterable[Tensor]) -> Tensor:
    return torch.cat([tensor.reshape(-1) for tensor in tensors])


def _without_tensors(value: Any, tensors: dict[str, Tensor]) -> Any:
    """`value` for JSON. Each tensor moves to `tensors`, and leaves its name."""
    if isinstance(value, list | tuple):
        return [_without_tensors(item, tensors) for item in value]
    if not isinstance(value, Tensor):
        return value
    name = str(len(tensors))
    tensors[name] = value
    return name


def _with_tensors(value: Any, tensors: Mapping[str, Tensor], device: torch.device) -> Any:
    if isinstance(value, list):
        return [_with_tensors(item, tensors, device) for item in value]
    return tensors[value].to(device, copy=True) if isinstance(value, str) else value


class _Evaluation(NamedTuple):
    weights: Tensor
    loss: float  # the task's
    objective: float  # with the weight decay and the gate cost
    gradient: Tensor
    buffers: list[Tensor]  # as this pass left them

    def rise_to(self, other: "_Evaluation") -> float:
        """Where rounding could hide the objective's change, the slopes at both ends still show it."""
        rise = other.objective - self.objective
        if abs(rise) < _ROUNDING * abs(self.objective):
            return float((self.gradient + other.gradient).dot(other.weights - self.weights)) / 2
        return rise


class _Objective:
    """What is minimised, as a function of a vector of all the parameters that learn."""

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self.model = model
        groups = learning.parameter_groups(model, 1, weight_decay)
        decays = {p: group["weight_decay"] for group in groups for p in group["params"] if p.requires_grad}
        bounds = {m.weight: m.bounds for m in model.modules() if isinstance(m, Adaptive)}
        self.parameters = list(decays)
        self.decay = _flat(torch.full_like(p, decay) for p, decay in decays.items())
        self.low = _flat(clamped(torch.full_like(p, -math.inf), bounds.get(p)) for p in self.parameters)
        self.high = _flat(clamped(torch.full_like(p, math.inf), bounds.get(p)) for p in self.parameters)

    def place(self, weights: Tensor, buffers: list[Tensor]) -> None:
        parts = weights.split([parameter.numel() for parameter in self.parameters])
        for tensor, values in zip([*self.parameters, *self.model.buffers()], [*parts, *buffers], strict=True):
            tensor.copy_(values.view(tensor.shape))

    def buffers(self) -> list[Tensor]:
        return [buffer.clone() for buffer in self.model.buffers()]

    @torch.no_grad()
    def evaluate(self, gradients: Callable[[], Tensor], weights: Tensor, buffers: list[Tensor]) -> _Evaluation:
        self.place(weights, buffers)
        # A line search needs the same function each time, so dropout and a user's loss always get the same draws.
        with torch.enable_grad(), torch.random.fork_rng([weights.device] if weights.is_cuda else []):
            loss = float(gradients())
        gradient = _flat(torch.zeros_like(p) if p.grad is None else p.grad for p in self.parameters)
        self.model.zero_grad()
        pull = self.decay * weights
        objective = loss + float(pull.dot(weights)) / 2 + float(learning.gate_cost(self.model))
        return _Evaluation(weights, loss, objective, gradient + pull, self.buffers())


class LBFGS:
    def __init__(self, model: nn.Module, training: Training) -> None:
        self.model, self.training = model, training
        self.parameters = list(model.parameters())
        self.learning: list[bool] = []  # of each parameter
        self.magnification = 0.0  # until the first step
        self.memory: dict[str, Any] = {}  # torch's state
        self.converged = False
        self.objective: _Objective | None = None
        self.latest: _Evaluation | None = None

    def _current_objective(self) -> _Objective:
        now = [parameter.requires_grad for parameter in self.parameters]
        if now != self.learning:  # shapes were frozen or released, so the curvature is another function's
            self.learning, self.memory, self.converged = now, {}, False
            self.objective = self.latest = None
        self.objective = self.objective or _Objective(self.model, self.training.weight_decay)
        return self.objective

    def _search(self, start: _Evaluation, objective: _Objective, at: Callable[[Tensor], _Evaluation]) -> Tensor:
        """The weights after one of torch's steps."""
        point, magnification = start.weights.clone(), self.magnification

        def closure() -> float:
            weights = point.clamp(objective.low, objective.high)
            found = at(weights)
            rise = start.rise_to(found) * magnification
            if not (math.isfinite(rise) and rise < _OVERSHOOT * _FIRST_LOSS and found.gradient.isfinite().all()):
                point.grad = torch.zeros_like(point)
                return _OVERSHOOT * _FIRST_LOSS
            point.grad = found.gradient * magnification * (weights == point)  # beyond a bound, the loss is flat
            return rise

        remembered = max(_FEWEST_REMEMBERED, min(_MOST_REMEMBERED, _REMEMBERED_VALUES // (2 * len(point))))
        optimizer = torch.optim.LBFGS(
            [point],
            self.training.lr,
            max_iter=1,
            max_eval=_MOST_EVALUATIONS,
            history_size=remembered,
            line_search_fn="strong_wolfe",
        )
        optimizer.state[point] = self.memory
        optimizer.step(closure)
        return point.clamp(objective.low, objective.high)

    @torch.no_grad()
    def step(self, gradients: Callable[[], Tensor], lr_share: float) -> Tensor:
        objective = self._current_objective()
        buffers = objective.buffers()

        def at(weights: Tensor) -> _Evaluation:
            # Torch begins each step by asking again for the point where its last one ended.
            if self.latest is None or not torch.equal(weights, self.latest.weights):
                self.latest = objective.evaluate(gradients, weights, buffers)
            return self.latest

        start = at(_flat(objective.parameters).clamp(objective.low, objective.high))
        if not (math.isfinite(start.objective) and start.gradient.isfinite().all()):
            return torch.tensor(math.nan)
        self.magnification = self.magnification or _FIRST_LOSS / (abs(start.objective) or 1)
        had_memory = bool(self.memory)
        end = start if self.converged else at(self._search(start, objective, at))
        if start.rise_to(end) < 0:
            objective.place(end.weights, end.buffers)
        else:  # The next step goes straight downhill. If this one did, there is nothing left to gain.
            objective.place(start.weights, buffers)
            self.memory, self.converged, self.latest = {}, not had_memory, start
        return torch.tensor(start.loss)

    def save(self) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        memory = {name: _without_tensors(value, tensors) for name, value in self.memory.items()}
        latest = _without_tensors(self.latest, tensors)
        notes = json.dumps([self.learning, self.magnification, self.converged, memory, latest])
        return tensors | {"notes": torch.frombuffer(bytearray(notes.encode()), dtype=torch.uint8)}

    def restore(self, state: Mapping[str, Tensor]) -> None:
        notes = json.loads(state["notes"].numpy().tobytes())
        self.learning, self.magnification, self.converged, memory, latest = notes
        device = self.parameters[0].device
        self.memory = {name: _with_tensors(value, state, device) for name, value in memory.items()}
        self.latest = latest and _Evaluation(*_with_tensors(latest, state, device))
