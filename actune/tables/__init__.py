"""Turns a table's cells into a model's features. Importing this loads pandas and pyarrow."""

from actune.tables.encoder import Encoder, texts

__all__ = ["Encoder", "texts"]
