"""A bounded record of what each adaptive site has learned."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import torch
from torch import nn

from actune.activations import ACTIVATIONS
from actune.adaptation.swap import placed
from actune.nn import Adaptive

_MOST_EPOCHS = 40
_SAMPLED_UNITS = 5
POINTS = [step / 5 for step in range(-20, 21)]


def _rounded(values: torch.Tensor) -> Any:
    return values.double().nan_to_num(0, 0, 0).round(decimals=4).tolist()


class Shapes:
    def __init__(self, model: nn.Module, choices: dict[int, Any], site_count: int) -> None:
        self.site_count = site_count
        self.modules = {n: m for n, m in placed(model).items() if isinstance(m, Adaptive) and m.defined}
        self.names = {number: ACTIVATIONS.complete(choice)["name"] for number, choice in choices.items()}
        self.start = {n: torch.stack(list(m.readings().values())).clone() for n, m in self.modules.items()}
        self.history: list[dict[str, Any]] = []

    def note(self, epoch: int, epochs: int) -> None:
        if not self.modules or (epoch % -(-epochs // _MOST_EPOCHS) and epoch != epochs):
            return
        sites = {
            str(number): {
                name: _rounded(torch.stack([values.mean(), *values.aminmax()]))
                for name, values in module.readings().items()
            }
            for number, module in self.modules.items()
        }
        self.history.append({"epoch": epoch, "sites": sites})

    def _movement(self, number: int) -> float:
        now = torch.stack(list(self.modules[number].readings().values()))
        return float(_rounded((now - self.start[number]).abs().mean()))

    def movement(self) -> float | None:
        """The mean distance that learning parameters moved from their start."""
        moves = [self._movement(number) for number, module in self.modules.items() if module.learns]
        return sum(moves) / len(moves) if moves else None

    def summary(self, distances: Mapping[str, Mapping[str, float]]) -> dict[str, Any]:
        """`distances` are those of `resemblance`, once they have been measured."""
        sites = []
        for number, module in self.modules.items():
            count, device = self.start[number][0].numel(), module.weight.device
            units = torch.linspace(0, count - 1, min(count, _SAMPLED_UNITS)).long().to(device)
            noted = [entry["sites"][str(number)] for entry in self.history]
            nearest, distance = min(distances.get(str(number), {}).items(), key=itemgetter(1), default=(None, None))
            sites.append(
                {
                    "site": number,
                    "activation": self.names[number],
                    "movement": self._movement(number),
                    "nearest": nearest,
                    "distance": distance,
                    "history": {
                        name: {key: [entry[name][i] for entry in noted] for i, key in enumerate(("mean", "min", "max"))}
                        for name in noted[0]
                    },
                    "shapes": _rounded(module.curves(torch.tensor(POINTS, device=device), units)),
                }
            )
        return {"epochs": [entry["epoch"] for entry in self.history], "x": POINTS, "sites": sites}
