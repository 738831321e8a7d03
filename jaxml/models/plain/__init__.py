"""One linear fit on one resample: slower than the fast paths, and safe on any input."""
