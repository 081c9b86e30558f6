"""Numbers that scripts/fit_tables.py has fitted."""

import functools
import json
from importlib.resources import files

import torch

_FITTED = json.loads(files("actune.formulas").joinpath("tables.json").read_bytes())


class Polynomials:
    """Polynomials in a fractional order. `rows[n]` are their nth derivatives, lowest power first, down to zero."""

    def __init__(self, fitted: list[list[float]]) -> None:
        self.rows = [fitted]
        for _ in fitted[0]:
            self.rows.append([[*[power * c for power, c in enumerate(row)][1:], 0.0] for row in self.rows[-1]])
        with torch.inference_mode(False):
            self.tensor = torch.tensor(self.rows, dtype=torch.float64, device="cpu")
        self.copies: dict[torch.device, torch.Tensor] = {}


TABLES = {name: Polynomials(rows) for name, rows in _FITTED["fractional"].items()}
RATIONAL_STARTS: dict[str, list[float]] = _FITTED["rational"]


@functools.cache
def keep_on(device: torch.device) -> None:
    """A copy from the host at each call would stall a GPU, and cannot be part of a CUDA graph."""
    with torch.inference_mode(False):
        for table in TABLES.values():
            table.copies[device] = table.tensor.to(device)
