"""Applies a formula to a tensor by the fastest path that is right for it, saving only the inputs."""

from actune.kernels.autograd import apply
from actune.kernels.bounds import Bounds, bounded, clamped, not_outward
from actune.kernels.paths import PATHS, Path, use
from actune.kernels.safety import traced

__all__ = ["PATHS", "Bounds", "Path", "apply", "bounded", "clamped", "not_outward", "traced", "use"]
