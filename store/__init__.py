"""Redis keys and scripts, and the model files. Only this package imports redis."""
