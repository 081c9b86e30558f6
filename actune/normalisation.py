"""Shifting and scaling each channel of a batch: a model's inputs, or a regression's targets."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class Normaliser(nn.Module):
    """`(x - mean) * scale`, for batches of examples of `shape` with their channels first."""

    mean: Tensor
    scale: Tensor

    def __init__(
        self, mean: Sequence[float], scale: Sequence[float], shape: Sequence[int], dtype: torch.dtype = torch.float32
    ) -> None:
        super().__init__()
        for name, values in (("mean", mean), ("scale", scale)):
            by_channel = torch.tensor(values, dtype=dtype).view(1, -1, *[1] * (len(shape) - 1))
            if len(shape) == 3:  # repeated along a row as images are stored, so that the innermost loop is long
                by_channel = by_channel.repeat(1, 1, 1, shape[2]).contiguous(memory_format=torch.channels_last)
            self.register_buffer(name, by_channel, persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        """A missing value becomes the mean."""
        scaled = x.to(self.mean.dtype, copy=True).sub_(self.mean).mul_(self.scale)
        return scaled.nan_to_num_(0) if x.is_floating_point() else scaled

    def restored(self, scaled: Tensor) -> Tensor:
        """Back in the data's units. What never varied is its mean."""
        return torch.where(self.scale == 0, 0, scaled / self.scale) + self.mean
