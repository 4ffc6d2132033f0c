"""The pipeline that makes every list, and the published model. Nothing here does I/O."""
