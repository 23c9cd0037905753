"""Computes lip features: the mouth's discrete cosine transform (DCT), minus its running mean.

An audio frame's context is the concatenated features of six pictures around its time.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.core.errors import InputError
from fusenode.speech.lips.face_tracking import MOUTH, FaceTracker
from fusenode.speech.lips.parameters import MOUTH_FEATURES

_DCT_ROWS, _DCT_COLUMNS = 14, 12
# offsets in time, so that the frame rate does not matter
_CONTEXT_NS = np.arange(-3, 3) * 40_000_000
_MAX_PICTURES = 8192
LOOKAHEAD_NS = int(_CONTEXT_NS[-1])
CONTEXT_SIZE = len(_CONTEXT_NS) * _DCT_ROWS * _DCT_COLUMNS
# The vertical and horizontal DCT frequency of each value in a context.
FREQUENCIES = np.tile(np.mgrid[:_DCT_ROWS, :_DCT_COLUMNS].reshape(2, -1), len(_CONTEXT_NS))


def _dct_basis(size: int, count: int) -> Floats:
    """Returns tapered cosines, so that things at the edge of the crop have little effect."""
    place = (np.arange(size) + 0.5) / size
    taper = np.minimum(np.minimum(place, 1 - place) / MOUTH_FEATURES.taper_share, 1)
    return np.asarray(np.cos(np.pi * np.outer(range(count), place)) * taper / size**0.5, np.float32)


_DOWN, _ACROSS = _dct_basis(MOUTH.height, _DCT_ROWS), _dct_basis(MOUTH.width, _DCT_COLUMNS).T


class Mouth(NamedTuple):
    stamp_ns: int
    dct: Floats | None  # minus its running mean; None if the mouth is not visible


class MouthReader:
    """Computes the features for one stream of pictures. `face` is `LipModel.face`."""

    def __init__(self, face: Floats | None) -> None:
        self._face = face
        self._start()

    def _start(self) -> None:
        self._tracker = FaceTracker(self._face)
        self._latest_ns: int | None = None
        self._mean = np.zeros(_DCT_ROWS * _DCT_COLUMNS, np.float32)
        self._mean_ns: int | None = None

    def read(self, picture: Pixels, stamp_ns: int) -> Mouth | None:
        """Returns the picture's features, or None if it follows the last one too soon."""
        shape = np.shape(picture)
        shaped = len(shape) > 1 and 0 not in shape and shape[2:] in ((), (3,), (4,))
        if not shaped or getattr(picture, "dtype", None) != np.uint8:
            raise InputError(f"a picture of shape {shape} is not uint8 grey or BGR; convert it")
        if (
            self._latest_ns is not None
            and stamp_ns < self._latest_ns - MOUTH_FEATURES.mean_memory_ns
        ):
            self._start()  # the camera's stamps began again
        if self._latest_ns is not None and stamp_ns < self._latest_ns + MOUTH_FEATURES.min_step_ns:
            return None
        self._latest_ns = stamp_ns
        crop = self._tracker.mouth(picture, stamp_ns)
        return Mouth(stamp_ns, None if crop is None else self._centred_dct(crop, stamp_ns))

    def _centred_dct(self, crop: Floats, stamp_ns: int) -> Floats | None:
        dct: Floats = (_DOWN @ crop @ _ACROSS).ravel()
        elapsed_ns = (
            MOUTH_FEATURES.new_appearance_ns if self._mean_ns is None else stamp_ns - self._mean_ns
        )
        if (
            elapsed_ns < MOUTH_FEATURES.new_appearance_ns
            and np.linalg.norm(dct - self._mean) > MOUTH_FEATURES.covered_distance
        ):
            return None
        self._mean += min(elapsed_ns / MOUTH_FEATURES.mean_memory_ns, 1) * (dct - self._mean)
        self._mean_ns = stamp_ns
        return dct - self._mean


class MouthHistory:
    """Keeps the mouth's features until the sound of the same time arrives."""

    def __init__(self) -> None:
        self.latest_ns: int | None = None  # of any picture, with a face or without
        self._stamps_ns: list[int] = []
        self._rows: list[Floats] = []

    def add(self, mouth: Mouth) -> None:
        if self.latest_ns is not None and mouth.stamp_ns < self.latest_ns:
            self._stamps_ns, self._rows = [], []
        self.latest_ns = mouth.stamp_ns
        if mouth.dct is not None:
            self._stamps_ns.append(mouth.stamp_ns)
            self._rows.append(mouth.dct)
            del self._stamps_ns[:-_MAX_PICTURES], self._rows[:-_MAX_PICTURES]

    def contexts(self, times_ns: Ints) -> tuple[Floats, np.ndarray]:
        """Returns the context for each time, and whether a mouth was visible near that time.

        Times must not decrease between calls, because older pictures are discarded.
        """
        stale = bisect_left(
            self._stamps_ns, times_ns[0] + _CONTEXT_NS[0] - MOUTH_FEATURES.max_offset_ns
        )
        del self._stamps_ns[:stale], self._rows[:stale]
        if not (
            count := bisect_left(
                self._stamps_ns, times_ns[-1] + LOOKAHEAD_NS + MOUTH_FEATURES.max_offset_ns
            )
        ):
            unseen = np.zeros(len(times_ns), bool)
            return np.zeros((len(times_ns), CONTEXT_SIZE), np.float32), unseen
        stamps_ns = np.array(self._stamps_ns[:count])
        midpoints_ns = stamps_ns[:-1] + np.diff(stamps_ns) // 2
        nearest = midpoints_ns.searchsorted(times_ns[:, None] + _CONTEXT_NS)
        seen = (
            np.abs(stamps_ns[midpoints_ns.searchsorted(times_ns)] - times_ns)
            <= MOUTH_FEATURES.max_offset_ns
        )
        return np.array(self._rows[:count])[nearest].reshape(len(times_ns), -1), seen
