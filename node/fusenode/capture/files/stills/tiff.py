"""Reads the pages of a TIFF file one at a time, so that a long stack need not fit in memory."""

import struct
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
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
_UNSUPPORTED_COMPRESSIONS = {tifffile.COMPRESSION[name] for name in ("LERC", "LZMA", "ZSTD")}


def list_frames(path: Path, *, has_scale: bool) -> list[Callable[[], NDArray[Any]]]:
    """Returns a function that reads each frame. Thumbnails, overviews and masks are left out.

    With `has_scale`, the caller will turn integers into temperatures. They then keep their stored
    values even if they are packed, and become NaN where they are marked as missing.
    """
    with _opened(path) as tiff:
        first, *others = (page.aspage() for page in tiff.pages)
        pages = [first, *(page for page in others if _is_frame(page, first))]
        if not others and first.is_final and tiff.series[0].is_truncated:
            # ImageJ describes only the first frame of a stack of over 4 GB. The others follow it.
            count = min(tiff.series[0].size // first.size, tiff.filehandle.size // first.nbytes)
            return [partial(_read_page, path, first.offset, has_scale, n) for n in range(count)]
        return [partial(_read_page, path, page.offset, has_scale) for page in pages]


def _is_frame(page: tifffile.TiffPage, first: tifffile.TiffPage) -> bool:
    """A preview is not always marked as one, but it is smaller or has other pixels."""
    is_alike = (page.dtype, page.ndim) == (first.dtype, first.ndim) and page.size >= first.size
    return is_alike and not (page.is_reduced or page.is_mask)


def _read_page(path: Path, offset: int, has_scale: bool, skipped: int = 0) -> NDArray[Any]:
    """Reads the page at `offset`, or the frame that is stored `skipped` frames after its own."""
    with _opened(path) as tiff:
        tiff.filehandle.seek(offset)
        page = tifffile.TiffPage(tiff, index=0)
        check_picture_size(page.imagewidth, page.imagelength * page.imagedepth)
        _check_supported(page, path)
        page.dataoffsets = tuple(start + skipped * page.nbytes for start in page.dataoffsets)
        is_plain = page.photometric == tifffile.PHOTOMETRIC.MINISBLACK and page.ndim == 2
        if is_plain and page.is_final and "Orientation" not in page.tags:
            pixels = page.asarray()  # OpenCV cannot read these in files of over 2 GB.
        else:
            pixels = _decoded(path, tiff, offset)
            if has_scale and page.bitspersample in (10, 12, 14):
                pixels >>= 16 - page.bitspersample  # OpenCV has moved them to the high bits.
        if (has_scale or pixels.dtype.kind == "f") and _GDAL_NODATA_TAG in page.tags:
            return np.where(pixels == page.nodata, np.float32("nan"), pixels)
        return pixels


def _check_supported(page: tifffile.TiffPage, path: Path) -> None:
    if page.sampleformat == tifffile.SAMPLEFORMAT.IEEEFP and page.samplesperpixel == 2:
        raise InputError(f"{path} has two bands; keep the first, as with `gdal_translate -b 1`")
    if page.dtype == np.float16 and not page.is_final:
        raise InputError(f"{path} has compressed 16-bit floats; save it with 32-bit ones")
    if page.compression in _UNSUPPORTED_COMPRESSIONS:
        name = tifffile.COMPRESSION(page.compression).name
        raise InputError(f"{path} is compressed with {name}; save it with LZW or Deflate")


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
    except InputError:
        raise
    except OverLimit as error:
        raise InputError(f"{path}: {error}") from None
    except (struct.error, ArithmeticError, LookupError, TypeError, ValueError):
        raise InputError(f"{path} is damaged or not an image; replace or remove it") from None
