"""Audio frames: the steps of 10 ms in which all speech is analysed and decoded."""

from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints

FRAME_RATE_HZ = 100
FRAME_NS = 10**9 // FRAME_RATE_HZ


class Frames(NamedTuple):
    """A block of consecutive frames from a front end."""

    features: Floats  # (frames, 39)
    level_db: Floats
    floor_db: Floats  # the level of the background
    cepstra: Floats | None = None  # before noise compensation; only phone models provide them


def frame_times_ns(first: int, count: int) -> Ints:
    """Returns the time of the middle of each frame, counted from the start of the stream."""
    return np.arange(first, first + count) * FRAME_NS + FRAME_NS // 2
