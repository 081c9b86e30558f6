"""The table of models that studies can name. A factory takes one example's shape and the number of outputs."""

from torch import nn

from actune import model_files
from actune.models import cnn1d, gpt, mlp, pretrained, quadratic, resnet, vgg, vit, zoo
from actune.models.needs import ModelEntry, Needs
from actune.options import Choice, Table

MODELS: Table[nn.Module] = Table(
    "model",
    {
        "mlp": mlp.ENTRY,
        **vgg.ENTRIES,
        **resnet.ENTRIES,
        "cnn1d": cnn1d.ENTRY,
        "vit": vit.ENTRY,
        "quadratic": quadratic.ENTRY,
        **gpt.ENTRIES,
        **pretrained.ENTRIES,
    },
    later=zoo.entries,
)


def needs_of(choice: Choice) -> Needs:
    """Settings that are not known to the model are passed over: checking the choice refuses them."""
    given = {"name": choice} if isinstance(choice, str) else choice
    entry = MODELS.find(given["name"])
    if not isinstance(entry, ModelEntry):
        return Needs()
    return entry.needs({name: given.get(name, option.default) for name, option in entry.options.items()})


def is_from_library(choice: Choice) -> bool:
    """Whether it is one of timm's or Hugging Face's, named by an `id`."""
    return not isinstance(choice, str) and choice["name"] in tuple(pretrained.ENTRIES)


def fetch_weights(choice: Choice) -> None:
    if is_from_library(choice) and (settings := MODELS.complete(choice))["pretrained"]:
        model_files.weights(settings["id"])


def default_model(shape: tuple[int, ...]) -> dict[str, object]:
    """A small model that suits examples of this shape."""
    if len(shape) == 3 and min(shape[1:]) >= 8:
        # One block for each halving, down to a side of 4 to 7, and at least three.
        return {"name": "vgg", "blocks": [2] * max(3, min(shape[1:]).bit_length() - 3), "width": 16}
    return {"name": "cnn1d" if len(shape) == 2 else "mlp"}
