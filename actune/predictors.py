"""Trained networks that take examples, and give answers, in the data's own terms."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from actune import outputs
from actune.generation import continuation
from actune.normalisation import Normaliser
from actune.subwords import Subwords
from actune.tokenizers import tokenizer_of

_VALUES_AT_ONCE = 2**20


def _is_rows(examples: Any) -> bool:
    """Whether these are a table's raw rows, with named columns, and not an array of encoded ones."""
    first = examples[0] if isinstance(examples, list) and examples else examples
    return hasattr(first, "keys")


class Predictor(nn.Module):
    """A network behind its normalisation. This is what a study of a plug-in's task saves."""

    def __init__(self, description: dict[str, Any], network: nn.Module) -> None:
        super().__init__()
        self.description, self.network = description, network
        data = description["data"]
        self.shape = tuple(data["shape"])
        self.normaliser = Normaliser(data["mean"], data["scale"], self.shape) if data["mean"] else None

    def _prepared(self, x: Tensor) -> Tensor:
        if x.shape[1:] != self.shape:
            raise ValueError(f"expected a batch of examples of shape {self.shape}, got {tuple(x.shape)}")
        if self.normaliser is None:
            return x.long()
        if offset := self.description["data"].get("offset"):
            x = x - torch.tensor(offset, dtype=torch.float64, device=x.device).view(-1, *[1] * (len(self.shape) - 1))
        normalised: Tensor = self.normaliser(x).contiguous()
        return normalised

    def forward(self, x: Tensor) -> Tensor:
        return outputs.prediction(self.network(self._prepared(x)))

    @functools.cached_property
    def _subwords(self) -> Subwords:
        return Subwords(self.description["data"]["preprocessing"]["tokenizer"]["definition"])

    def encode(self, examples: Any) -> Tensor:
        """A batch for `forward`, from an array or, for a table's model, from raw rows or texts."""
        preprocessing = self.description["data"]["preprocessing"]
        columns = preprocessing.get("columns")
        if "texts" in preprocessing and not isinstance(examples, Tensor):
            from actune.tables import texts

            examples = self._subwords.rows(texts(examples, preprocessing["texts"]), self.shape[0])
        elif columns and _is_rows(examples):
            from actune.tables import Encoder

            dataset = self.description["provenance"]["spec"]["dataset"]
            examples = Encoder(columns, dataset.get("decimal")).encode(examples)
        return examples if isinstance(examples, Tensor) else torch.tensor(np.asarray(examples))

    def inputs(self, examples: Any) -> Tensor:
        """The examples as `network` takes them: encoded, and scaled as in training."""
        return self._prepared(self.encode(examples))

    def _batch_size(self) -> int:
        return max(1, _VALUES_AT_ONCE // int(np.prod(self.shape)))

    @torch.no_grad()
    def _answers(self, examples: Any) -> Tensor:
        x = self.encode(examples)
        device = next(self.network.parameters(), x).device
        return torch.cat([self(batch.to(device)).cpu() for batch in x.split(self._batch_size())])

    def predict(self, examples: Any) -> Any:
        """The network's outputs."""
        return self._answers(examples).numpy()


class Classifier(Predictor):
    """Called as a module, it gives logits."""

    def __init__(self, description: dict[str, Any], network: nn.Module) -> None:
        super().__init__(description, network)
        self.classes: list[str] = description["data"]["classes"]

    def forward(self, x: Tensor) -> Tensor:
        return outputs.class_logits(super().forward(x), len(self.classes))

    def predict(self, examples: Any) -> list[str]:
        """The class name of each example."""
        return [self.classes[index] for index in self._answers(examples).argmax(1).tolist()]

    def predict_proba(self, examples: Any) -> NDArray[np.float64]:
        """(examples, classes), in the order of `classes`."""
        return self._answers(examples).double().softmax(1).numpy()


class Regressor(Predictor):
    """It gives the targets in their own units."""

    def __init__(self, description: dict[str, Any], network: nn.Module) -> None:
        super().__init__(description, network)
        data = description["data"]
        self.targets: list[str] = data["targets"]
        self.scaled = Normaliser(data["target_mean"], data["target_scale"], [len(self.targets)], torch.float64)

    def forward(self, x: Tensor) -> Tensor:
        return self.scaled.restored(outputs.amounts(super().forward(x), len(self.targets)))

    def predict(self, examples: Any) -> NDArray[np.float64]:
        """(examples,) for one target, and else (examples, targets) in the order of `targets`."""
        return self._answers(examples).squeeze(1).numpy()


class LanguageModel(Predictor):
    """Called as a module on token ids of shape (examples, length), it gives (examples, length, vocabulary) logits."""

    def __init__(self, description: dict[str, Any], network: nn.Module) -> None:
        super().__init__(description, network)
        self.context: int = self.shape[0]
        self.vocabulary: int = description["data"]["outputs"]
        self.tokenizer = tokenizer_of(description["data"]["preprocessing"])

    def forward(self, x: Tensor) -> Tensor:
        if x.dim() != 2 or not 1 <= x.shape[1] <= self.context:
            raise ValueError(f"expected a batch of examples of 1 to {self.context} tokens, got shape {tuple(x.shape)}")
        return outputs.token_logits(self.network(x.long()), x.shape[1], self.vocabulary)

    def _ids(self, example: Any) -> Tensor:
        if isinstance(example, str):
            if self.tokenizer is None:
                raise ValueError("this model was trained on token ids, so it takes ids and not text")
            example = self.tokenizer.encode(example)
        return torch.as_tensor(example).long()

    def encode(self, examples: Any) -> Tensor:
        """A batch for `forward`, from a text, or from several texts or rows of ids of one length."""
        rows = [self._ids(example) for example in ([examples] if isinstance(examples, str) else examples)]
        if len({row.shape for row in rows}) != 1:
            raise ValueError("expected one or more examples, all with the same number of tokens")
        return torch.stack(rows)

    def _batch_size(self) -> int:
        return max(1, _VALUES_AT_ONCE // (self.context * self.vocabulary))

    def generate(
        self, prompt: str | Sequence[int], length: int = 200, *, temperature: float = 1.0, seed: int | None = None
    ) -> str | list[int]:
        """The `length` tokens that follow `prompt`, as text if that is text. Temperature 0 takes the likeliest."""
        ids = self._ids(prompt)
        if ids.dim() != 1 or not len(ids):
            raise ValueError("the prompt must be one text, or one row of ids, with at least one token")
        if length < 0 or not temperature >= 0:
            raise ValueError(f"`length` and `temperature` must be at least 0, got {length} and {temperature}")
        ids = ids.to(next(self.network.parameters(), ids).device)
        drawn = continuation(self, ids, length, context=self.context, temperature=temperature, seed=seed)
        return self.tokenizer.decode(drawn) if self.tokenizer and isinstance(prompt, str) else drawn


PREDICTORS: dict[str, type[Predictor]] = {
    "classification": Classifier,
    "regression": Regressor,
    "language_model": LanguageModel,
}
