"""Converts high-dynamic-range video, as phones record it, to ordinary 8-bit pictures.

The two transfer curves are those of ITU-R BT.2100. Light is measured relative to the reference
white of ITU-R BT.2408, which is 203 cd/m². Highlights are compressed smoothly, and are not clipped.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

_PQ, _HLG = TRANSFERS = 16, 18  # their numbers in ITU-T H.273, and in FFmpeg
_WHITE_CD_M2 = 203
_HLG_PEAK_CD_M2, _HLG_SYSTEM_GAMMA = 1000, 1.2
_DISPLAY_GAMMA = 2.4  # ITU-R BT.1886
_KNEE = 0.75  # Light up to this share of white is unchanged.
_STEPS_TO_WHITE = 16_384  # Light is held in 16 bits, so it reaches four times white.
_BT2020_TO_BT709_BGR = np.array(
    [[1.1187, -0.1006, -0.0182], [-0.0083, 1.1329, -0.1246], [-0.0728, -0.5876, 1.6605]]
)


def tone_map(bgr16: NDArray[Any], transfer: int) -> NDArray[np.uint8]:
    """Converts 16-bit BGR, with BT.2020's primaries and one of `TRANSFERS`, to 8-bit BGR."""
    import cv2  # It is slow to load, and most videos never need it.

    light = cv2.transform(_light_of_signal(transfer).take(bgr16), _BT2020_TO_BT709_BGR)
    return _grey_of_light().take(np.asarray(light, np.uint16))


@cache
def _light_of_signal(transfer: int) -> NDArray[np.uint16]:
    signal = np.linspace(0, 1, 1 << 16)
    if transfer == _PQ:
        root = signal ** (1 / 78.84375)
        ratio = np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)
        cd_m2 = 10_000 * ratio ** (1 / 0.1593017578125)
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, bright)
        # BT.2100 applies this gamma to the luminance. For each channel, it fits in the table.
        cd_m2 = _HLG_PEAK_CD_M2 * scene**_HLG_SYSTEM_GAMMA
    steps = np.minimum(cd_m2 / _WHITE_CD_M2 * _STEPS_TO_WHITE, 0xFFFF)
    return np.asarray(steps.round(), np.uint16)


@cache
def _grey_of_light() -> NDArray[np.uint8]:
    light = np.arange(1 << 16) / _STEPS_TO_WHITE
    excess = np.maximum(light - _KNEE, 0)
    shown = np.minimum(light, _KNEE) + excess / (1 + excess / (1 - _KNEE))
    return np.asarray((255 * shown ** (1 / _DISPLAY_GAMMA)).round(), np.uint8)
