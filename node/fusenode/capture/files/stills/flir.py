"""Reads FLIR's radiometric files.

A `.fff` file is one frame: a header, a directory and the records that it lists. A `.seq` file is
many such frames in a row. A radiometric JPEG is a preview, with one frame spread over its APP1
segments. The layout of the records is that in ExifTool's table of FLIR tags.
"""

import logging
import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.calibration import Calibration, Size
from fusenode.imaging.stills import roughness
from fusenode.imaging.thermal.planck import Floats, PlanckCurve
from fusenode.imaging.thermal.settings import ZERO_CELSIUS_K, Radiometry
from fusewire.coded_pictures import decode_picture
from fusewire.limits import OverLimit, check_picture_size

log = logging.getLogger(__name__)

_FRAME_SIGNATURE, _SEGMENT_SIGNATURE, _PNG_SIGNATURE = b"FFF\0", b"FLIR\0", b"\x89PNG"
_APP1, _START_OF_SCAN = 0xE1, 0xDA
_RAW_DATA, _PHOTOGRAPH, _CAMERA_INFO, _PICTURE_IN_PICTURE = 0x01, 0x0E, 0x20, 0x2A
_ENTRY_BYTES = _PICTURE_HEADER_BYTES = 32
_MAX_PADDING_BYTES = 4096  # between the frames of a sequence
_MAX_RECORDS = 1024
_TIME_AT, _RATE_AT = 0x384, 0x464


