"""Reads frames from a program's standard output, as CSI cameras on a Pi or a Jetson need."""

import contextlib
import io
import os
import select
import subprocess
import sys
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import av

from fusenode.capture.network.live_decoders import LivePictureDecoder
from fusenode.capture.network.packet_reader import QUICK_START, PacketReader
from fusenode.capture.picture_source import Intrinsics
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.core.urls import without_secrets
from fusenode.media.containers import open_media
from fusenode.sync.camera_clock import CameraClock
from fusewire import Message

SILENCE_S = 10.0
_EXIT_WAIT_S = 1.0
_PIPE_BYTES = 1 << 20
_LONGEST_LINE = 1 << 16
# Their raw YUV has JPEG's range, 0 to 255. Read as video's 16 to 235, it would lose its shadows.
_FULL_RANGE_PROGRAMS = ("rpicam-vid", "libcamera-vid")


class Command(LivePictureDecoder):
    """Runs a camera program, without a shell, and decodes what it writes.

    `topic`, `kind`, `profile`, `latency_ms`, `intrinsics` and `radiometry` are as for
    `PictureSource`.

    Args:
        command: The program and its arguments.
        size: The width and height of raw frames. None means that the output is compressed.
        format: With `size`, FFmpeg's name for the pixel format, such as "bgr24". Without it,
            optionally the stream's format, such as "h264" or "mjpeg".
        folder: The program's working directory.
        env: Variables to add to the program's environment.

    Raises:
        InputError: The program cannot start, fails, writes nothing, or cannot be decoded.
    """

    free_running = True
    patience_s = SILENCE_S + 2  # The pipe times out first, since its message is more helpful.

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
        intrinsics: Intrinsics | None = None,
        radiometry: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(
            topic, CameraClock().add_stream(), profile, latency_ms, kind, intrinsics, radiometry
        )
        name = f"the output of {command[0]}"
        options = dict(QUICK_START)
        if format == "yuv420p" and Path(command[0]).name in _FULL_RANGE_PROGRAMS:
            format = "yuvj420p"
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
        self._stderr_thread = threading.Thread(
            target=_copy_to_stderr, args=[self._process.stderr], daemon=True
        )
        self._stderr_thread.start()
        with self._flushing_stderr_on_error():
            container = open_media(
                _PipeWithTimeout(self._process.stdout.fileno(), name),
                name,
                format=format,
                buffer_size=_PIPE_BYTES,
                container_options={**options, "probesize": "32"} if format else options,
                remedy="run the command alone to check it, and give raw frames' size and format",
            )
            self._reader = PacketReader(container, "video", name)
        self.prepare(self._reader)

    def read(self, clock: Clock) -> Iterator[Message]:
        with self._flushing_stderr_on_error():
            yield from self._read(clock)

    @contextlib.contextmanager
    def _flushing_stderr_on_error(self) -> Iterator[None]:
        """Waits for the program's last messages, which say why it failed, before raising."""
        try:
            yield
        except InputError:
            self._stderr_thread.join(_EXIT_WAIT_S)
            raise

    def _read(self, clock: Clock) -> Iterator[Message]:
        for received in self._reader.read(clock):
            yield from self.decode(self._reader, received)
        try:
            status = self._process.wait(_EXIT_WAIT_S)
        except subprocess.TimeoutExpired:
            raise InputError(
                f"{self._reader.name} was closed, but the command runs on; run it alone to check it"
            ) from None
        if status:
            raise InputError(f"{self._reader.name} ended with exit status {status}")


def _copy_to_stderr(messages: IO[bytes]) -> None:
    """Copies the program's messages without secrets. Programs such as ffmpeg print whole URLs."""
    with io.TextIOWrapper(messages, errors="replace", newline="") as lines:
        while line := lines.readline(_LONGEST_LINE):
            with contextlib.suppress(OSError):  # a closed log must not block the command
                print(without_secrets(line), end="", file=sys.stderr, flush=True)


class _PipeWithTimeout:
    """A file for FFmpeg that raises InputError if the program hangs without exiting."""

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
