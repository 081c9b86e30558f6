"""The web page, and the same page as a self-contained report."""
