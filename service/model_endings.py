"""How a model ends: what it gives for a batch, and which operation gave it. That tells whether it suits a task."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from actune import outputs
from actune.comparison.own_code import output_for
from actune.errors import UnsupportedModelError
from search_spaces.outline import Frame

# As autograd names its nodes, less "Backward" and a number.
_MOVES = {"Alias", "Clone", "Permute", "ReshapeAlias", "Select", "Slice", "Squeeze", "T", "ToCopy", "Transpose"}
_MOVES |= {"UnsafeView", "Unsqueeze", "View"}
_SCALINGS = {"Add", "Div", "Mul", "Neg", "Rsub", "Sub"}
_LAYERS = {"Addmm", "Convolution", "Mm"}
_BOUNDED = {"Sigmoid": "a sigmoid", "Softmax": "a softmax", "Tanh": "tanh", "Relu": "ReLU", "Softplus": "softplus"}
_BOUNDED |= {"Exp": "an exponential", "Clamp": "a clamp", "Hardtanh": "a clamp", "Abs": "an absolute value"}
_BOUNDED |= {"LogSoftmax": "a log-softmax", "LogSigmoid": "a log-sigmoid"}


@dataclass(frozen=True)
class Ending:
    shape: tuple[int, ...]  # for one example
    last: str  # the last operation that did more than move values
    before_scaling: str  # or more than that, or shift or scale them by constants
    sums_to_one: bool

    @property
    def is_a_layer(self) -> bool:
        """Whether nothing follows the last layer, which can then learn targets on any scale."""
        return self.last in _LAYERS


def _last(output: Tensor, passed_over: set[str]) -> str:
    node = output.grad_fn
    while node is not None:
        name = node.name().partition("Backward")[0]
        earlier = [source for source, _ in node.next_functions if source is not None]
        if name not in passed_over or len(earlier) != 1:
            return name
        node = earlier[0]
    return ""


def ending_of(model: nn.Module, batch: Tensor) -> Ending:
    output = outputs.prediction(output_for(model, batch.clone()))
    if output.shape[:1] != batch.shape[:1]:
        raise UnsupportedModelError(
            f"for a batch of shape {tuple(batch.shape)}, the model gave shape {tuple(output.shape)}: "
            "its first axis must be over the examples"
        )
    values = output.detach().float().reshape(len(output), -1, *output.shape[2:][-1:]).flatten(0, -2)
    sums_to_one = values.shape[1] > 1 and bool((values >= 0).all() and ((values.sum(1) - 1).abs() < 1e-4).all())
    return Ending(tuple(output.shape[1:]), _last(output, _MOVES), _last(output, _MOVES | _SCALINGS), sums_to_one)


def _refuse_probabilities(ending: Ending) -> None:
    """A log-softmax does no harm: taking it twice changes nothing."""
    is_log_probability = ending.last == "LogSigmoid" or (ending.last == "LogSoftmax" and math.prod(ending.shape) == 1)
    if ending.sums_to_one or ending.last in ("Sigmoid", "Softmax") or is_log_probability:
        raise UnsupportedModelError(
            f"the model ends in {_BOUNDED.get(ending.last, 'a softmax')}, but the loss is computed from logits, so it "
            "would learn badly: return the last layer's output"
        )


def check_ending(ending: Ending, task: str, frame: Frame, scaled_targets: bool) -> None:
    """Raises UnsupportedModelError unless a model with this ending can be trained for `task`."""
    stand_in = torch.empty(1, *ending.shape)
    if task == "regression":
        outputs.amounts(stand_in, frame.outputs)
        if scaled_targets and ending.before_scaling in _BOUNDED:
            raise UnsupportedModelError(
                f"the model ends in {_BOUNDED[ending.before_scaling]}, so it cannot reach this data's targets, which "
                "are standardised for training: return the last layer's output"
            )
    elif task == "language_model":
        outputs.token_logits(stand_in, frame.shape[0], frame.outputs)
        _refuse_probabilities(ending)
    elif task == "classification":
        if ending.shape != (frame.outputs,) and (frame.outputs > 2 or ending.shape not in ((), (1,))):
            raise UnsupportedModelError(
                f"the data has {frame.outputs} classes, but the model gives shape {ending.shape} for each example: "
                "give it one output for each class or, if the targets are amounts, set `task='regression'`"
            )
        _refuse_probabilities(ending)
