"""The trainer process: what it does next, and how it publishes."""
