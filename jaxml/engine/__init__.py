"""Fit a model on each split at each grid point, predict and score."""
