"""Checks that a model suits the data's shape."""

from actune.errors import SettingError


def image_shape(model: str, shape: tuple[int, ...]) -> tuple[int, int, int]:
    if len(shape) != 3:
        raise SettingError(f"`{model}` needs images, but the data's examples have shape {list(shape)}")
    return shape[0], shape[1], shape[2]
