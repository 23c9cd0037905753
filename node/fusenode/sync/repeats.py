"""Detects a sensor that keeps sending the same content.

The result goes into the message's header, as `fault`, so it is recorded with the message. It is
"frozen", "blank" or "silent"; or None, for a repeat that has been judged to be harmless.
"""

import logging
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusewire.log_throttle import LogThrottle
from fusewire.messages import Audio, Image, Message

log = logging.getLogger(__name__)

FAULT = "fault"
_SYMPTOMS = {
    "frozen": "repeats one picture; check the camera, or switch it off and on",
    "blank": "shows one flat colour; check that the camera is not covered or dazzled",
    "silent": "is digital silence; check that the microphone is not muted",
}


@dataclass(frozen=True)
class RepeatParameters:
    """These values were chosen by reasoning about sensors, and were not fitted to data."""

    fault_after_ns: int = 3_500_000_000  # a thermal core's shutter correction takes up to 3 s
    min_repeats: int = 3  # a Lepton sends each picture three times, which is two repeats
    compared_rows: int = 48
    margin_divisor: int = 10  # the top and bottom tenths may hold telemetry or a clock
    noise_samples: int = 512
    # The share of pixels whose change reverses. White noise gives up to 2/3, and motion little.
    min_reversing_share: float = 0.25
    max_noise_step_8_bit: int = 24
    max_noise_step_16_bit: int = 400
    # A sensor is noisy if this many of its recent changes looked like noise.
    min_noisy_changes: int = 8
    recent_changes: int = 16


_PARAMETERS = RepeatParameters()


class RepeatWatch:
    """Checks one topic of pictures or sound, using only its messages' content and stamps.

    A real sensor has noise, so it never repeats itself exactly. But compression may remove the
    noise of a still scene. If the pictures may be `noiseless`, a repeat is a fault only where
    they were noisy until it began. A file, which is not live, has no faults.
    """

    def __init__(self, *, noiseless: bool, is_live: bool = True, quiet: bool = False) -> None:
        self.fault: str | None = None
        self.repeated_ns = 0  # for how long the content has been the same
        self._is_live = is_live
        self._noise = _NoiseDetector() if noiseless else None
        self._content: bytes | None = None
        self._since_ns = self._repeats = 0
        self._quiet = quiet  # faults are found, but not logged
        self._faults, self._is_logged = LogThrottle(), False

    def update(self, message: Image | Audio) -> str | None:
        """Returns the current fault, if there is one."""
        sample = _sample_of(message)
        content = None if sample is None else sample.tobytes()
        if sample is None or content != self._content:
            self._content, self._since_ns, self._repeats = content, message.stamp_ns, 0
            if self._noise and sample is not None and isinstance(message, Image):
                self._noise.add(sample)
            fault = None
        else:
            self._repeats += 1
            fault = (self.fault or self._diagnose(message, sample)) if self._is_live else None
        self.repeated_ns = message.stamp_ns - self._since_ns
        if fault != self.fault:
            self._log(message.topic, fault)
        self.fault = fault
        return fault

    def reset(self) -> None:
        """Forgets the current run of repeats."""
        self.fault = self._content = None

    def _diagnose(self, message: Message, sample: NDArray[Any]) -> str | None:
        if (
            message.stamp_ns - self._since_ns < _PARAMETERS.fault_after_ns
            or self._repeats < _PARAMETERS.min_repeats
        ):
            return None
        if isinstance(message, Audio):
            return "silent"
        if self._noise and not self._noise.is_present:
            return None
        return "blank" if (sample == sample[0, 0]).all() else "frozen"

    def _log(self, topic: str, fault: str | None) -> None:
        if fault:
            self._is_logged = self._faults.should_log() and not self._quiet
            if self._is_logged:
                log.warning("%s is %s: it %s", topic, fault, _SYMPTOMS[fault])
        elif self._is_logged:
            log.info("%s is no longer %s", topic, self.fault)


def _sample_of(message: Image | Audio) -> NDArray[Any] | None:
    """Some rows of a picture, or the constant value of a block of sound, if it has one."""
    data = message.data
    if isinstance(message, Audio):
        return data[0] if (data == data[0]).all() else None
    margin = len(data) // _PARAMETERS.margin_divisor
    return data[margin : len(data) - margin : max(len(data) // _PARAMETERS.compared_rows, 1)]


class _NoiseDetector:
    """Recognises noise by small changes that reverse in the next picture, at many pixels."""

    def __init__(self) -> None:
        self._values = self._steps = np.empty(0, np.float32)
        self._was_noisy: deque[bool] = deque(maxlen=_PARAMETERS.recent_changes)

    @property
    def is_present(self) -> bool:
        return sum(self._was_noisy) >= _PARAMETERS.min_noisy_changes

    def add(self, rows: NDArray[Any]) -> None:
        spaced = rows[:, :: max(rows.size // _PARAMETERS.noise_samples, 1)]
        values = np.nan_to_num(spaced.astype(np.float32), posinf=0, neginf=0).ravel()
        steps = values - self._values if values.shape == self._values.shape else values * 0
        if steps.shape == self._steps.shape:
            limits = {1: _PARAMETERS.max_noise_step_8_bit, 2: _PARAMETERS.max_noise_step_16_bit}
            is_small = np.abs(steps) <= limits.get(rows.itemsize, np.inf)
            reversals = np.count_nonzero(is_small & (np.sign(steps) * self._steps < 0))
            self._was_noisy.append(bool(reversals > _PARAMETERS.min_reversing_share * len(steps)))
        self._values, self._steps = values, steps
