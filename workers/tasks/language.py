"""A token to predict at each position of an example: in running text, the next one."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from actune.errors import UnsupportedModelError
from actune.generation import continuation
from actune.outputs import token_logits
from actune.tokenizers import tokenizer_of
from search_spaces.metrics import METRICS
from workers.batches import Data
from workers.datasets.source import IGNORED
from workers.tasks.task import Measured, Model, Task, TaskEntry, linearised

# Names and subjects persist for thousands of tokens, and so does the difference between two models. Blocks are
# therefore as long as they can be while enough remain to estimate a variance.
_BLOCK_TOKENS = 2**14
_FEWEST_BLOCKS, _MOST_BLOCKS = 20, 1024
_ROUNDING = 1e-3  # of the largest logit
_PROMPT_TOKENS = 32
_SHORTEST_SAMPLE, _LONGEST_SAMPLE, _SAMPLE_LOGITS = 32, 240, 2**21


def _block_sums(values: Tensor, count: int) -> Tensor:
    """Over `count` contiguous blocks, as equal as they can be."""
    return torch.stack([block.sum() for block in values.double().tensor_split(count)])


class Language(Task):
    most_loss = 1e4  # guessing costs ln(vocabulary)

    def __init__(self, data: Data, metric: str, loss: str | None) -> None:
        super().__init__(data, metric, loss)
        self.vocabulary = data.prepared.outputs
        self.must_check_order = data.prepared.stream

    def _logits(self, model: Model, inputs: Tensor) -> Tensor:
        return token_logits(model(inputs), inputs.shape[1], self.vocabulary).float()

    def _losses(self, model: Model, inputs: Tensor, targets: Tensor) -> Tensor:
        """At each position, and 0 where the target is ignored."""
        logits = self._logits(model, inputs).flatten(0, 1)
        return F.cross_entropy(logits, targets.flatten(), ignore_index=IGNORED, reduction="none").view_as(targets)

    def loss(self, model: Model, inputs: Tensor, targets: Tensor) -> Tensor:
        return self._losses(model, inputs, targets).sum() / (targets != IGNORED).sum().clamp(min=1)

    def _refuse_looking_ahead(self, model: Model, window: Tensor) -> None:
        """In running text each target is also the next input, so such a model could copy its answers."""
        half = window.shape[1] // 2
        altered = torch.cat([window[:, :half], (window[:, half:] + 1) % self.vocabulary], 1)
        logits = []
        for inputs in (window.clone(), altered):
            with torch.random.fork_rng([inputs.device] if inputs.is_cuda else []):
                logits.append(self._logits(model, inputs)[:, :half])
        if (logits[0] - logits[1]).abs().max() > _ROUNDING * logits[0].abs().max():
            raise UnsupportedModelError(
                "the model's logits depend on later tokens, which are the answers: give its attention a causal mask, "
                "and pad its convolutions on the left only"
            )

    def measure(self, model: Model, inputs: Tensor, targets: Tensor) -> Measured:
        if self.must_check_order:
            self._refuse_looking_ahead(model, inputs[:1])
            self.must_check_order = False
        total = self._losses(model, inputs, targets).double().sum(1)
        counted = (targets != IGNORED).sum(1)
        return {"loss": total / counted.clamp(min=1), "total": total, "counted": counted}

    def scores(self, metric: str, measured: Measured, targets: Tensor) -> Tensor:
        """One for each block. Their mean is the loss for each token, however many tokens each block has."""
        examples, tokens = len(measured["total"]), int(measured["counted"].sum())
        count = min(examples, max(_FEWEST_BLOCKS, tokens // _BLOCK_TOKENS), _MOST_BLOCKS)
        return linearised(torch.div, _block_sums(measured["total"], count), _block_sums(measured["counted"], count))

    def picture(self, model: Model, kept: bool) -> dict[str, Any] | None:
        """How the model continues the start of the validation text. Every arm gets the same prompt and draws."""
        prepared = self.data.prepared
        tokenizer = tokenizer_of(prepared.preprocessing) if kept else None
        if tokenizer is None:
            return None
        prompt, context = next(self.data.in_order("val", 1))[0][0, :_PROMPT_TOKENS], prepared.shape[0]
        length = min(max(_SHORTEST_SAMPLE, _SAMPLE_LOGITS // (context * self.vocabulary)), _LONGEST_SAMPLE)
        sample = continuation(lambda ids: self._logits(model, ids), prompt, length, context=context, seed=0)
        return {"kind": "text", "prompt": tokenizer.decode(prompt.tolist()), "sample": tokenizer.decode(sample)}


ENTRY = TaskEntry(
    Language,
    "the next token at each position of a text",
    metrics=[METRICS["loss"]],
    targets="language_model",
    losses=("cross_entropy",),
    training={
        "steps": 1000,
        "batch_size": 16,
        "optimizer": "adamw",
        "beta2": 0.99,
        "weight_decay": 0.1,
        "schedule": "cosine",
        "warmup_steps": 100,
        "final_lr_share": 0.1,
        "gradient_clip": 1.0,
    },
)
