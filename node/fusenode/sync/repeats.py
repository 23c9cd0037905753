"""Tells when a sensor keeps sending, but has stopped sensing.

The verdict goes into the message's header, as `fault`, so it is recorded with the message. It is
"frozen", "blank" or "silent"; or None, for a repeat that has been judged to be harmless.
"""

import logging
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusewire.messages import Audio, Image, Message
from fusewire.tally import Tally

log = logging.getLogger(__name__)

FAULT = "fault"
FAULT_AFTER_NS = 3_500_000_000  # a thermal core's shutter correction takes up to 3 s
_MIN_REPEATS = 3  # a Lepton sends each picture three times, which is two repeats
_ROWS = 48
_MARGIN = 10  # this part of the height, at the top and bottom, may hold telemetry or a clock
_NOISE_SAMPLES = 512
_NOISE_SHARE = 0.25  # of pixels that turn back; white noise gives up to 2/3, and motion few
_NOISE_LEVELS = {1: 24, 2: 400, 4: np.inf}  # the largest step that is noise, by bytes a sample
_NOISY_CHANGES, _RECENT_CHANGES = 8, 16
_SYMPTOMS = {
    "frozen": "repeats one picture; check the camera, or switch it off and on",
    "blank": "shows one flat colour; check that the camera is not covered or dazzled",
    "silent": "is digital silence; check that the microphone is not muted",
}


class RepeatWatch:
    """Follows one topic of pictures or sound, by its messages' content and stamps alone.

    A real sensor has noise, so it never repeats itself exactly. But compression may remove the
    noise of a still scene. If the pictures may be `noiseless`, a repeat is a fault only where
    they were noisy until it began. A file, which is not live, has no faults.
    """

    def __init__(self, *, noiseless: bool, is_live: bool = True, quiet: bool = False) -> None:
        self.fault: str | None = None
        self.repeated_ns = 0  # for how long the content has been the same
        self._is_live = is_live
        self._noise = _Noise() if noiseless else None
        self._content: bytes | None = None
        self._since_ns = self._repeats = 0
        self._quiet = quiet  # faults are found, but not logged
        self._faults, self._is_logged = Tally(), False

    def update(self, message: Image | Audio) -> str | None:
        """The fault, if there is one now."""
        sample = _sample_of(message)
        content = None if sample is None else sample.tobytes()
        if sample is None or content != self._content:
            self._content, self._since_ns, self._repeats = content, message.stamp_ns, 0
            if self._noise and sample is not None and isinstance(message, Image):
                self._noise.add(sample)
            fault = None
        else:
            self._repeats += 1
            fault = (self.fault or self._judge(message, sample)) if self._is_live else None
        self.repeated_ns = message.stamp_ns - self._since_ns
        if fault != self.fault:
            self._log(message.topic, fault)
        self.fault = fault
        return fault

    def reset(self) -> None:
        """Forgets the current run of repeats."""
        self.fault = self._content = None

    def _judge(self, message: Message, sample: NDArray[Any]) -> str | None:
        if message.stamp_ns - self._since_ns < FAULT_AFTER_NS or self._repeats < _MIN_REPEATS:
            return None
        if isinstance(message, Audio):
            return "silent"
        if self._noise and not self._noise.is_present:
            return None
        return "blank" if (sample == sample[0, 0]).all() else "frozen"

    def _log(self, topic: str, fault: str | None) -> None:
        if fault:
            self._is_logged = self._faults.is_news() and not self._quiet
            if self._is_logged:
                log.warning("%s is %s: it %s", topic, fault, _SYMPTOMS[fault])
        elif self._is_logged:
            log.info("%s is no longer %s", topic, self.fault)


def _sample_of(message: Image | Audio) -> NDArray[Any] | None:
    """Some rows of a picture, or the constant value of a block of sound, if it has one."""
    data = message.data
    if isinstance(message, Audio):
        return data[0] if (data == data[0]).all() else None
    margin = len(data) // _MARGIN
    return data[margin : len(data) - margin : max(len(data) // _ROWS, 1)]


class _Noise:
    """Noise takes a pixel a little way up and straight down again, all over the picture."""

    def __init__(self) -> None:
        self._values = self._steps = np.empty(0, np.float32)
        self._was_noisy: deque[bool] = deque(maxlen=_RECENT_CHANGES)

    @property
    def is_present(self) -> bool:
        return sum(self._was_noisy) >= _NOISY_CHANGES

    def add(self, rows: NDArray[Any]) -> None:
        spaced = rows[:, :: max(rows.size // _NOISE_SAMPLES, 1)]
        values = np.nan_to_num(spaced.astype(np.float32), posinf=0, neginf=0).ravel()
        steps = values - self._values if values.shape == self._values.shape else values * 0
        if steps.shape == self._steps.shape:
            is_small = np.abs(steps) <= _NOISE_LEVELS[rows.itemsize]
            turned = np.count_nonzero(is_small & (np.sign(steps) * self._steps < 0))
            self._was_noisy.append(bool(turned > _NOISE_SHARE * len(steps)))
        self._values, self._steps = values, steps
