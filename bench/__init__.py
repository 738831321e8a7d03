"""Speed, memory and agreement beside the fastest peers. Run with ``make bench``."""
