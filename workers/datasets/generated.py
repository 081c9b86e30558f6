"""Data sets that need no download."""

import random
from pathlib import Path

import numpy as np

from workers.datasets.source import SUBSET_OPTIONS, DatasetEntry, Source, in_memory

# Class, centre and spread of each cluster. The paper describes its figure 4 but gives no coordinates.
_CLUSTERS = [
    ("B", (-2.0, 1.6), (0.35, 0.35)),
    ("A", (2.0, -1.6), (0.35, 0.35)),
    ("C", (0.0, 2.2), (0.45, 0.35)),
    ("C", (0.0, -2.2), (0.45, 0.35)),
    ("D", (0.0, 0.0), (1.0, 0.5)),
    ("E", (2.4, 1.5), (0.6, 0.6)),
    ("E", (-2.4, -1.5), (0.6, 0.6)),
]


def digits(_: Path) -> Source:
    from sklearn.datasets import load_digits

    data = load_digits()
    return Source((1, 8, 8), {"train": in_memory(data.images[..., None].astype(np.uint8), data.target)})


def mnist1d(_: Path) -> Source:
    from mnist1d.data import make_dataset

    states = random.getstate(), np.random.get_state()  # the package reseeds both
    try:
        data = make_dataset()
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
    train, test = in_memory(data["x"][:, None], data["y"]), in_memory(data["x_test"][:, None], data["y_test"])
    return Source((1, 40), {"train": train, "test": test})


def diabetes(_: Path) -> Source:
    from sklearn.datasets import load_diabetes

    data = load_diabetes(scaled=False)
    part = in_memory(data.data, data.target[:, None])
    return Source((10,), {"train": part}, task="regression", targets=["progression"])


def five_classes(_: Path) -> Source:
    generator, names = np.random.RandomState(0), [name for name, _, _ in _CLUSTERS]
    counts = [1000 // names.count(name) for name in names]
    points = [
        generator.normal(centre, spread, (n, 2)) for (_, centre, spread), n in zip(_CLUSTERS, counts, strict=True)
    ]
    return Source((2,), {"train": in_memory(np.concatenate(points), np.repeat(names, counts))})


ENTRIES = {
    "digits": DatasetEntry(
        digits,
        "1,797 handwritten 8x8 digits (UCI)",
        SUBSET_OPTIONS,
        small=True,
        outline=lambda _: ((1, 8, 8), 10),
        examples=1200,
    ),
    "mnist1d": DatasetEntry(
        mnist1d,
        "5,000 signals of length 40 (Greydanus)",
        SUBSET_OPTIONS,
        small=True,
        outline=lambda _: ((1, 40), 10),
        examples=3400,
    ),
    "diabetes": DatasetEntry(
        diabetes,
        "442 patients' ten measurements, and their disease's progress a year on (Efron)",
        SUBSET_OPTIONS,
        small=True,
    ),
    "five_classes": DatasetEntry(
        five_classes,
        "5,000 points in a plane, after Zamora's section 6.1",
        SUBSET_OPTIONS,
        small=True,
        outline=lambda _: ((2,), 5),
        examples=3400,
    ),
}
