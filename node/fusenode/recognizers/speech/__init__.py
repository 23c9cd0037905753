"""The speech recogniser's worker, data, evaluation and commands."""
