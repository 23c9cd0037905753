"""The length of a block of sound, and the choice of its channels."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

from fusenode.core.errors import InputError

BLOCK_S = 0.02


def check_channels(channels: Sequence[int], available: int, name: str) -> None:
    """Raises InputError if `name`, which has `available` channels, lacks one of `channels`."""
    if max(channels) >= available:
        raise InputError(f"{name} has no channel {max(channels)}; choose from 0 to {available - 1}")


def pick_channels(samples: NDArray[Any], channels: Sequence[int] | None, name: str) -> NDArray[Any]:
    """Returns a copy of those columns of (samples, channels), or `samples` itself for None."""
    if channels is None:
        return samples
    check_channels(channels, samples.shape[1], name)
    return samples[:, list(channels)]
