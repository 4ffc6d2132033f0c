"""The settings, and the processes that make up a server."""
