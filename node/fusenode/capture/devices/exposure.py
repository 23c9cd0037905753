"""Sets a camera's exposure for one run. A camera keeps its controls until it is unplugged."""

import contextlib
import logging
from collections.abc import Iterator

from fusenode.capture.devices import videodev
from fusenode.capture.devices.videodev import CID_EXPOSURE_ABSOLUTE, CID_EXPOSURE_AUTO

log = logging.getLogger(__name__)

_UNITS_PER_MS = 10  # of CID_EXPOSURE_ABSOLUTE


@contextlib.contextmanager
def exposure(descriptor: int, exposure_ms: float | None) -> Iterator[float | None]:
    """Fixes the exposure time, or with None makes it automatic, and restores it afterwards.

    It gives the fixed time that was granted, or None if there is none.
    """
    with contextlib.ExitStack() as restoring:

        def change(control: int, value: int) -> None:
            if (before := _value(descriptor, control)) not in (None, value):
                videodev.S_CTRL(descriptor, id=control, value=value)
                restoring.callback(_restore, descriptor, control, before)

        granted_ms = None
        with contextlib.suppress(OSError):  # The camera lacks the control, or refuses the value.
            if exposure_ms is None:
                # A run that was killed, or another program, may have left the exposure fixed.
                default = videodev.QUERYCTRL(descriptor, id=CID_EXPOSURE_AUTO).default_value
                if _value(descriptor, CID_EXPOSURE_AUTO) == videodev.EXPOSURE_MANUAL != default:
                    change(CID_EXPOSURE_AUTO, default)
                    log.info("the exposure was fixed, and is now automatic; exposure_ms fixes it")
            else:
                limits = videodev.QUERYCTRL(descriptor, id=CID_EXPOSURE_ABSOLUTE)
                units = min(max(round(exposure_ms * _UNITS_PER_MS), limits.minimum), limits.maximum)
                change(CID_EXPOSURE_AUTO, videodev.EXPOSURE_MANUAL)
                change(CID_EXPOSURE_ABSOLUTE, units)
                granted = videodev.G_CTRL(descriptor, id=CID_EXPOSURE_ABSOLUTE).value
                granted_ms = granted / _UNITS_PER_MS
        yield granted_ms


def _value(descriptor: int, control: int) -> int | None:
    try:
        return int(videodev.G_CTRL(descriptor, id=control).value)
    except OSError:
        return None


def _restore(descriptor: int, control: int, value: int | None) -> None:
    with contextlib.suppress(OSError):  # The camera may have been unplugged.
        videodev.S_CTRL(descriptor, id=control, value=value)
