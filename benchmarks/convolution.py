"""A 3x3 convolution's forward and backward pass by Winograd's method, against torch's.

python benchmarks/convolution.py [--threads N]
"""

import argparse
import functools

import torch
import torch.nn.functional as F
from timing import interleaved, machine, print_header, print_row

from workers.kernels import convolution
from workers.node import keep_freed_memory

SHAPES = [(128, 16, 32, 32), (128, 32, 14, 14), (128, 64, 7, 7), (32, 128, 28, 28), (64, 256, 8, 8), (128, 512, 4, 4)]


def both_passes(convolve, x, weight):
    torch.autograd.grad(convolve(x, weight), (x, weight), x)


def direct(x, weight):
    return F.conv2d(x, weight.to(x.dtype), padding=1)


def speed_up(shape, dtype):
    sizes = shape, (shape[1], shape[1], 3, 3)
    x, weight = (torch.randn(size).contiguous(memory_format=torch.channels_last) for size in sizes)
    x, weight = x.to(dtype).requires_grad_(), weight.requires_grad_()
    if not convolution.pays(x, weight):
        return "left to torch"
    ways = direct, convolution.convolved
    times = interleaved({way: functools.partial(both_passes, way, x, weight) for way in ways}, seconds=2)
    return f"{times[direct] / times[convolution.convolved]:.2f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    torch.set_num_threads(parser.parse_args().threads)
    keep_freed_memory()
    print(machine())
    print_header("times as fast as torch", "fp32", "bf16")
    for shape in SHAPES:
        print_row("x".join(map(str, shape)), *(speed_up(shape, dtype) for dtype in (torch.float32, torch.bfloat16)))


if __name__ == "__main__":
    main()
