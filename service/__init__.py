"""The server, the queue, the analysis and the command line."""
