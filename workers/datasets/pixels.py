"""One picture as a data set: each pixel's coordinates, and its colour."""

from workers.datasets.source import DatasetEntry

ENTRIES: dict[str, DatasetEntry] = {}
