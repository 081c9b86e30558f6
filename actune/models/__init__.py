"""The table of models that studies can name. A factory takes one example's shape and the class count."""

from torch import nn

from actune.models import mlp, vgg
from actune.options import Table

MODELS: Table[nn.Module] = Table("model", {"mlp": mlp.ENTRY, "vgg": vgg.ENTRY})


def default_model(shape: tuple[int, ...]) -> dict[str, object]:
    """A small model that suits examples of this shape."""
    if len(shape) == 3 and min(shape[1:]) >= 8:
        # One block for each halving, down to a side of 4 to 7, and at least three.
        blocks = max(3, min(shape[1:]).bit_length() - 3)
        return {"name": "vgg", "blocks": [2] * blocks, "width": 16}
    return {"name": "mlp"}
