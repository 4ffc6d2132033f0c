"""The model, its losses and the online trainer. Only this package imports torch."""
