"""The fast paths for smooth losses of eta."""
