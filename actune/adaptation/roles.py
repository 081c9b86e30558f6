"""Tells gates and output functions from hidden activations, by following their results."""

from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from actune.adaptation.call import Call
from actune.adaptation.recognition import CHANNELS_FIRST, FEATURES_LAST, GATES, PRODUCTS

_SHIFTS = {"add", "add_", "__add__", "__radd__", "__iadd__"}
_JOINS = {"cat", "concat", "concatenate", "stack", "hstack", "column_stack", "broadcast_tensors"}
_LAYERS = (*CHANNELS_FIRST, *FEATURES_LAST, "lstm", "gru", "bilinear", "multi_head_attention")


class Gates:
    """Sets `gate` on the calls whose results multiply other features."""

    def __init__(self, every_factor: bool) -> None:
        self._every_factor = every_factor  # also the features that a gate multiplies
        self._sources = WeakIdKeyDictionary()  # possible gates: (call, whether it counts as one yet)
        self._bits: dict[Call, int] = {}
        self._ancestors = WeakIdKeyDictionary()  # the bits of the possible gates that a tensor was computed from

    def note_call(self, call: Call, x: Tensor, y: Tensor) -> None:
        self._ancestors[y] = self._ancestors.get(x, 0)
        if call.activation in GATES or call.activation == "tanh":
            self._sources[y] = call, call.activation in GATES
            self._bits[call] = 1 << len(self._bits)
            self._ancestors[y] |= self._bits[call]

    def _is_gated_by(self, features: Tensor, other: Tensor) -> bool:
        """In squeeze-excite the gate is the smaller factor, and is computed from the features."""
        call, _ = self._sources[features]
        other_call, other_is_gate = self._sources.get(other, (None, False))
        if other_call is call or not other_is_gate:
            return False
        return other.numel() < features.numel() or bool(self._ancestors.get(other, 0) & self._bits[call])

    def note_operator(self, name: str, inputs: list[Tensor], data: list[Tensor], output: Tensor) -> None:
        if name in PRODUCTS and len(data) == 2 and data[0] is not data[1]:
            for factor, other in (data, data[::-1]):
                call, counts = self._sources.get(factor, (None, False))
                if counts and (self._every_factor or not self._is_gated_by(factor, other)):
                    call.gate = True
        if data[0] in self._sources and (len(inputs) == 1 or name.endswith("_as")):
            # Reshaping or rescaling leaves a gate a gate, and 1 + tanh is a sigmoid by another name.
            call, counts = self._sources[data[0]]
            self._sources[output] = call, counts or name in _SHIFTS
        else:
            self._sources.pop(output, None)
        ancestors = 0
        for tensor in data:
            ancestors |= self._ancestors.get(tensor, 0)
        self._ancestors[output] = ancestors


class Outputs:
    """Sets `output` on the squashing calls whose results the model returns, and gives to no further layer."""

    def __init__(self) -> None:
        self._held = WeakIdKeyDictionary()  # {call: whether the tensor is only its result reshaped or rescaled}
        self._hidden: set[Call] = set()

    def note_call(self, call: Call, x: Tensor, y: Tensor, squashes: bool) -> None:
        self._hidden.update(self._held.get(x, ()))
        self._held[y] = {call: True} if squashes else {}

    def note_operator(self, name: str, data: list[Tensor], output: Tensor) -> None:
        if name.endswith("_as"):
            data = data[:1]
        held = {call: direct for tensor in data for call, direct in self._held.get(tensor, {}).items()}
        if name.startswith(_LAYERS):
            self._hidden.update(held)
            held = {}
        elif "pool" in name or "softmax" in name:
            held = dict.fromkeys(held, False)
        elif len(data) > 1 and name not in _JOINS:
            held = {}
        self._held[output] = held

    def note_returned(self, outputs: list[Tensor]) -> None:
        for tensor in outputs:
            for call, direct in self._held.get(tensor, {}).items():
                call.output |= direct and call not in self._hidden
