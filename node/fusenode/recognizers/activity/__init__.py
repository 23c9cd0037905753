"""The activity recogniser's worker, data, evaluation and commands."""
