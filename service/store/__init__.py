"""The SQL store: the only truth about studies."""
