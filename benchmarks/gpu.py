"""The GPU path, without Ray, in a few minutes: kernels against a copy, and ResNet-20 against the tutorial loop.

python benchmarks/gpu.py [--device cpu --images 256 --batch 8]     (a rehearsal without a GPU)

The images are random, in CIFAR-10's shape and number: only speed is measured.
"""

import argparse
import itertools
import multiprocessing
import os
import tempfile
import time
from pathlib import Path

import hand_written
import numpy as np
import torch
from plain_formulas import PLAIN
from timing import interleaved, machine, print_header, print_row

import actune
from search_spaces.training import Training, completed
from workers.assembly import assemble
from workers.batches import Data
from workers.datasets.cache import Request
from workers.footprint import trials_per_gpu
from workers.messages import CPU_CONVERTERS, GPU_CONVERTERS, Numerics, Recipe

EPOCHS = 3  # the first is not timed
TRAINING = completed({"epochs": EPOCHS, "lr": 0.05, "augment": "crop_flip"})


def repeated(case):
    """So that the host queues work ahead of the card, as it does in a network."""
    return lambda: [case() is None for _ in range(10)]


def bandwidth(device, batch):
    """Forward and backward move five tensors' worth of memory, and a copy two."""
    print_header("share of copy bandwidth", *PLAIN)
    actune.kernels.use("fused")
    for dtype, layout in itertools.product(
        (torch.float32, torch.bfloat16), (torch.contiguous_format, torch.channels_last)
    ):
        x = torch.randn(batch, 128, 56, 56, device=device, dtype=dtype).contiguous(memory_format=layout)
        x, grad, spare = x.requires_grad_(), torch.randn_like(x), torch.empty_like(x)
        cases = {"copy": lambda spare=spare, grad=grad: spare.copy_(grad)}
        for name in PLAIN:
            module = actune.adapt(torch.nn.ReLU(), torch.zeros(1, 128, 1, 1), name).to(device)
            cases[name] = lambda m=module, x=x, grad=grad: torch.autograd.grad(m(x), [x, m.weight], grad)
        times = interleaved({name: repeated(case) for name, case in cases.items()}, seconds=1.5)
        print_row(f"{dtype}, {layout}", *(f"{2.5 * times['copy'] / times[name]:.0%}" for name in PLAIN))


def recipe_and_data(activation, dataset, device):
    changes = [{"activation": activation, "placement": "all"}] if activation else []
    numerics = Numerics(
        device=device, precision="bf16", converters=GPU_CONVERTERS if device == "cuda" else CPU_CONVERTERS
    )
    recipe = Recipe(
        network={"model": "resnet20", "changes": changes}, training=Training(**TRAINING), seed=1, numerics=numerics
    )
    return recipe, Data(Request(dataset, confined=False).prepare(), torch.device(device))


def timed_epochs(activation, dataset, device, together):
    """When the second epoch began, and when the last ended."""
    run, start = assemble(*recipe_and_data(activation, dataset, device)), None
    for _ in run.advance():
        if run.progress.epoch == 1 and start is None:
            together.wait(300)
            start = time.time()
        if run.progress.epoch == EPOCHS:
            return start, time.time()
    raise AssertionError("it ended early")


def ours(activation, dataset, device, count):
    context = multiprocessing.get_context("spawn")
    with context.Manager() as manager, context.Pool(count) as pool:
        spans = pool.starmap(timed_epochs, [(activation, dataset, device, manager.Barrier(count))] * count, 1)
    return count * (EPOCHS - 1) / (max(end for _, end in spans) - min(start for start, _ in spans))


def tutorial(activation, dataset, device):
    hand_written.LOADER_WORKERS = 2  # as in PyTorch's CIFAR-10 tutorial
    study = {"model": "resnet20", "outputs": 10, "dataset": dataset, "training": TRAINING | {"epochs": EPOCHS + 1}}
    epochs = itertools.islice(hand_written.train(study, False, (activation, "all"), 1, device), EPOCHS)
    first, *_, last = (time.time() for _ in epochs)
    return (EPOCHS - 1) / (last - first)


def write_images(path, count):
    generator, arrays = np.random.default_rng(0), {"mean": np.full(3, 127.5), "std": np.full(3, 74.0)}
    for name, size in (("train", count), ("val", count // 9), ("test", count // 9)):
        arrays[f"x_{name}"] = generator.integers(256, size=(size, 32, 32, 3), dtype=np.uint8)
        arrays[f"y_{name}"] = np.arange(size) % 10
    np.savez(path, **arrays)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--device", default="cuda", choices=("cuda", "cpu"))
    parser.add_argument("--images", type=int, default=45_000)
    parser.add_argument("--batch", type=int, default=256, help="for the kernels; large enough to outgrow the caches")
    args = parser.parse_args()
    gpu = args.device == "cuda"
    if gpu and not torch.cuda.is_available():
        parser.error("there is no CUDA device")
    print(machine(), torch.cuda.get_device_name() if gpu else "")
    with tempfile.TemporaryDirectory() as folder:
        os.environ["ACTUNE_HOME"] = folder
        bandwidth(args.device, args.batch)
        dataset = {"name": "npz", "path": str(Path(folder, "images.npz"))}
        write_images(dataset["path"], args.images)
        print_header("ResNet-20 epochs a second", "tutorial", "one trial", "trials", "packed", "packed over tutorial")
        for activation in (None, "fractional_relu"):
            recipe, data = recipe_and_data(activation, dataset, args.device)
            count = min(trials_per_gpu([recipe], data.prepared) if gpu else 2, os.cpu_count())
            slow = tutorial(activation, dataset, args.device)
            alone, packed = (ours(activation, dataset, args.device, n) for n in (1, count))
            print_row(
                activation or "relu", f"{slow:.3f}", f"{alone:.3f}", count, f"{packed:.3f}", f"{packed / slow:.1f}"
            )


if __name__ == "__main__":
    main()
