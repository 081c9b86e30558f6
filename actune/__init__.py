"""Adaptive activation functions, tools to put them in any model, and a client for the service."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from actune.adaptation.survey import sites
    from actune.adaptation.swap import adapt
    from actune.client import Client
    from actune.comparison.call import compare
    from actune.comparison.companion import shutdown
    from actune.saved import load

__all__ = ["Client", "adapt", "compare", "load", "shutdown", "sites"]

# Lazy, so that talking to a server does not import torch.
_HOMES = {
    "Client": "client",
    "adapt": "adaptation.swap",
    "compare": "comparison.call",
    "load": "saved",
    "shutdown": "comparison.companion",
    "sites": "adaptation.survey",
}
_SUBMODULES = ("functional", "kernels", "learning", "nn", "plugins")


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"actune.{_HOMES[name]}"), name)
    if name in _SUBMODULES:
        return import_module(f"actune.{name}")
    raise AttributeError(f"module 'actune' has no attribute {name!r}")
