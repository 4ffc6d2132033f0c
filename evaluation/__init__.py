"""Splits, baselines and reports: how well the model ranks a given log."""
