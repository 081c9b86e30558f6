"""Forward plus backward of each adaptive activation against its alternatives.

python benchmarks/activations.py [--threads N] [--device cuda] [--no-compile]

A convolution runs between any two calls, untimed, so that the caches are as they would be in a network.
"""

import argparse

import torch
from plain_formulas import PLAIN
from timing import interleaved, machine, print_header, print_row
from torch import nn
from torch_activation.adaptive import abu, faaf

from actune import kernels
from actune import nn as ours

# torch-activation's orders start at 0.5, and at 0 it takes a shortcut; all three start alike.
FAMILIES = {
    "fractional_relu": (ours.FractionalReLU, faaf.FracReLU, {"order": 0.5}),
    "fractional_softplus": (ours.FractionalSoftplus, faaf.FracSoftplus, {"order": 0.5}),
    "fractional_tanh": (ours.FractionalTanh, faaf.FracTanh, {"order": 0.5}),
    "gated": (ours.Gated, lambda: abu.ABU([nn.Sigmoid(), nn.Tanh(), nn.ReLU()]), {}),
}
LARGE = [(128, 16, 28, 28), (64, 96, 7, 7), (100, 80, 7, 7), (32, 200, 14, 14), (300, 1000), (512, 4096)]
SMALL = [(8, 10), (64, 128), (16, 24, 8, 8)]


def inputs(shapes, device):
    for shape in shapes:
        x = torch.randn(shape, device=device)
        yield "x".join(map(str, shape)), x
        if len(shape) == 4:
            yield "the same, channels last", x.contiguous(memory_format=torch.channels_last)


def step(module, x):
    x, grad = x.detach().requires_grad_(), torch.randn_like(x)
    wanted = [x, *module.parameters()]
    return lambda: torch.autograd.grad(module(x), wanted, grad)


def saved_share(module, x):
    """Bytes kept for the backward pass, over the bytes of the input."""
    kept = {}

    def keep(tensor):
        kept[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(keep, lambda tensor: tensor):
        module(x.detach().requires_grad_())
    return sum(kept.values()) / x.nbytes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--no-compile", action="store_true", help="leave out the torch.compile column")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)
    kernels.use("fused")
    print(machine())
    other = step(nn.Conv2d(32, 32, 3, padding=1).to(args.device), torch.randn(32, 32, 16, 16, device=args.device))
    for name, (make, make_package, options) in FAMILIES.items():
        print_header(name, "ms", "x ReLU's time", "package over ours", "compiled over ours", "saved")
        for label, x in inputs(LARGE + SMALL, args.device):
            modules = {"ours": make(x.shape[1], **options), "package": make_package(), "relu": nn.ReLU()}
            if x.numel() >= 300_000 and not args.no_compile:
                torch.compiler.reset()
                modules["compiled"] = torch.compile(PLAIN[name](x.shape[1], **options), dynamic=False)
            times = interleaved(
                {key: step(module.to(args.device), x) for key, module in modules.items()}, between=other
            )
            own = times["ours"]
            ratios = [f"{times[key] / own:.1f}" if key in times else "" for key in ("package", "compiled")]
            saved = saved_share(modules["ours"], x)
            print_row(label, f"{own * 1e3:.3f}", f"{own / times['relu']:.1f}", *ratios, f"{saved:.2f}")


if __name__ == "__main__":
    main()
