"""A decoder-only transformer."""

from actune.models.needs import ModelEntry

ENTRIES: dict[str, ModelEntry] = {}
