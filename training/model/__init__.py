"""The networks, their losses and their optimiser."""
