"""Where fused pictures go: one image, a folder of them, or a video."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
from av.video.reformatter import Colorspace, VideoReformatter
from numpy.typing import NDArray

from fusenode.capture.kinds import IMAGE_SUFFIXES
from fusenode.capture.pairs import Pair, Pairs
from fusenode.errors import InputError
from fusenode.files import replacing

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi")
_TIME_BASE = Fraction(1, 90_000)
_SMPTE_170M = 6  # FFmpeg's number for the BT.601 matrix

Write = Callable[[Pair, NDArray[Any]], None]


def open_output(path: Path, pairs: Pairs) -> AbstractContextManager[Write]:
    """The suffix decides. A file appears under its name only once it is whole."""
    suffix = "" if path.is_dir() else path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return _video(path, pairs.rate_hz)
    if suffix in IMAGE_SUFFIXES:
        if pairs.count > 1:
            raise InputError(f"{path} cannot hold {pairs.count} pictures; name a folder or a video")
        return _stills(lambda _: path)
    if suffix or path.is_file():
        raise InputError(
            f"cannot write {path}; name an image (.png, .jpg, .tif), "
            f"a video ({', '.join(VIDEO_SUFFIXES)}) or a folder"
        )
    return _stills(lambda name: path / f"{name}.png")


@contextmanager
def _stills(path_for: Callable[[str], Path]) -> Iterator[Write]:
    written: set[Path] = set()

    def write(pair: Pair, image: NDArray[Any]) -> None:
        path = path_for(pair.name)
        if path in written:
            raise InputError(f"two pairs would both be saved as {path}; rename one")
        written.add(path)
        coded, data = cv2.imencode(path.suffix, image)
        if not coded:
            raise InputError(f"{path} cannot hold this picture; use .png")
        with replacing(path) as partial:
            partial.write_bytes(data.tobytes())

    yield write


@contextmanager
def _video(path: Path, rate_hz: float) -> Iterator[Write]:
    with open_video(path, rate_hz, preset="veryfast") as add_frame:
        yield lambda pair, image: add_frame(pair.time_s, image)


@contextmanager
def open_video(
    path: Path, rate_hz: float, preset: str
) -> Iterator[Callable[[float, NDArray[Any]], None]]:
    """H.264, with each frame at its own time. Later frames are scaled to the first's size."""
    with replacing(path) as partial, av.open(f"file:{partial}", "w") as container:
        rate = Fraction(rate_hz).limit_denominator(1001)
        track = container.add_stream("libx264", rate, {"crf": "18", "preset": preset})
        codec, time_base = track.codec_context, _TIME_BASE
        if path.suffix.lower() == ".avi":  # it has no time stamps, only a slot for each frame
            time_base, codec.max_b_frames = 1 / rate, 0
        codec.time_base = time_base
        codec.colorspace = _SMPTE_170M  # or players would guess it from the size
        codec.thread_type = "FRAME"
        reformatter, last_pts = VideoReformatter(), -1

        def write(time_s: float, image: NDArray[Any]) -> None:
            nonlocal last_pts
            if last_pts < 0:
                codec.height, codec.width = image.shape[:2]
                codec.pix_fmt = "yuv444p" if codec.height % 2 or codec.width % 2 else "yuv420p"
            colour: Any = image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
            frame = reformatter.reformat(
                av.VideoFrame.from_ndarray(colour, "bgr24"),
                codec.width,
                codec.height,
                codec.pix_fmt,
                dst_colorspace=Colorspace.ITU601,
                dst_color_range=av.video.reformatter.ColorRange.MPEG,
            )
            frame.pts = last_pts = max(round(time_s / time_base), last_pts + 1)
            frame.time_base = time_base
            container.mux(track.encode(frame))

        yield write
        container.mux(track.encode())
