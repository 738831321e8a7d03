"""Pure fitting and prediction, and the fast ways to fit a whole block."""