class FlirFrame:
    """One frame of a FLIR file, as `read_flir` returns it. Nothing is decoded until it is read.

    Attributes:
        size_bytes: The frame's length, which is where the next one of a sequence starts.

    Raises:
        InputError: The frame is damaged or too large. Every method may raise it as well.
    """

    def __init__(self, data: memoryview, path: Path) -> None:
        self._path = path
        self._records: dict[int, memoryview] = {}
        with self._reporting_damage():
            if bytes(data[:4]) != _FRAME_SIGNATURE:
                raise ValueError("no signature")
            order = ">" if 100 <= struct.unpack_from(">I", data, 20)[0] < 200 else "<"  # a version
            directory_at, count = struct.unpack_from(order + "II", data, 24)
            self.size_bytes = directory_at + count * _ENTRY_BYTES
            if not 0 < count <= _MAX_RECORDS:
                raise ValueError("no directory")
            for entry_at in range(directory_at, self.size_bytes, _ENTRY_BYTES):
                kind, start, length = struct.unpack_from(order + "H10xII", data, entry_at)
                if kind:
                    self._records.setdefault(kind, data[start : start + length])
                    self.size_bytes = max(self.size_bytes, start + length)
            if self.size_bytes > len(data):
                raise ValueError("cut short")

    @property
    def is_radiometric(self) -> bool:
        """The separate photograph that some cameras save has FLIR's records, but no counts."""
        return _RAW_DATA in self._records and _CAMERA_INFO in self._records

    @property
    def has_photograph(self) -> bool:
        """Whether the frame holds the visible camera's picture."""
        return _PHOTOGRAPH in self._records

    @property
    def time_ns(self) -> int:
        """When the frame was taken, by the camera's clock, or 0 if it does not say."""
        if len(self._records.get(_CAMERA_INFO, b"")) < _TIME_AT + 8:
            return 0
        seconds, fraction = self._fields(_CAMERA_INFO, "II", _TIME_AT)
        return int(seconds * 10**9 + (fraction & 0xFFFF) * 10**6)

    @property
    def rate_hz(self) -> int:
        """The camera's frame rate, or 0 if it does not say."""
        if len(self._records.get(_CAMERA_INFO, b"")) < _RATE_AT + 2:
            return 0
        return int(self._fields(_CAMERA_INFO, "H", _RATE_AT)[0])

    def counts(self) -> NDArray[np.uint16]:
        """Returns the sensor's raw counts, which are not proportional to temperature."""
        with self._reporting_damage():
            width, height = self._size_of(_RAW_DATA)
            record = self._records[_RAW_DATA]
            body = np.frombuffer(record[_PICTURE_HEADER_BYTES:], np.uint8)
            if body[:4].tobytes() == _PNG_SIGNATURE:
                counts = decode_picture(body, cv2.IMREAD_UNCHANGED)
                if counts is None or counts.shape != (height, width) or counts.itemsize != 2:
                    raise ValueError("not the stated picture")
                return min(counts.byteswap(), counts, key=roughness)  # Most cameras swap them.
            if body[:2].tobytes() == b"\xff\xd8" and body.size < 2 * width * height:
                raise InputError(
                    f"{self._path} is compressed with JPEG-LS, which is not supported; "
                    "export it from FLIR's software as .seq or as a TIFF of temperatures"
                )
            words = body[: 2 * width * height].view(_byte_order(record) + "u2")
            return words.reshape(height, width).astype(np.uint16)

    def celsius(self, radiometry: Radiometry | None = None) -> Floats:
        """Returns each pixel's temperature, or NaN where the calibration gives none.

        Args:
            radiometry: Its emissivity and reflected temperature replace those in the file.
        """
        counts, radiometry = self.counts(), radiometry or Radiometry()
        lowest = int(counts.min())
        with self._reporting_damage(), np.errstate(all="ignore"):
            table = self._kelvin_of(np.arange(lowest, int(counts.max()) + 1.0), radiometry)
        if np.isnan(table).all():
            raise InputError(
                f"{self._path} gives no temperatures with its calibration; "
                "check --emissivity and --reflected"
            )
        return table[counts - lowest] - ZERO_CELSIUS_K

    def photograph(self) -> NDArray[Any]:
        """Returns the visible camera's picture as BGR."""
        with self._reporting_damage():
            body = np.frombuffer(self._records[_PHOTOGRAPH][_PICTURE_HEADER_BYTES:], np.uint8)
            pixels = decode_picture(body, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
            if pixels is None:
                raise ValueError("not a picture")
        if body[:4].tobytes() == _PNG_SIGNATURE:  # Its channels hold Y, Cb and Cr.
            return cv2.cvtColor(pixels[..., [2, 0, 1]], cv2.COLOR_YCrCb2BGR)
        return pixels

    def calibration(self) -> Calibration | None:
        """Returns where the camera places the thermal picture in its photograph, if it says."""
        if not (self.has_photograph and _PICTURE_IN_PICTURE in self._records):
            return None
        with self._reporting_damage():
            widths_ratio, *offset = struct.unpack_from("<fhh", self._records[_PICTURE_IN_PICTURE])
            visible_size, ir_size = self._size_of(_PHOTOGRAPH), self._size_of(_RAW_DATA)
        if not 0.1 < widths_ratio < 100:
            return None
        scale = visible_size[0] / widths_ratio / ir_size[0]
        x, y = np.subtract(visible_size, 1) / 2 + offset - scale * np.subtract(ir_size, 1) / 2
        ir_to_visible = np.array([[scale, 0, x], [0, scale, y], [0, 0, 1]])
        return Calibration(ir_to_visible, visible_size, ir_size)

    def _kelvin_of(self, signal: Floats, radiometry: Radiometry) -> Floats:
        """Removes what the air and a window add, in order from the camera to the surface.

        The window is taken to be half way, with the same air on both sides.
        """
        emissivity, distance_m, reflected_k, air_k, window_k, window, humidity = self._fields(
            _CAMERA_INFO, "6f4xf", 0x20
        )
        r1, b_kelvin, f = self._fields(_CAMERA_INFO, "3f", 0x58)
        o, r2 = self._fields(_CAMERA_INFO, "if", 0x308)
        curve = PlanckCurve(r1 / r2, b_kelvin, f, o)
        air = self._air_transmission(distance_m / 2, air_k - ZERO_CELSIUS_K, humidity)
        for transmission, kelvin in ((air, air_k), (window or 1.0, window_k), (air, air_k)):
            signal = (signal - (1 - transmission) * curve.signal(kelvin)) / transmission
        if radiometry.reflected_celsius is not None:
            reflected_k = radiometry.reflected_celsius + ZERO_CELSIUS_K
        return curve.surface_kelvin(signal, radiometry.emissivity or emissivity, reflected_k)

    def _air_transmission(self, distance_m: float, celsius: float, humidity: float) -> float:
        """FLIR's model, from Minkina and Dudzik, "Infrared Thermography" (2009)."""
        alpha1, alpha2, beta1, beta2, share = self._fields(_CAMERA_INFO, "5f", 0x70)
        humidity = humidity / 100 if humidity > 2 else humidity  # Some files give a percentage.
        saturated = math.exp(np.polyval([6.8455e-7, -2.7816e-4, 6.939e-2, 1.5587], celsius))
        root_water, root_distance = math.sqrt(humidity * saturated), math.sqrt(distance_m)
        first = math.exp(-root_distance * (alpha1 + beta1 * root_water))
        second = math.exp(-root_distance * (alpha2 + beta2 * root_water))
        return float(share * first + (1 - share) * second)

    def _size_of(self, kind: int) -> Size:
        width, height = self._fields(kind, "HH", 2)
        check_picture_size(width, height)
        if not width * height:
            raise ValueError("no pixels")
        return width, height

    def _fields(self, kind: int, layout: str, offset: int) -> tuple[Any, ...]:
        record = self._records[kind]
        return struct.unpack_from(_byte_order(record) + layout, record, offset)

    @contextmanager
    def _reporting_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except OverLimit as error:
            raise InputError(f"{self._path}: {error}") from None
        except (struct.error, ArithmeticError, LookupError, ValueError):
            raise InputError(
                f"{self._path} is damaged or not a FLIR radiometric file; replace or remove it"
            ) from None


def _byte_order(record: memoryview) -> str:
    """A record starts with a small 16-bit number, which shows its byte order."""
    return "<" if record[0] else ">"


def read_flir_jpeg(path: Path) -> FlirFrame | None:
    """Returns the frame inside a radiometric JPEG, or None for any other file."""
    data, at, pieces = _mapped(path), 2, []
    if bytes(data[:2]) != b"\xff\xd8":
        return None
    while at + 4 <= len(data) and data[at] == 0xFF and data[at + 1] != _START_OF_SCAN:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4], "big")
        if data[at + 1] == _APP1 and bytes(data[at + 4 : at + 9]) == _SEGMENT_SIGNATURE:
            pieces.append(data[at + 12 : end])
        at = end
    frame = FlirFrame(memoryview(b"".join(pieces)), path) if pieces else None
    return frame if frame and frame.is_radiometric else None


