"""How long work, such as training, says how far it has come."""

from collections.abc import Callable
from typing import TypeAlias

Progress: TypeAlias = Callable[[str, int, int], object]  # a stage, the steps done, and their total


def no_progress(_stage: str, _done: int, _total: int) -> None:
    """The `Progress` that tells nobody."""
