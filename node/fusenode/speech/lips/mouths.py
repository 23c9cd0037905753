"""From pictures to lip features: a DCT of the mouth, less its running mean, by audio frame."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.core.errors import InputError
from fusenode.speech.lips.face import MOUTH, FaceTracker

_DCT_ROWS, _DCT_COLUMNS = 14, 12
_CONTEXT_NS = np.arange(-3, 3) * 40_000_000  # in time, so that any frame rate gives the same span
_MEAN_NS = 1e9  # the running mean's memory
_COVERED = 14.0  # a DCT's distance from the mean: up to 11 for one speaker, over 18 for a hand
_NEW_LOOK_NS = 2e9  # a change that lasts this long is taken for another light or another face
_NEAR_NS = 70_000_000  # a picture further from an audio frame says nothing about it
_MIN_STEP_NS = 24_000_000  # a camera of 50 or 60 Hz has every other picture left out
_MAX_PICTURES = 8192
LOOKAHEAD_NS = int(_CONTEXT_NS[-1])
CONTEXT_SIZE = len(_CONTEXT_NS) * _DCT_ROWS * _DCT_COLUMNS
# By value of a context: its half cycles down and across the mouth.
FREQUENCIES = np.tile(np.mgrid[:_DCT_ROWS, :_DCT_COLUMNS].reshape(2, -1), len(_CONTEXT_NS))


def _dct_basis(size: int, count: int) -> Floats:
    """Tapered, so that what drifts in at the edge of the cut counts for little."""
    place = (np.arange(size) + 0.5) / size
    taper = np.minimum(np.minimum(place, 1 - place) / 0.12, 1)
    return np.asarray(np.cos(np.pi * np.outer(range(count), place)) * taper / size**0.5, np.float32)


_DOWN, _ACROSS = _dct_basis(MOUTH.height, _DCT_ROWS), _dct_basis(MOUTH.width, _DCT_COLUMNS).T


class Mouth(NamedTuple):
    stamp_ns: int
    dct: Floats | None  # less its running mean; None if there is no face, or the mouth is covered


class MouthReader:
    """For one stream of pictures. `face` is `LipModel.face`."""

    def __init__(self, face: Floats | None) -> None:
        self._face = face
        self._start()

    def _start(self) -> None:
        self._tracker = FaceTracker(self._face)
        self._latest_ns: int | None = None
        self._mean = np.zeros(_DCT_ROWS * _DCT_COLUMNS, np.float32)
        self._mean_ns: int | None = None

    def read(self, picture: Pixels, stamp_ns: int) -> Mouth | None:
        """None for a picture that follows the last one too closely to add anything."""
        shape = np.shape(picture)
        shaped = len(shape) > 1 and 0 not in shape and shape[2:] in ((), (3,), (4,))
        if not shaped or getattr(picture, "dtype", None) != np.uint8:
            raise InputError(f"a picture of shape {shape} is not uint8 grey or BGR; convert it")
        if self._latest_ns is not None and stamp_ns < self._latest_ns - _MEAN_NS:
            self._start()  # the camera's stamps began again
        if self._latest_ns is not None and stamp_ns < self._latest_ns + _MIN_STEP_NS:
            return None
        self._latest_ns = stamp_ns
        cut = self._tracker.mouth(picture, stamp_ns)
        return Mouth(stamp_ns, None if cut is None else self._centred_dct(cut, stamp_ns))

    def _centred_dct(self, cut: Floats, stamp_ns: int) -> Floats | None:
        dct: Floats = (_DOWN @ cut @ _ACROSS).ravel()
        elapsed_ns = _NEW_LOOK_NS if self._mean_ns is None else stamp_ns - self._mean_ns
        if elapsed_ns < _NEW_LOOK_NS and np.linalg.norm(dct - self._mean) > _COVERED:
            return None
        self._mean += min(elapsed_ns / _MEAN_NS, 1) * (dct - self._mean)
        self._mean_ns = stamp_ns
        return dct - self._mean


class MouthHistory:
    """Holds mouths until the sound of the same time has come."""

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
        """For each time, the nearest pictures round it end to end, and whether one was near.

        Times must not go back: what lies before them is forgotten.
        """
        stale = bisect_left(self._stamps_ns, times_ns[0] + _CONTEXT_NS[0] - _NEAR_NS)
        del self._stamps_ns[:stale], self._rows[:stale]
        if not (count := bisect_left(self._stamps_ns, times_ns[-1] + LOOKAHEAD_NS + _NEAR_NS)):
            unseen = np.zeros(len(times_ns), bool)
            return np.zeros((len(times_ns), CONTEXT_SIZE), np.float32), unseen
        stamps_ns = np.array(self._stamps_ns[:count])
        midpoints_ns = stamps_ns[:-1] + np.diff(stamps_ns) // 2
        nearest = midpoints_ns.searchsorted(times_ns[:, None] + _CONTEXT_NS)
        seen = np.abs(stamps_ns[midpoints_ns.searchsorted(times_ns)] - times_ns) <= _NEAR_NS
        return np.array(self._rows[:count])[nearest].reshape(len(times_ns), -1), seen
