"""Every path that decodes pictures refuses one that only claims to be huge."""

import http.server
import itertools
import subprocess
import threading
import wave
from contextlib import closing, contextmanager

import numpy as np
import pytest

from fusenode import Clock, InputError
from fusenode.capture.devices.command import Command
from fusenode.capture.files.media import AudioFile, VideoFile
from fusenode.capture.network.connection import StreamConnection
from fusenode.capture.network.live_decoders import LivePictureDecoder
from fusenode.hosts import coding
from fusenode.media.decoding import decode_packet
from fusenode.media.packets import PacketDecoder
from fusenode.sync.camera_clock import CameraClock
from fusewire import Packet, WireError
from testbed.harness import python_command
from tests import oversized
from tests.capture.files.videos import ffmpeg

CODED = {
    "mjpeg": (oversized.good(".jpg"), oversized.jpeg()),
    "h264": (oversized.good_h264(), oversized.h264()),
}
READ_EACH = """
    import pathlib, re, sys
    from fusenode import Clock, InputError
    from fusenode.capture.files.images import ImageFiles
    from fusenode.capture.source_types import is_still
    from fusenode.capture.files.media import VideoFile
    for path in sys.argv[1:]:
        try:
            source = ImageFiles if is_still(pathlib.Path(path)) else VideoFile
            list(source("a", path).read(Clock()))
        except InputError as error:
            print(error)
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""
OPEN_STREAM = """
    import re, sys
    from fusenode.capture.network.connection import StreamConnection
    assert StreamConnection(sys.argv[1], "video", "camera").open_first()
    print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


@pytest.mark.slow
def test_files_are_refused_by_name_in_little_memory(tmp_path):
    (tmp_path / "a.jpg").write_bytes(oversized.jpeg())
    (tmp_path / "a.png").write_bytes(oversized.png())
    (tmp_path / "a.mjpeg").write_bytes(oversized.jpeg() * 3)
    with (tmp_path / "a.ppm").open("wb") as file:  # It really is that large, but it is sparse.
        file.write(b"P6 %d %d 255\n" % (oversized.SIDE, oversized.SIDE))
        file.truncate(file.tell() + 3 * oversized.SIDE**2)
    for codec, suffixes in {"mjpeg": "avi mkv mov", "h264": "h264 mp4 ts flv mpg"}.items():
        for suffix in suffixes.split():
            oversized.write_video(tmp_path / f"a.{suffix}", codec, [CODED[codec][1]] * 30)
    paths = sorted(tmp_path.iterdir())
    output = subprocess.check_output(python_command(READ_EACH, *paths), text=True)
    *lines, peak_kb = output.splitlines()
    for path, line in zip(paths, lines, strict=True):
        assert line.startswith(f"{path}: a picture of {oversized.REFUSAL}")
    assert int(peak_kb) < 300_000


@pytest.mark.parametrize(("codec", "name"), [("mjpeg", "a.avi"), ("h264", "a.ts")])
def test_a_video_plays_on_after_a_huge_picture(tmp_path, caplog, codec, name):
    good, huge = CODED[codec]
    path = oversized.write_video(tmp_path / name, codec, [good] * 9 + [huge, good, good])
    assert len(list(VideoFile("a", str(path)).read(Clock()))) == 11
    assert f"{path}: refused picture number 1: a picture of {oversized.REFUSAL}" in caplog.text


@pytest.mark.parametrize("good_before", [0, 3])
@pytest.mark.parametrize("codec", CODED)
def test_a_live_stream_carries_on(tmp_path, caplog, codec, good_before):
    good, huge = CODED[codec]
    (tmp_path / "stream").write_bytes(good * good_before + huge + good * 3)
    source = Command("camera/image", ["cat", str(tmp_path / "stream")], format=codec)
    images = [message for message in source.read(Clock()) if message.kind == "image"]
    assert len(images) == good_before + 3
    assert f"refused picture number 1: a picture of {oversized.REFUSAL}" in caplog.text


