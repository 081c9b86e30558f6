"""A small vision transformer."""

import torch
from torch import Tensor, nn

from actune.errors import SettingError
from actune.models.shapes import image_shape
from actune.options import Entry, Option

_MOST_PATCHES = 1024


class VisionTransformer(nn.Module):
    def __init__(
        self, shape: tuple[int, ...], classes: int, depth: int, width: int, heads: int, patch: int | None
    ) -> None:
        super().__init__()
        channels, height, breadth = image_shape("vit", shape)
        patch = patch or max(2, min(height, breadth) // 8)
        patches = (height // patch) * (breadth // patch)
        if width % heads:
            raise SettingError(f"must be a multiple of `heads` ({heads}), got {width}", "width")
        if not 1 <= patches <= _MOST_PATCHES:
            raise SettingError(f"must cut the image into 1 to {_MOST_PATCHES} patches, got {patches}", "patch")
        self.embed = nn.Conv2d(channels, width, patch, stride=patch)
        self.position = nn.Parameter(torch.randn(patches, width) * 0.02)
        self.blocks = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, heads, 2 * width, 0.0, nn.GELU(), batch_first=True, norm_first=True)
                for _ in range(depth)
            )
        )
        for block in self.blocks:
            # In inference torch would fuse GELU layers alone, which would flatter the baseline's latency.
            block.activation_relu_or_gelu = 0  # type: ignore[assignment]
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, classes))

    def forward(self, x: Tensor) -> Tensor:
        logits: Tensor = self.head(self.blocks(self.embed(x).flatten(2).transpose(1, 2) + self.position).mean(1))
        return logits


ENTRY: Entry[nn.Module] = Entry(
    VisionTransformer,
    "A pre-norm transformer over image patches, with one GELU site in each block.",
    {
        "depth": Option(int, 4, "blocks", low=1, high=64),
        "width": Option(int, 64, "features of each patch", low=1, high=512),
        "heads": Option(int, 4, "attention heads", low=1, high=64),
        "patch": Option(int, None, "a patch's side; by default an eighth of the image's", low=1, high=256),
    },
)
