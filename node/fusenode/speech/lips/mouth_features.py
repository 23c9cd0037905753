"""Computes lip features: the mouth's discrete cosine transform (DCT), minus its running mean.

An audio frame's context is the concatenated features of six pictures around its time.
"""

from bisect import bisect_left
from collections import deque
from typing import NamedTuple

import numpy as np

from fusenode.core.arrays import Floats, Ints, Pixels
from fusenode.core.errors import InputError
from fusenode.speech.frames import FRAME_NS
from fusenode.speech.lips.face_tracking import MOUTH, FaceTracker
from fusenode.speech.lips.parameters import MOUTH_FEATURES, OFFSET

_DCT_ROWS, _DCT_COLUMNS = 14, 12
# offsets in time, so that the frame rate does not matter
_CONTEXT_NS = np.arange(-3, 3) * 40_000_000
_MAX_PICTURES = 8192
_COMPARED_ROWS = 90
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


def movement(contexts: Floats) -> Floats:
    """Returns how the coarse, symmetric part of the DCT changes over 80 ms."""
    dcts = contexts.reshape(len(contexts), len(_CONTEXT_NS), _DCT_ROWS, _DCT_COLUMNS)
    return (dcts[:, 4, :6, :5:2] - dcts[:, 2, :6, :5:2]).reshape(len(contexts), -1)


class Mouth(NamedTuple):
    stamp_ns: int
    dct: Floats | None  # minus its running mean; None if the mouth is hidden or frozen
    is_blocked: bool = False  # it is certainly hidden, so the pictures around it are doubtful too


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
        self._recent_means: deque[tuple[int, Floats]] = deque()  # each with its time
        self._freezes = _FreezeDetector()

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
        if crop is None:
            return Mouth(stamp_ns, None, is_blocked=True)
        dct: Floats = (_DOWN @ crop @ _ACROSS).ravel()
        if self._freezes.is_frozen(picture, dct, stamp_ns):
            return Mouth(stamp_ns, None, is_blocked=True)
        return self._centred(dct, stamp_ns)

    def _centred(self, dct: Floats, stamp_ns: int) -> Mouth:
        limits = MOUTH_FEATURES
        elapsed_ns = limits.new_appearance_ns if self._mean_ns is None else stamp_ns - self._mean_ns
        distance = float(np.linalg.norm(dct - self._mean))
        if elapsed_ns < limits.new_appearance_ns and distance > limits.covered_distance:
            asymmetry = float(np.linalg.norm((dct - self._mean)[1::2]))
            if is_blocked := asymmetry > limits.blocked_asymmetry:
                self._mean = self._recent_means[0][1]  # from before the hand began to enter
            return Mouth(stamp_ns, None, is_blocked)
        step = min(elapsed_ns / limits.mean_memory_ns, 1)
        self._mean, self._mean_ns = self._mean + step * (dct - self._mean), stamp_ns
        self._recent_means.append((stamp_ns, self._mean))
        while stamp_ns - self._recent_means[0][0] > limits.doubtful_ns:
            self._recent_means.popleft()
        return Mouth(stamp_ns, dct - self._mean)


class _FreezeDetector:
    """Notices when a live picture stops changing, while frames still arrive.

    Drawn or heavily compressed video stands still whenever the mouth does, so it is not suspected.
    """

    def __init__(self) -> None:
        self._dct: Floats | None = None
        self._pixels = b""
        self._changed_ns = self._live_since_ns = 0
        self._was_repeated = True

    def is_frozen(self, picture: Pixels, dct: Floats, stamp_ns: int) -> bool:
        distance = np.inf if self._dct is None else np.linalg.norm(dct - self._dct)
        # The tracker can oscillate on a still picture, so the pixels are compared too.
        step = max(len(picture) // _COMPARED_ROWS, 1)
        before, self._pixels = self._pixels, picture[::step, ::step].tobytes()
        if distance < MOUTH_FEATURES.repeat_distance or before == self._pixels:
            self._was_repeated = True
            was_live = self._changed_ns - self._live_since_ns >= MOUTH_FEATURES.live_ns
            return was_live and stamp_ns - self._changed_ns > MOUTH_FEATURES.frozen_ns
        if self._was_repeated:
            self._live_since_ns = stamp_ns
        self._dct, self._changed_ns, self._was_repeated = dct, stamp_ns, False
        return False


class MouthHistory:
    """Keeps the mouth's features until the sound of the same time arrives."""

    def __init__(self) -> None:
        self.latest_ns: int | None = None  # of any picture, with a face or without
        self._stamps_ns: list[int] = []
        self._rows: list[Floats] = []
        self._blocked_ns: list[int] = []

    def add(self, mouth: Mouth) -> None:
        if self.latest_ns is not None and mouth.stamp_ns < self.latest_ns:
            self._stamps_ns, self._rows, self._blocked_ns = [], [], []
        self.latest_ns = mouth.stamp_ns
        if mouth.dct is not None:
            self._stamps_ns.append(mouth.stamp_ns)
            self._rows.append(mouth.dct)
            del self._stamps_ns[:-_MAX_PICTURES], self._rows[:-_MAX_PICTURES]
        elif mouth.is_blocked:
            self._blocked_ns.append(mouth.stamp_ns)
            del self._blocked_ns[:-_MAX_PICTURES]

    def contexts(self, times_ns: Ints) -> tuple[Floats, np.ndarray]:
        """Returns the context for each time, and whether a mouth was visible near that time.

        Old pictures are discarded, so times may go back only as far as the offset can change.
        """
        earliest_ns = times_ns[0] + _CONTEXT_NS[0] - MOUTH_FEATURES.max_offset_ns
        stale_ns = earliest_ns - 2 * OFFSET.max_frames * FRAME_NS
        del self._blocked_ns[: bisect_left(self._blocked_ns, stale_ns)]
        stale = bisect_left(self._stamps_ns, stale_ns)
        del self._stamps_ns[:stale], self._rows[:stale]
        latest_ns = times_ns[-1] + LOOKAHEAD_NS + MOUTH_FEATURES.max_offset_ns
        near = slice(*(bisect_left(self._stamps_ns, ns) for ns in (earliest_ns, latest_ns)))
        if not len(stamps_ns := np.array(self._stamps_ns[near])):
            unseen = np.zeros(len(times_ns), bool)
            return np.zeros((len(times_ns), CONTEXT_SIZE), np.float32), unseen
        midpoints_ns = stamps_ns[:-1] + np.diff(stamps_ns) // 2
        nearest = midpoints_ns.searchsorted(times_ns[:, None] + _CONTEXT_NS)
        distances_ns = np.abs(stamps_ns[midpoints_ns.searchsorted(times_ns)] - times_ns)
        bounds_ns = times_ns + _CONTEXT_NS[0] - MOUTH_FEATURES.doubtful_ns, times_ns + LOOKAHEAD_NS
        blocked_before, blocked_after = np.searchsorted(self._blocked_ns, bounds_ns)
        seen = (distances_ns <= MOUTH_FEATURES.max_offset_ns) & (blocked_before == blocked_after)
        return np.array(self._rows[near])[nearest].reshape(len(times_ns), -1), seen
