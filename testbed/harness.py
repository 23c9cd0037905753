"""Real processes, sockets and media files for the tests."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import psutil

import fusewire

FUSENODE = str(Path(sys.executable).with_name("fusenode"))
# For a first start, which compiles the kernels, on a busy machine. Emulators set a longer time.
START_S = int(os.environ.get("FUSENODE_TEST_PATIENCE_S", 240))


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def free_port_pair():
    """A free port, and the one after it is free too."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", (port := free_port()) + 1))
            return port


def free_endpoint():
    return f"tcp://127.0.0.1:{free_port()}"


def eventually(condition, timeout_s=60):
    """The condition's first true value."""
    deadline_s = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline_s, "the condition never held"
        time.sleep(0.01)
    return value


def fusenode(*arguments, **options):
    """Runs a command to its end, away from any node that the developer has running."""
    environment = {**os.environ, "FUSENODE_ENDPOINT": free_endpoint()}
    command = [FUSENODE, *map(str, arguments)]
    return subprocess.run(
        command, capture_output=True, text=True, timeout=2 * START_S, env=environment, **options
    )


def error_of(*arguments, **options):
    """The one line that a mistake gets."""
    result = fusenode(*arguments, **options)
    assert result.returncode != 0
    assert len(result.stderr.splitlines()) == 1, result.stderr
    return result.stderr


def python_command(script, *arguments):
    return [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]


class Process(subprocess.Popen):
    """Leaves nothing running, however the test ends."""

    def __exit__(self, *error):
        self.kill()
        super().__exit__(*error)


class Node(Process):
    def __init__(self, *arguments, endpoint=None, program=FUSENODE, **options):
        self.endpoint = endpoint or free_endpoint()
        command = [program, *map(str, arguments), "--endpoint", self.endpoint]
        options.setdefault("stdin", subprocess.DEVNULL)
        super().__init__(
            command, stderr=subprocess.PIPE, text=True, start_new_session=True, **options
        )

    def subscribe(self, *topics):
        return fusewire.Subscriber(*topics, endpoint=self.endpoint)

    def parts_when(self, condition, timeout_s=START_S):
        """The first health report whose parts meet the condition."""
        deadline_s = time.monotonic() + timeout_s
        with self.subscribe("node/health") as reports:
            while not condition(parts := reports.receive(timeout_s).data["parts"]):
                assert time.monotonic() < deadline_s, parts
        return parts

    def running_parts(self):
        return self.parts_when(lambda parts: all(part["valid"] for part in parts.values()))

    def descendants(self):
        return psutil.Process(self.pid).children(recursive=True)

    def press_ctrl_c(self):
        os.killpg(self.pid, signal.SIGINT)

    def finish(self, status=0):
        """What it logged."""
        log = self.communicate(timeout=START_S)[1]
        assert self.returncode == status, log
        return log


def until(subscriber, condition, timeout_s=START_S):
    """The first message that meets the condition."""
    deadline_s = time.monotonic() + timeout_s
    while not condition(message := subscriber.receive(timeout_s)):
        assert time.monotonic() < deadline_s, message
    return message


def take(subscriber, count):
    return [subscriber.receive(START_S) for _ in range(count)]


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def texture(seed, size=(160, 120)):
    """A grey picture with edges at several scales."""
    blocks = np.random.default_rng(seed).integers(30, 226, (12, 16), np.uint8)
    return cv2.GaussianBlur(cv2.resize(blocks, size, interpolation=cv2.INTER_NEAREST), (0, 0), 1)


def numbered_frames(count, size=(64, 48)):
    """Grey frames whose every pixel is the frame's number."""
    return [np.full(size[::-1], number, np.uint8) for number in range(count)]


def write_video(path, frames, rate_hz=30, times_ms=None, sound=None):
    """Lossless. `sound` is int16 (samples, channels) at 8 kHz."""
    layout = "bgr24" if frames[0].ndim == 3 else "gray16le" if frames[0].itemsize == 2 else "gray"
    with av.open(f"file:{path}", "w") as container:
        video = container.add_stream("ffv1", rate_hz)
        codec = video.codec_context
        codec.height, codec.width = frames[0].shape[:2]
        codec.pix_fmt = layout.replace("bgr24", "bgr0")
        codec.time_base = Fraction(1, 1000)
        if sound is not None:
            audio = container.add_stream("pcm_s16le", 8000, layout=f"{sound.shape[1]}c")
            layout_name = audio.codec_context.layout.name
            block = av.AudioFrame.from_ndarray(sound.reshape(1, -1), layout=layout_name)
            block.sample_rate, block.pts = 8000, 0
            container.mux(audio.encode(block))
        for index, pixels in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(pixels, layout)
            frame.pts = times_ms[index] if times_ms else round(index * 1000 / rate_hz)
            frame.time_base = Fraction(1, 1000)
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


def write_images(folder, pictures):
    """`pictures` maps file names to arrays."""
    folder.mkdir(exist_ok=True)
    for name, pixels in pictures.items():
        (folder / name).write_bytes(cv2.imencode(Path(name).suffix, pixels)[1])
    return folder
