"""`actune.compare`: a study of the caller's own model and data, in one call."""