@contextmanager
def serving(data):
    """Gives a URL at which `data` is a live stream, of unknown length."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(data)

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}/video"
        server.shutdown()


def live_stream(folder, suffix, packets):
    """The bytes of H.264 in that container, without the duration that a file states."""
    data = oversized.write_video(folder / f"a.{suffix}", "h264", packets).read_bytes()
    return data.replace(b"duration", b"whatever")


def test_a_network_streams_own_decoder_has_the_limit():
    with serving(CODED["h264"][1] * 30) as url:
        reader = StreamConnection(url, "video", "camera").open_first()
        with closing(reader), pytest.raises(WireError, match=oversized.REFUSAL):
            decode_packet(reader.codec, next(reader.read(Clock())).packet)


@pytest.mark.parametrize("suffix", ["flv", "mpg", "ts"])
def test_a_network_stream_counts_a_huge_picture_as_refused_and_plays_on(tmp_path, caplog, suffix):
    good, huge = CODED["h264"]
    decoder = LivePictureDecoder("a/image", CameraClock().add_stream())
    with (
        serving(live_stream(tmp_path, suffix, [good] * 9 + [huge] + [good] * 90)) as url,
        closing(StreamConnection(url, "video", "camera").open_first()) as reader,
    ):
        packets = enumerate(itertools.islice(reader.read(Clock()), 19), 1)
        evenly = (p._replace(time_ns=None, arrival_ns=n * 40_000_000) for n, p in packets)
        images = [image for packet in evenly for image in decoder.decode(reader, packet)]
    assert len(images) >= 16  # The decoder may still hold the last two.
    assert f"refused picture number 1: a picture of {oversized.REFUSAL}" in caplog.text


@pytest.mark.parametrize("codec", ["libx264", "mpeg2video"])
@pytest.mark.slow
def test_a_program_stream_with_many_pictures_in_a_pack_loses_none(tmp_path, codec):
    source = "-f", "lavfi", "-i", "testsrc=s=64x48:r=25:d=2", "-pix_fmt", "yuv420p"
    path = ffmpeg(*source, "-c:v", codec, "-f", "mpeg", tmp_path / "a.mpg")
    decoder = LivePictureDecoder("a/image", CameraClock().add_stream())
    with (
        serving(path.read_bytes()) as url,
        closing(StreamConnection(url, "video", "camera").open_first()) as reader,
    ):
        decoder.prepare(reader)
        packets = enumerate(itertools.islice(reader.read(Clock()), 45), 100)
        evenly = (packet._replace(arrival_ns=n * 40_000_000) for n, packet in packets)
        messages = [message for packet in evenly for message in decoder.decode(reader, packet)]
    stamps_ns = [message.stamp_ns for message in messages if message.kind == "image"]
    assert len(stamps_ns) >= 43  # The decoder may still hold the last two.
    assert np.diff(stamps_ns).min() > 0


@pytest.mark.parametrize("suffix", ["flv", "mpg"])
def test_a_network_stream_without_a_header_is_opened_in_little_memory(tmp_path, suffix):
    with serving(live_stream(tmp_path, suffix, [CODED["h264"][1]] * 30)) as url:
        peak_kb = subprocess.check_output(python_command(OPEN_STREAM, url), text=True)
    assert int(peak_kb) < 300_000


@pytest.mark.parametrize(("codec", "format"), [("mjpeg", "jpeg"), ("h264", "h264")])
def test_a_flood_of_huge_packets_is_counted_in_few_lines(caplog, codec, format):
    good, huge = (Packet("a", np.frombuffer(data, np.uint8), 1, format) for data in CODED[codec])
    decoder = PacketDecoder()
    decoded = [decoder.decode(packet) is not None for packet in [good, *[huge] * 8, good]]
    assert decoded == [True, *[False] * 8, True]
    assert [line.split(": ")[1][-1] for line in caplog.messages] == ["1", "2", "4", "8"]


def test_a_picture_from_another_host_is_refused_by_topic():
    data = np.frombuffer(oversized.png(), np.uint8)
    with pytest.raises(WireError, match=f"camera/image: a picture of {oversized.REFUSAL}"):
        coding.decode(Packet("coded", data, 1, "png", meta={"encoding": "bgr8"}), "camera/image")


@pytest.mark.parametrize(("rate_hz", "channels"), [(1, 1), (10**9, 1), (16_000, 100)])
def test_absurd_sound_is_refused_by_name(tmp_path, rate_hz, channels):
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((channels, 2, rate_hz, 0, "NONE", ""))
        file.writeframes(bytes(20_000))
    with pytest.raises(InputError, match=rf"a\.wav: cannot play {channels} channels at {rate_hz}"):
        list(AudioFile("a", str(tmp_path / "a.wav")).read(Clock()))
