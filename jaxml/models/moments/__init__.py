"""Each split's sums of squares and products, which most fast paths start from."""
