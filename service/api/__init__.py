"""The REST API. Routes only translate HTTP."""
