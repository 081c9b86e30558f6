"""Finds the activations that stand alone between two linear layers, whose common width can therefore be changed."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from torch import Tensor, nn
from torch.utils.weak import WeakIdKeyDictionary

from actune.adaptation.call import Call

_Step = str | Call | None  # a linear layer's path, an activation, or anything else


@dataclass
class _Link:
    """A tensor, with what made it and all that read it."""

    maker: _Step
    readers: list[_Step] = field(default_factory=list)


class Neighbours:
    """Sets `between` on those calls. Dropout may stand on either side of one."""

    def __init__(self, modules: Mapping[str, nn.Module]) -> None:
        self._modules = modules
        self._links = WeakIdKeyDictionary()
        self._sides: dict[Call, tuple[_Link, _Link]] = {}

    def _note(self, step: _Step, read: list[Tensor], result: Tensor) -> None:
        self._note_reading(step, read)
        self._links[result] = _Link(step)

    def _note_reading(self, step: _Step, read: list[Tensor]) -> None:
        for tensor in read:
            self._links.get(tensor, _Link(None)).readers.append(step)

    def note_call(self, call: Call, x: Tensor, y: Tensor) -> None:
        before = self._links.get(x, _Link(None))
        self._note(call, [x], y)
        self._sides[call] = before, self._links[y]

    def note_operator(self, name: str, caller: str, data: list[Tensor], output: Tensor) -> None:
        if name == "dropout" and data[0] in self._links:
            self._links[output] = self._links[data[0]]
        else:
            is_layer = name == "linear" and type(self._modules[caller]) is nn.Linear
            self._note(caller if is_layer else None, data, output)

    def note_returned(self, outputs: list[Tensor], runs: Counter[str]) -> None:
        self._note_reading(None, outputs)
        owners = Counter(id(tensor) for _, tensor in self._modules[""].named_parameters(remove_duplicate=False))

        def has_one_use(path: str) -> bool:
            return runs[path] == 1 and owners[id(self._modules[path].weight)] == 1

        for call, (before, after) in self._sides.items():
            match before.maker, after.readers:
                case str(first), [str(second)] if before.readers == [call]:
                    call.between = (first, second) if has_one_use(first) and has_one_use(second) else None
