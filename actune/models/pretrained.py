"""Models from timm and Hugging Face, by id."""

from actune.models.needs import ModelEntry

ENTRIES: dict[str, ModelEntry] = {}
