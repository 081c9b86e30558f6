"""The ways in which a model's inputs may be scaled. Preparing data needs their names, and no torch."""

from typing import Literal

# To mean 0 and spread 1 in the training split; not at all; or as pictures from 0 to 1.
Scaling = Literal["standard", "raw", "unit"]
