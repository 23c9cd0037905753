"""The one exception that users are meant to read."""


class InputError(ValueError):
    """Something the user gave cannot be used. The text is one line: the cause, then the remedy."""
