"""A decoder-only transformer.

It has no biases, and its norms have no gains. So every weight is a matrix, which is what weight decay is meant for.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from actune.errors import SettingError
from actune.models.needs import ModelEntry, Needs, context_reading
from actune.options import Option

CONTEXT = Option(int, None, "tokens in a window; by default the data set's", low=2, high=8192)
_EXPANSION = 4


def _linear(inputs: int, outputs: int, spread: float) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.normal_(layer.weight, std=spread)
    return layer


def _embedding(count: int, width: int, spread: float) -> nn.Embedding:
    layer = nn.Embedding(count, width)
    nn.init.normal_(layer.weight, std=spread)
    return layer


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, spread: float, out_spread: float) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.qkv = _linear(width, 3 * width, spread)
        self.out = _linear(width, width, out_spread)

    def forward(self, x: Tensor) -> Tensor:
        parts = self.qkv(x).chunk(3, -1)
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        dropout = self.dropout if self.training else 0.0
        mixed = F.scaled_dot_product_attention(query, key, value, dropout_p=dropout, is_causal=True)
        result: Tensor = self.out(mixed.transpose(1, 2).flatten(2))
        return result


class Mlp(nn.Module):
    def __init__(self, width: int, hidden: int, spread: float, out_spread: float) -> None:
        super().__init__()
        self.up = _linear(width, hidden, spread)
        self.activation = nn.GELU()
        self.down = _linear(hidden, width, out_spread)

    def forward(self, x: Tensor) -> Tensor:
        result: Tensor = self.down(self.activation(self.up(x)))
        return result


class Block(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, spread: float, out_spread: float) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.attention = Attention(width, heads, dropout, spread, out_spread)
        self.mlp = Mlp(width, _EXPANSION * width, spread, out_spread)
        self.dropout = nn.Dropout(dropout)

    def forward(self, x: Tensor) -> Tensor:
        x = x + self.dropout(self.attention(self.norm(x)))
        result: Tensor = x + self.dropout(self.mlp(self.norm(x)))
        return result


class Gpt(nn.Module):
    """Token ids of shape (examples, length) to logits of shape (examples, length, vocabulary)."""

    def __init__(
        self,
        shape: tuple[int, ...],
        vocabulary: int,
        depth: int,
        heads: int,
        width: int,
        context: int | None,
        dropout: float,
    ) -> None:
        super().__init__()
        if len(shape) != 1:
            raise SettingError(f"`gpt` needs text, but the data's examples have shape {list(shape)}")
        if width % heads:
            raise SettingError(f"must be a multiple of `heads` ({heads}), got {width}", "width")
        if context and context < shape[0]:
            raise SettingError(f"must be at least an example's length ({shape[0]}), got {context}", "context")
        # Nguyen and Salazar's rule. GPT-2's fixed 0.02 is this at its own width, and starves a narrow model.
        spread = math.sqrt(2 / (5 * width))
        out_spread = spread / math.sqrt(2 * depth)  # so that all blocks together add as much at any depth
        self.tokens = _embedding(vocabulary, width, spread)
        self.positions = _embedding(context or shape[0], width, spread)
        self.dropout = nn.Dropout(dropout)
        self.blocks = nn.Sequential(*(Block(width, heads, dropout, spread, out_spread) for _ in range(depth)))
        self.norm = nn.LayerNorm(width, elementwise_affine=False)
        self.head = _linear(width, vocabulary, spread)

    def forward(self, ids: Tensor) -> Tensor:
        if ids.is_floating_point():
            raise ValueError("`gpt` needs token ids, as the data set `text` gives them")
        x = self.dropout(self.tokens(ids) + self.positions.weight[: ids.shape[1]])
        logits: Tensor = self.head(self.norm(self.blocks(x)))
        return logits


def _needs(settings: Mapping[str, Any]) -> Needs:
    return Needs(reading=context_reading(CONTEXT, settings["context"]))


ENTRIES = {
    "gpt": ModelEntry(
        Gpt,
        "A pre-norm transformer that predicts the next token, with one GELU site in each block's MLP.",
        {
            "depth": Option(int, 4, "blocks", low=1, high=64),
            "heads": Option(int, 4, "attention heads", low=1, high=64),
            "width": Option(int, 128, "features of each token", low=2, high=4096),
            "context": CONTEXT,
            "dropout": Option(float, 0.0, "the share dropped of embeddings, attention and outputs", low=0, below=1),
        },
        needs=_needs,
    )
}
