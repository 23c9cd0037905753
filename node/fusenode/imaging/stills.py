"""Reading and writing one image file."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.core.files import replacing
from fusewire.coded_pictures import check_header, decode_picture
from fusewire.limits import OverLimit

_JUDGED_ROWS = 32
_MIN_JUDGED_WIDTH = 16
_MIN_SWAPPED_STEP = 128  # Half a count of noise, moved to the high byte.


def read_image(path: Path) -> NDArray[Any]:
    """Reads an image at its full bit depth, and applies its EXIF orientation."""
    pixels = None
    try:
        # The first look maps the file, so that a huge one is refused without being read.
        if path.stat().st_size and check_header(np.memmap(path, mode="r")):
            coded = np.fromfile(path, np.uint8)
            pixels = decode_picture(coded, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except OverLimit as error:
        raise InputError(f"{path}: {error}") from None
    if pixels is None:
        raise InputError(f"{path} is damaged or not an image; replace or remove it")
    return pixels


def roughness(counts: NDArray[np.uint16]) -> float:
    """Returns the mean step between neighbours, which is far larger in the wrong byte order."""
    rows = counts[:: len(counts) // _JUDGED_ROWS + 1].astype(np.int32)
    return float(np.abs(np.diff(rows)).sum() / rows.size)


def has_swapped_bytes(counts: NDArray[np.uint16]) -> bool:
    """Returns whether `counts` look like noise, but are a picture once their bytes are swapped.

    Most FLIR cameras write the PNG inside their JPEG that way, and extractors save it unchanged.
    """
    if counts.shape[1] < _MIN_JUDGED_WIDTH or (step := roughness(counts)) < _MIN_SWAPPED_STEP:
        return False
    is_padded = np.isin(counts & 0xFF, (0, 0xFF)).all()  # 8-bit values in the high byte
    return not is_padded and 4 * roughness(counts.byteswap()) < step


def write_image(path: Path, pixels: NDArray[Any]) -> None:
    """Writes an image atomically, in the format that the file's suffix names."""
    try:
        is_coded, data = cv2.imencode(path.suffix, pixels)
    except cv2.error:
        is_coded = False
    if not is_coded:
        raise InputError(f"{path} names no format for this picture; end it in .png or .jpg")
    try:
        with replacing(path) as partial:
            partial.write_bytes(data.tobytes())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; choose another place") from None
