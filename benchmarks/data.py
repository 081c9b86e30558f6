"""Time and peak memory to decode generated data and read one epoch of it, at a usual size and ten times that.

python benchmarks/data.py

The epoch is read batch by batch, as it is for any split too large to keep in memory.
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas
import torch
from PIL import Image
from timing import print_header, print_row

from workers import batches
from workers.datasets.cache import Request

GENERATOR = np.random.default_rng(0)


def table(path, count):
    frame = pandas.DataFrame(GENERATOR.normal(size=(count, 20)).round(4)).add_prefix("x")
    frame.assign(kind=GENERATOR.choice(list("abcde"), count), target=np.arange(count) % 3).to_csv(path, index=False)


def image_folder(path, count):
    for index in range(count):
        (path / str(index % 10)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(GENERATOR.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(
            path / f"{index % 10}/{index}.jpg"
        )


def npz(path, count):
    with path.open("wb") as file:
        np.savez(file, x=GENERATOR.integers(256, size=(count, 64, 64, 3), dtype=np.uint8), y=np.arange(count) % 10)


def peak_megabytes():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) // 1024


def measure(dataset):
    batches._RESIDENT_BYTES, before, start = 0, peak_megabytes(), time.perf_counter()
    prepared = Request(dataset, confined=False).prepare()
    decoded = time.perf_counter()
    for _ in batches.Data(prepared, torch.device("cpu")).epoch(128, "none", 0):
        pass
    return f"{decoded - start:.1f}", f"{time.perf_counter() - decoded:.2f}", peak_megabytes() - before


def main():
    if sys.platform != "linux":
        sys.exit("peak memory is read from Linux's /proc")
    print_header("data", "examples", "decode, s", "an epoch, s", "peak memory added, MB")
    for write, usual in ((table, 50_000), (image_folder, 3000), (npz, 10_000)):
        for count in (usual, usual * 10):
            with tempfile.TemporaryDirectory() as folder:
                os.environ["ACTUNE_HOME"] = folder
                write(path := Path(folder, "data"), count)
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    cells = pool.submit(measure, {"name": write.__name__, "path": str(path)}).result()
            print_row(f"`{write.__name__}`", f"{count:,}", *cells)


if __name__ == "__main__":
    main()
