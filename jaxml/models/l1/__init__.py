"""L1 penalties, with exact zeros."""
