"""Plays image files: a folder in natural order, one image, a TIFF stack or a FLIR sequence."""

import logging
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

from fusenode.capture.files.stills.flir import FlirFrame
from fusenode.capture.files.stills.folders import list_images, split_by_camera
from fusenode.capture.files.stills.frames import StoredFrame, frames_in
from fusenode.capture.picture_source import Intrinsics, PictureSource
from fusenode.capture.source_types import FLIR_SUFFIXES, RAW_SUFFIX
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.imaging.stills import has_swapped_bytes, read_image
from fusenode.imaging.thermal.settings import ZERO_CELSIUS_K
from fusewire import Image

log = logging.getLogger(__name__)

DEFAULT_RATE_HZ = 30.0


class ImageFiles(PictureSource):
    """Plays the file, folder or pattern `source`. Other arguments are as for `PictureSource`.

    Of a folder that holds both cameras' pictures, it plays those of its own `kind`. Of a FLIR
    radiometric JPEG, a camera plays the photograph and a thermal camera the temperatures.

    Args:
        rate_hz: The frame rate. By default, it is a FLIR sequence's own, and otherwise 30.

    Attributes:
        paths: The files, in the order in which they are played.
        is_sequence: Whether each file holds several frames.
        is_timed: Whether the files themselves state the frames' times.

    Raises:
        InputError: The folder holds no images. `read` raises it for a damaged image.
    """

    def __init__(
        self,
        topic: str,
        source: str,
        rate_hz: float | None = None,
        profile: str | None = None,
        latency_ms: float = 0,
        kind: str = "camera",
        intrinsics: Intrinsics | None = None,
        radiometry: Mapping[str, Any] | None = None,
        bits: int | None = None,
    ) -> None:
        super().__init__(topic, kind, profile, latency_ms, intrinsics, radiometry, bits)
        self.paths = _files_of(Path(source), kind)
        self.is_sequence = len(first := self._frames_in(self.paths[0])) > 1
        self._frames = {self.paths[0]: first}
        if self.is_sequence:
            self._frames |= {path: self._frames_in(path) for path in self.paths[1:]}
        stacked = [frame for frames in self._frames.values() for frame in frames]
        self.count = len(stacked) if self.is_sequence else len(self.paths)
        self._times_ns = _stated_times_ns(stacked) if self.is_sequence and not rate_hz else None
        self.is_timed = self._times_ns is not None
        if self._times_ns:
            rate_hz = (self.count - 1) * 1e9 / self._times_ns[-1]
        self.set_rate(rate_hz or DEFAULT_RATE_HZ)
        self._warnings: set[str] = set()

    def set_rate(self, rate_hz: float) -> None:
        self.rate_hz, self.duration_ns = rate_hz, round(self.count * 1e9 / rate_hz)

    def read(self, clock: Clock) -> Iterator[Image]:
        pages = ((p, n) for p in self.paths for n in range(len(self._frames.get(p, [None]))))
        for index, (path, page) in enumerate(pages):
            time_ns = self._times_ns[index] if self._times_ns else round(index * 1e9 / self.rate_hz)
            if (stamp_ns := clock.start_ns + time_ns) < self.skip_to_ns:
                continue
            if path.suffix.lower() == RAW_SUFFIX and not self._profile:
                raise InputError(f"{path} is a raw frame; name its camera with --ir-profile")
            frames = self._frames.get(path) or self._frames_in(path)
            if len(frames) > 1 and not self.is_sequence:
                raise InputError(f"{path} is a sequence among stills; play it by itself")
            try:
                yield self._image_of(frames[page], path, stamp_ns)
            except InputError as error:
                is_named = str(error).startswith(str(path))
                raise InputError(str(error) if is_named else f"{path}: {error}") from error

    def _frames_in(self, path: Path) -> list[StoredFrame]:
        return frames_in(path, has_scale=self._radiometry.states_scale)

    def _image_of(self, frame: StoredFrame, path: Path, stamp_ns: int) -> Image:
        if isinstance(frame, FlirFrame):
            return self._image_of_flir(frame, path, stamp_ns)
        pixels = frame()
        is_png_of_counts = path.suffix.lower() == ".png" and pixels.itemsize == pixels.ndim == 2
        if is_png_of_counts and self._kind == "thermal" and has_swapped_bytes(pixels):
            pixels = pixels.byteswap()
            self._warn_once(path, "has its bytes swapped, as FLIR stores them; undoing that")
        return self._image(pixels, stamp_ns)

    def _image_of_flir(self, frame: FlirFrame, path: Path, stamp_ns: int) -> Image:
        if self._kind == "thermal":
            if self._profile or self._radiometry.states_scale:
                raise InputError("it has its own calibration; give no profile, scale or unit")
            kelvin = frame.celsius(self._radiometry) + ZERO_CELSIUS_K
            return self._thermal_image(self._temperatures.from_kelvin(kelvin), stamp_ns)
        if frame.has_photograph:
            return self._image(frame.photograph(), stamp_ns)
        if path.suffix.lower() in FLIR_SUFFIXES:
            raise InputError("it holds only thermal pictures; give it as the thermal source")
        self._warn_once(
            path, "holds no photograph, so its thermal preview is taken as the camera's"
        )
        return self._image(read_image(path), stamp_ns)

    def _warn_once(self, path: Path, problem: str) -> None:
        if problem not in self._warnings:
            self._warnings.add(problem)
            log.warning("%s %s", path, problem)


def _files_of(source: Path, kind: str) -> list[Path]:
    paths = list_images(source)
    if not (source.is_dir() and (by_kind := split_by_camera(paths)) and kind in by_kind):
        return paths
    log.info(
        "%s holds several cameras' pictures; the %s's are the %d like %s "
        "(a pattern with * chooses others)",
        *(source, kind.replace("thermal", "thermal camera"), len(by_kind[kind])),
        by_kind[kind][0].name,
    )
    return by_kind[kind]


def _stated_times_ns(frames: list[StoredFrame]) -> list[int] | None:
    """Returns FLIR frames' times from the first: by their stamps if those rise, or by the rate."""
    timed = [frame for frame in frames if isinstance(frame, FlirFrame)]
    if len(timed) < len(frames):
        return None
    times_ns = [frame.time_ns - timed[0].time_ns for frame in timed]
    if all(earlier < later for earlier, later in pairwise(times_ns)):
        return times_ns
    rate_hz = timed[0].rate_hz
    return [round(index * 1e9 / rate_hz) for index in range(len(timed))] if rate_hz else None
