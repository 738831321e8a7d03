"""The questions that users ask, each a plan going into the engine and a summary coming out."""
