"""Through a real MediaMTX."""

import contextlib
import itertools
import subprocess

import av
import numpy as np
import pytest

from fusenode import InputError
from fusenode.media.rtsp_output import RtspOutput
from testbed.harness import (
    FUSENODE,
    Node,
    Process,
    error_of,
    eventually,
    free_endpoint,
    free_port,
    write_images,
)
from testbed.network_cameras import counter, frames_apart, is_streaming, mediamtx, number_in, url_of

pytestmark = pytest.mark.slow

LOGIN = "authInternalUsers: [{user: me, pass: 'hunter2@#!', permissions: [{action: publish}]}]"


def watched(port, count):
    eventually(lambda: is_streaming(port, "out"), 60)
    options = {"rtsp_transport": "tcp", "analyzeduration": "100000", "fpsprobesize": "0"}
    with av.open(url_of(port, "out"), container_options=options, timeout=15) as stream:
        assert stream.streams.video[0].codec_context.name == "h264"
        return list(itertools.islice(stream.decode(), count))


def test_the_picture_outlives_the_server_the_node_and_a_change_of_size(tmp_path):
    port, endpoint = free_port(), free_endpoint()

    def node(size):
        pictures = {f"{n}.png": counter(n)[: size[1], : size[0]] for n in range(256)}
        folder = write_images(tmp_path / str(size[0]), pictures)
        return Node("run", "--camera", folder, "--loop", endpoint=endpoint)

    bridge = [FUSENODE, "bridge", "rtsp", url_of(port, "out"), "--endpoint", endpoint]

    def has_new_size():
        with contextlib.suppress(av.FFmpegError):
            return [(frame.width, frame.height) for frame in watched(port, 1)] == [(128, 64)]

    with Process(bridge, stderr=subprocess.PIPE, text=True) as pushing, node((128, 96)) as first:
        first.running_parts()
        with mediamtx(tmp_path, port):
            frames = watched(port, 10)
        with mediamtx(tmp_path, port):
            watched(port, 1)
            first.terminate()
            first.wait()
            with node((127, 63)):
                eventually(has_new_size, 60)
        pushing.terminate()
        assert pushing.wait(15) == 0, pushing.stderr.read()
    numbers = np.array([number_in(frame.to_ndarray(format="gray")) for frame in frames])
    steps = frames_apart(numbers[1:], numbers[:-1])
    assert steps.min() >= 1
    assert np.diff([frame.time for frame in frames[1:]]) == pytest.approx(steps[1:] / 30, abs=0.003)
    assert {frame.pict_type for frame in frames} <= {1, 2}  # I and P; B-frames would add delay


def test_a_login_is_used_and_a_wrong_one_is_an_error(tmp_path):
    with mediamtx(tmp_path, settings=LOGIN) as port:
        with contextlib.closing(RtspOutput(url_of(port, "out", "me:hunter2@#!"), 500)) as output:
            output.send(counter(0), 0)
        with pytest.raises(InputError, match=r"rtsp://127.0.0.1:\d+: the login was refused"):
            RtspOutput(url_of(port, "out", "me:hunter3"), 500).send(counter(0), 0)


def test_what_is_no_rtsp_url_gets_one_line():
    assert "write rtsp:// and then" in error_of("bridge", "rtsp", "out.mp4")
