"""Activations as expressions, from which their derivatives and their kernels are derived."""
