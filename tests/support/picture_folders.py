"""Small folders of generated pictures."""

import numpy as np
from PIL import Image


def picture(label, index):
    return Image.fromarray(np.random.default_rng([label, index]).integers(256, size=(10, 12), dtype=np.uint8))


def write_images(
    root,
    splits=("train", "val", "test"),
    classes=("café", "猫"),
    save=lambda image, stem: image.convert("RGB").save(f"{stem}.png"),
):
    for name in splits:
        for label, kind in enumerate(classes):
            (root / name / kind).mkdir(parents=True)
            for index in range(8):
                save(picture(label, index), root / name / kind / str(index))
