"""Reads the pages of a TIFF file one at a time, so that a long stack need not fit in memory."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import tifffile
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusewire.coded_pictures import decode_picture
from fusewire.limits import OverLimit, check_picture_size

_GDAL_NODATA_TAG = 42113


def list_pages(path: Path) -> list[int]:
    """Returns where each frame's directory starts, without thumbnails, overviews and masks."""
    with _opened(path) as tiff:
        first, *others = (page.aspage() for page in tiff.pages)
        return [first.offset, *(page.offset for page in others if _is_frame(page, first))]


def _is_frame(page: tifffile.TiffPage, first: tifffile.TiffPage) -> bool:
    """A preview is not always marked as one, but it is smaller or has other pixels."""
    is_alike = (page.dtype, page.ndim) == (first.dtype, first.ndim) and page.size >= first.size
    return is_alike and not (page.is_reduced or page.is_mask)


def read_page(path: Path, offset: int) -> NDArray[Any]:
    """Reads the page at `offset` at its full depth. Floats marked as missing become NaN."""
    with _opened(path) as tiff:
        tiff.filehandle.seek(offset)
        page = tifffile.TiffPage(tiff, index=0)
        check_picture_size(page.imagewidth, page.imagelength * page.imagedepth)
        is_plain = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and page.ndim == 2
        if is_plain and page.is_final and "Orientation" not in page.tags:
            pixels = page.asarray()  # OpenCV cannot read these in files of over 2 GB.
        else:
            pixels = _decoded(path, tiff, offset)
        if pixels.dtype.kind == "f" and _GDAL_NODATA_TAG in page.tags:
            pixels[pixels == page.nodata] = np.nan
        return pixels


def _decoded(path: Path, tiff: tifffile.TiffFile, offset: int) -> NDArray[Any]:
    """OpenCV has the codecs, but decodes only a first page. A private mapping makes this one so."""
    coded = np.memmap(path, mode="c")
    struct.pack_into(tiff.tiff.offsetformat, coded.data, tiff.tiff.offsetsize, offset)
    pixels = decode_picture(coded, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    if pixels is None:
        raise ValueError("not decodable")
    return pixels


@contextmanager
def _opened(path: Path) -> Iterator[tifffile.TiffFile]:
    try:
        with tifffile.TiffFile(path) as tiff:
            yield tiff
    except OverLimit as error:
        raise InputError(f"{path}: {error}") from None
    except (struct.error, ArithmeticError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} is damaged or not an image; replace or remove it") from None
