"""Polynomials in the order, fitted by scripts/fit_tables.py."""

import json
from importlib.resources import files

import torch


class Polynomials:
    """Rows of coefficients, lowest power first: the fitted rows, then their derivatives."""

    def __init__(self, fitted: list[list[float]]) -> None:
        self.rows = fitted + [[*[power * c for power, c in enumerate(row)][1:], 0.0] for row in fitted]
        with torch.inference_mode(False):
            self.tensor = torch.tensor(self.rows, dtype=torch.float64, device="cpu")


TABLES = {
    name: Polynomials(rows)
    for name, rows in json.loads(files("actune.kernels").joinpath("tables.json").read_bytes()).items()
}
