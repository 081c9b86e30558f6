"""Conclusions from trials, as pure functions."""
