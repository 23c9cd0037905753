"""Frames from a program's standard output: the way to a Pi's or a Jetson's CSI camera."""

import contextlib
import io
import os
import select
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from typing import IO

import av

from fusenode.capture.network.feed import QUICK_START, Feed
from fusenode.capture.network.live import LivePictures
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.core.urls import without_secrets
from fusenode.media import decoding
from fusenode.sync.camera_clock import CameraClock
from fusewire import Message

SILENCE_S = 10.0
_EXIT_WAIT_S = 1.0
_PIPE_BYTES = 1 << 20
_LONGEST_LINE = 1 << 16


class Command(LivePictures):
    """With `size`, the output is raw frames and `format` is FFmpeg's name for their pixels.

    Without, it is a coded stream, and `format` may name it (h264, mjpeg). No shell is involved.
    `env` is added to its environment.
    """

    free_running = True
    patience_s = SILENCE_S + 2  # its own message says more

    def __init__(
        self,
        topic: str,
        command: Sequence[str],
        size: tuple[int, int] | None = None,
        format: str | None = None,
        profile: str | None = None,
        folder: str | None = None,
        latency_ms: float = 0,
        env: Mapping[str, str] | None = None,
        kind: str = "camera",
    ) -> None:
        super().__init__(topic, CameraClock().add_stream(), profile, latency_ms, kind)
        name = f"the output of {command[0]}"
        options = dict(QUICK_START)
        if size:
            options.update(video_size=f"{size[0]}x{size[1]}", pixel_format=_pixel_format(format))
            format = "rawvideo"
        try:
            self._process = subprocess.Popen(
                command,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env={**os.environ, **(env or {})},
                pipesize=_PIPE_BYTES,
            )
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}; check its path") from None
        assert self._process.stdout
        self._messages = threading.Thread(target=_pass_on, args=[self._process.stderr], daemon=True)
        self._messages.start()
        with self._showing_last_messages():
            container = decoding.open_media(
                _WatchedPipe(self._process.stdout.fileno(), name),
                name,
                format=format,
                buffer_size=_PIPE_BYTES,
                container_options={**options, "probesize": "32"} if format else options,
                remedy="run the command alone to check it, and give raw frames' size and format",
            )
            self._feed = Feed(container, "video", name)
        self.expect(self._feed)

    def read(self, clock: Clock) -> Iterator[Message]:
        with self._showing_last_messages():
            yield from self._read(clock)

    @contextlib.contextmanager
    def _showing_last_messages(self) -> Iterator[None]:
        """They say why the command failed, and this process may end right after."""
        try:
            yield
        except InputError:
            self._messages.join(_EXIT_WAIT_S)
            raise

    def _read(self, clock: Clock) -> Iterator[Message]:
        for arrival in self._feed.arrivals(clock):
            yield from self.take(self._feed, arrival)
        try:
            status = self._process.wait(_EXIT_WAIT_S)
        except subprocess.TimeoutExpired:
            raise InputError(
                f"{self._feed.name} was closed, but the command runs on; run it alone to check it"
            ) from None
        if status:
            raise InputError(f"{self._feed.name} ended with exit status {status}")


def _pass_on(messages: IO[bytes]) -> None:
    """Programs such as ffmpeg print their whole URL, and the node's log must not hold it."""
    with io.TextIOWrapper(messages, errors="replace", newline="") as lines:
        while line := lines.readline(_LONGEST_LINE):
            with contextlib.suppress(OSError):  # a closed log must not block the command
                print(without_secrets(line), end="", file=sys.stderr, flush=True)


class _WatchedPipe:
    """A camera program can hang without ending."""

    def __init__(self, descriptor: int, name: str) -> None:
        self._descriptor, self._name = descriptor, name
        self._silent = False

    def read(self, size: int) -> bytes:
        if self._silent:  # FFmpeg asks again before it gives up
            return b""
        self._silent = not select.select([self._descriptor], [], [], SILENCE_S)[0]
        if self._silent:
            raise InputError(f"{self._name} was silent for {SILENCE_S:g} s; run the command alone")
        return os.read(self._descriptor, size)


def _pixel_format(name: str | None) -> str:
    try:
        return av.VideoFormat(name or "").name
    except ValueError:
        raise InputError(
            f"raw frames need a pixel format, not {name!r}; "
            "use bgr24, rgb24, yuv420p, nv12, yuyv422, gray, gray16le or another of FFmpeg's"
        ) from None
