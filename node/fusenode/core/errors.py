"""The one exception that users are meant to read."""


class InputError(ValueError):
    """Something that the user gave cannot be used.

    The message is one line: the cause, then the remedy. Commands print it without a traceback.
    """
