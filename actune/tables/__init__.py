"""Turns a table's cells into a model's features. Importing this loads pandas and pyarrow."""

from actune.tables.encoder import Encoder

__all__ = ["Encoder"]