def read_flir_sequence(path: Path) -> list[FlirFrame]:
    """Returns the frames of a `.fff` or `.seq` file. A cut one gives those that are complete."""
    data = _mapped(path)
    frames: list[FlirFrame] = []
    while not frames or data:
        try:
            frames.append(frame := FlirFrame(data, path))
        except InputError:
            if not frames:
                raise
            log.warning("%s is cut or damaged after %d frames", path, len(frames))
            break
        data = data[frame.size_bytes :]
        data = data[max(bytes(data[:_MAX_PADDING_BYTES]).find(_FRAME_SIGNATURE), 0) :]
    if not (frames := [frame for frame in frames if frame.is_radiometric]):
        raise InputError(f"{path} holds no thermal picture; name another file")
    return frames


def read_flir(path: str | Path) -> list[FlirFrame]:
    """Reads a FLIR radiometric JPEG, a `.fff` file or a `.seq` file.

    Args:
        path: The file.

    Returns:
        Its frames, of which only a `.seq` file has more than one.

    Raises:
        InputError: The file is missing, damaged or not radiometric.
    """
    if not (path := Path(path)).is_file():
        raise InputError(f"{path} is not a file; check the path")
    return [frame] if (frame := read_flir_jpeg(path)) else read_flir_sequence(path)


def _mapped(path: Path) -> memoryview:
    return np.memmap(path, mode="r").data if path.stat().st_size else memoryview(b"")
