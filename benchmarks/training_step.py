"""One training step of `vgg` with every site adaptive, over the same step with ReLU.

python benchmarks/training_step.py [--threads N] [--device cuda]
"""

import argparse
import functools
import itertools

import torch
import torch.nn.functional as F
from plain_formulas import PLAIN, with_plain
from timing import interleaved, machine, print_header, print_row

import actune
from actune.models import MODELS

CASES = [((128, 1, 28, 28), 16), ((64, 3, 32, 32), 32)]  # a batch's shape, and the network's width


def step(model, x, bf16, wrap=None):
    model = model.to(x.device, memory_format=torch.channels_last)
    # A small rate, so that no activation diverges while it is timed.
    optimizer = torch.optim.SGD(model.parameters(), 1e-5, 0.9, nesterov=True, fused=True)
    forward = wrap(model) if wrap else model
    labels = torch.randint(10, (len(x),), device=x.device)

    def run():
        with torch.autocast(x.device.type, torch.bfloat16, enabled=bf16):
            loss = F.cross_entropy(forward(x), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    print(machine(), "\nEach cell: Actune's activations (the plain formulas).")
    print_header("batch", "width", "precision", "ReLU, ms", *PLAIN)
    for (shape, width), bf16 in itertools.product(CASES, (False, True)):
        x = torch.randn(shape).to(args.device, memory_format=torch.channels_last)
        vgg = functools.partial(MODELS.build, {"name": "vgg", "width": width}, shape[1:], 10)
        models = {"relu": vgg()}
        for name in PLAIN:
            models[name] = actune.adapt(vgg(), x[:1].cpu(), name)
            models[name, "plain"] = with_plain(vgg(), name, "all", x[:1].cpu())
        times = interleaved({key: step(model, x, bf16) for key, model in models.items()}, seconds=9)
        cells = (f"{times[name] / times['relu']:.2f} ({times[name, 'plain'] / times['relu']:.1f})" for name in PLAIN)
        print_row("x".join(map(str, shape)), width, "bf16" if bf16 else "fp32", f"{times['relu'] * 1e3:.1f}", *cells)


if __name__ == "__main__":
    main()
