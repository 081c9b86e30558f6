"""One quadratic unit per class and no hidden layer: Zamora's equation 42."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from actune.adaptation.recognition import as_site
from actune.errors import SettingError
from actune.options import Entry

_MOST_FEATURES = 256


class Quadratic(nn.Module):
    """activation(v^T Q v) for v = [x, 1]. The units' outputs are the logits."""

    def __init__(self, shape: tuple[int, ...], classes: int) -> None:
        super().__init__()
        features = math.prod(shape)
        if features > _MOST_FEATURES:
            raise SettingError(f"`quadratic` takes at most {_MOST_FEATURES} features, but the data has {features}")
        self.forms = nn.Parameter(torch.randn(classes, (features + 1) ** 2) * 0.1 / (features + 1))
        self.activation = as_site(nn.Softplus())  # it is on the output, but is what the paper adapts

    def forward(self, x: Tensor) -> Tensor:
        v = F.pad(x.flatten(1), (0, 1), value=1)
        result: Tensor = self.activation(F.linear((v[:, :, None] * v[:, None, :]).flatten(1), self.forms))
        return result


ENTRY: Entry[nn.Module] = Entry(Quadratic, "One quadratic unit per class, with softplus at its single site.")
