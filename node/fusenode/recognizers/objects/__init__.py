"""The object recogniser's worker, data, evaluation and commands."""
