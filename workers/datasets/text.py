"""Running text, for language models."""

from workers.datasets.source import DatasetEntry

ENTRIES: dict[str, DatasetEntry] = {}
