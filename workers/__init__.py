"""One trial: its data and its training loop."""
