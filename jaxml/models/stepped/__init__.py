"""Models that a general solver trains step by step."""
