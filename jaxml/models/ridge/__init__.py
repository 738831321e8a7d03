"""Least squares with an L2 penalty: the fast paths, and the algebra that they share."""
