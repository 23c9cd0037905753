"""The one exception that users are meant to read, and help with its wording."""

import difflib
from collections.abc import Collection


class InputError(ValueError):
    """Something that the user gave cannot be used.

    The message is one line: the cause, then the remedy. Commands print it without a traceback.
    """


def suggestion(word: str, choices: Collection[str]) -> str:
    """Returns the remedy for an unknown word: the choice that was probably meant, or all."""
    same_initial = [choice for choice in choices if choice[:1] == word[:1]]
    close = (
        difflib.get_close_matches(word, choices, n=1, cutoff=0.8)
        or difflib.get_close_matches(word, same_initial, n=1, cutoff=0.6)
        or [choice for choice in choices if word.startswith(choice)]
    )
    return f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(choices)}"
