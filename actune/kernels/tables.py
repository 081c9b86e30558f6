"""Polynomials in the order, fitted by scripts/fit_tables.py."""

import functools
import json
from importlib.resources import files

import torch


class Polynomials:
    """Rows of coefficients, lowest power first: the fitted rows, then their derivatives."""

    def __init__(self, fitted: list[list[float]]) -> None:
        self.rows = fitted + [[*[power * c for power, c in enumerate(row)][1:], 0.0] for row in fitted]
        with torch.inference_mode(False):
            self.tensor = torch.tensor(self.rows, dtype=torch.float64, device="cpu")
        self.copies: dict[torch.device, torch.Tensor] = {}


TABLES = {
    name: Polynomials(rows)
    for name, rows in json.loads(files("actune.kernels").joinpath("tables.json").read_bytes()).items()
}


@functools.cache
def keep_on(device: torch.device) -> None:
    """A copy from the host at each call would stall a GPU, and cannot be part of a CUDA graph."""
    with torch.inference_mode(False):
        for table in TABLES.values():
            table.copies[device] = table.tensor.to(device)
