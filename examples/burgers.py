"""A physics-informed network for Burgers' equation: a task with a loss and scores of its own.

    u_t + u u_x = (0.01 / pi) u_xx,    u(x, 0) = -sin(pi x),    u(-1, t) = u(1, t) = 0

The problem is that of Raissi, Perdikaris and Karniadakis, "Physics Informed Deep Learning" (2017).

actune run examples/burgers.yaml --plugin examples/burgers.py
"""

import numpy as np
import torch

from actune.options import Option

VISCOSITY = 0.01 / np.pi


def exact(x, t):
    """The solution by Cole and Hopf's formula: a ratio of two integrals, each by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite.hermgauss(200)
    origins = x[:, None] - np.sqrt(4 * VISCOSITY * t)[:, None] * nodes
    heat = weights * np.exp(-np.cos(np.pi * origins) / (2 * np.pi * VISCOSITY))
    return -(np.sin(np.pi * origins) * heat).sum(1) / heat.sum(1)


def points(location, count):
    """Points (x, t) at which Burgers' equation is imposed, and others with its exact solution to score by."""
    generator = np.random.default_rng(0)
    train = generator.uniform([-1, 0], [1, 1], (count, 2))
    train[::2, 0] **= 3  # the problem is symmetric, so its shock forms at x = 0: half of the points crowd there
    val = generator.uniform([-1, 0], [1, 1], (4000, 2))
    grid = np.meshgrid(np.linspace(-1, 1, 256), np.linspace(0, 0.99, 100))
    test = np.stack(grid, axis=-1).reshape(-1, 2)
    return {
        "x_train": train,
        "y_train": np.zeros(count),  # training is not told the solution
        "x_val": val,
        "y_val": exact(*val.T),
        "x_test": test,
        "y_test": exact(*test.T),
    }


def slopes(values, inputs):
    """Each value's derivatives by its own point's x and t."""
    return torch.autograd.grad(values.sum(), inputs, create_graph=True, materialize_grads=True)[0].T


def loss(model, inputs, targets):
    """Burgers' equation, with its initial and boundary conditions."""
    inputs.requires_grad_()
    u = model(inputs)[:, 0]
    u_x, u_t = slopes(u, inputs)
    u_xx, _ = slopes(u_x, inputs)
    residual = u_t + u * u_x - VISCOSITY * u_xx

    along = torch.linspace(0, 1, 100, device=inputs.device)
    x = torch.cat([2 * along - 1, -torch.ones_like(along), torch.ones_like(along)])
    t = torch.cat([torch.zeros_like(along), along, along])
    mismatch = model(torch.stack([x, t], dim=1))[:, 0] + torch.sin(torch.pi * x)  # the sine is 0 at both walls
    return residual.square().mean() + 10 * mismatch.square().mean()


def squares(model, inputs, targets):
    return (model(inputs) - targets).square(), targets.square()


def relative_l2(error, size):
    return (error / size).sqrt()


def register(registry):
    registry.dataset("burgers", points, count=Option(int, 2000, "training points", low=100, high=50_000))
    registry.task("burgers", loss, squares, metric="relative_l2", summary=relative_l2, targets="regression")
