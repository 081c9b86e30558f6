"""Continues a sequence of tokens with a language model."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor


@torch.no_grad()
def continuation(
    logits_of: Callable[[Tensor], Tensor],
    prompt: Tensor,
    length: int,
    *,
    context: int,
    temperature: float = 1.0,
    seed: int | None = None,
) -> list[int]:
    """`length` tokens that follow `prompt`. With a `seed`, torch's own generator is left alone."""
    generator = None if seed is None else torch.Generator().manual_seed(seed)
    window, drawn = prompt[-context:], []
    for _ in range(length):
        # Some models take only whole windows. What follows a position does not change its logits.
        padded = F.pad(window, (0, context - len(window)))
        logits = logits_of(padded[None])[0, len(window) - 1].double().cpu()
        if temperature:
            shares = ((logits - logits.max()) / temperature).softmax(0)
            token = torch.multinomial(shares, 1, generator=generator)
        else:
            token = logits.argmax()[None]
        drawn.append(int(token))
        window = torch.cat([window, token.to(window)])[-context:]
    return drawn
