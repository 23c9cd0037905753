"""Writes fused pictures to one image file, to a folder of images, or to a video."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from numpy.typing import NDArray

from fusenode.core.errors import InputError
from fusenode.imaging.stills import write_image
from fusenode.media.suffixes import IMAGE_SUFFIXES, VIDEO_OUTPUT_SUFFIXES

if TYPE_CHECKING:
    from fusenode.media.aac import SoundBlock


class InputSequence(Protocol):
    """How many pictures will be written, and at what rate."""

    count: int
    rate_hz: float


class InputFrame(Protocol):
    """The input that a picture was made from, which gives it its file name or its time."""

    @property
    def name(self) -> str: ...
    @property
    def time_s(self) -> float: ...


Write = Callable[[InputFrame, NDArray[Any]], None]


def open_output(
    name: str, inputs: InputSequence, sound: Iterable["SoundBlock"] = ()
) -> AbstractContextManager[Write]:
    """Opens an output, as a context manager that gives the function for writing a picture.

    A file appears under its name only when it is complete.

    Args:
        name: A path. Its suffix chooses an image or a video, and no suffix means a folder.
        inputs: The number and the rate of the pictures.
        sound: It is read only for a video.

    Raises:
        InputError: The suffix is unknown, or names one image although there are several.
    """
    path = Path(name)
    suffix = "" if path.is_dir() or name.endswith("/") else path.suffix.lower()
    if suffix in VIDEO_OUTPUT_SUFFIXES:
        return _video(path, inputs.rate_hz, sound)
    if suffix in IMAGE_SUFFIXES:
        if inputs.count > 1:
            raise InputError(
                f"{path} cannot hold {inputs.count} pictures; name a folder or a video"
            )
        return _stills(lambda _: path)
    if suffix or path.is_file():
        raise InputError(
            f"cannot write {path}; name an image (.png, .jpg, .tif), "
            f"a video ({', '.join(VIDEO_OUTPUT_SUFFIXES)}) or a folder"
        )
    return _stills(lambda name: path / f"{name}.png")


@contextmanager
def _stills(path_for: Callable[[str], Path]) -> Iterator[Write]:
    written: set[Path] = set()

    def write(frame: InputFrame, image: NDArray[Any]) -> None:
        path = path_for(frame.name)
        if path in written:
            raise InputError(f"two pairs would both be saved as {path}; rename one")
        written.add(path)
        write_image(path, image)

    yield write


@contextmanager
def _video(path: Path, rate_hz: float, sound: Iterable["SoundBlock"]) -> Iterator[Write]:
    from fusenode.media.video_file import open_video  # FFmpeg loads slowly.

    with open_video(path, rate_hz, "veryfast", sound=sound) as track:
        yield lambda frame, image: track.add(frame.time_s, image)
