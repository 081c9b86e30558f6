"""The table of data sets that studies can name."""

from actune.options import Table
from workers.datasets import arrays, generated, images, pixels, published, tables, text
from workers.datasets.source import DatasetEntry, Source

DATASETS: Table[Source] = Table(
    "data set",
    {
        **generated.ENTRIES,
        **published.ENTRIES,
        "image_folder": images.ENTRY,
        "npz": arrays.ENTRY,
        "table": tables.ENTRY,
        **text.ENTRIES,
        **pixels.ENTRIES,
    },
)


def dataset_entry(name: object) -> DatasetEntry:
    entry = DATASETS.find(name)
    assert isinstance(entry, DatasetEntry)
    return entry
