"""Domain types and the published model in NumPy. Nothing here does I/O."""
