"""Where fused pictures go: one image, a folder of them, or a video."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from fusenode.capture.files.pairs import Pair, Pairs
from fusenode.capture.kinds import IMAGE_SUFFIXES
from fusenode.core.errors import InputError
from fusenode.imaging.stills import write_image

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".avi")

Write = Callable[[Pair, NDArray[Any]], None]


def open_output(name: str, pairs: Pairs) -> AbstractContextManager[Write]:
    """The suffix decides. A file appears under its name only once it is whole."""
    path = Path(name)
    suffix = "" if path.is_dir() or name.endswith("/") else path.suffix.lower()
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
        write_image(path, image)

    yield write


@contextmanager
def _video(path: Path, rate_hz: float) -> Iterator[Write]:
    from fusenode.media.h264 import open_video  # stills need not wait for FFmpeg to load

    with open_video(path, rate_hz, preset="veryfast") as track:
        yield lambda pair, image: track.add(pair.time_s, image)
