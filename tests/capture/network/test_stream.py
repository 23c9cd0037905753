"""Network cameras, tested against MediaMTX and against a mock camera."""

import contextlib
import gc
import http.server
import itertools
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import cv2
import numpy as np
import psutil
import pytest

import fusewire
from fusenode import Clock, InputError, Source
from fusenode.capture.network import connection
from fusenode.capture.network.stream import NetworkCamera, _CameraStream
from fusenode.media.packets import PacketDecoder
from fusenode.sync.camera_clock import CameraClock
from testbed.harness import Node, Process, error_of, eventually, free_port, take, until
from testbed.needs import program
from testbed.network_cameras import (
    BEEP_EVERY,
    KEY_EVERY,
    RATE_HZ,
    DelayingProxy,
    FusedPairs,
    MockRtspCamera,
    frames_apart,
    is_streaming,
    mediamtx,
    number_in,
    url_of,
)

CAMERA, IR, MIC = "camera/image", "ir/image", "mic/audio"
FFMPEG_CAMERA = (
    "-v error -re -f lavfi -i testsrc=s=320x240:r=25 -f lavfi -i sine=440:r=8000 -pix_fmt yuv420p "
    "-g 10 -c:a pcm_alaw -f rtsp -rtsp_transport tcp"
)


@pytest.fixture(autouse=True)
def tolerate_a_slow_machine(monkeypatch):
    monkeypatch.setattr(connection, "SILENCE_S", 60)


def network_camera(**urls):
    sensors = {"camera": (CAMERA, "camera"), "ir": (IR, "thermal"), "mic": (MIC, "microphone")}
    return NetworkCamera(
        {sensors[name][0]: {"source": url, "kind": sensors[name][1]} for name, url in urls.items()}
    )


@contextlib.contextmanager
def reading(**urls):
    source = network_camera(**urls)
    clock = Clock(0, time.time_ns() - time.monotonic_ns())
    with contextlib.closing(source.read(clock)) as messages:
        yield source, messages


def captured(stream, duration_s):
    """Reads a real connection. Returns its reader and its packets.

    The tests then choose the arrival times, so that they do not depend on the machine's load.
    """
    with contextlib.closing(stream.connection.open_first()) as reader:
        stream.decoder.prepare(reader)
        packets = []
        for packet in reader.read(Clock()):
            if packet.time_ns is not None:
                packets.append(packet)
                if packet.time_ns - packets[0].time_ns > duration_s * 10**9:
                    return reader, packets
    raise AssertionError("the stream ended")


def first(count, messages, topic):
    return list(
        itertools.islice((message for message in messages if message.topic == topic), count)
    )


def lateness_frames(camera, image):
    return frames_apart(camera.number_at(image.stamp_ns), number_in(image.data))


@contextlib.contextmanager
def ffmpeg_camera(port, codec):
    arguments = [*FFMPEG_CAMERA.split(), "-c:v", *codec.split(), url_of(port, "cam")]
    with Process([program("ffmpeg"), "-nostdin", *arguments]):
        eventually(lambda: is_streaming(port, "cam"))
        yield


@pytest.mark.slow
def test_two_late_sessions_of_a_real_server_join_after_either_is_cut(tmp_path):
    with (
        MockRtspCamera() as camera,
        mediamtx(tmp_path, relaying=camera) as port,
        DelayingProxy(port, 0.05) as near,
        DelayingProxy(port, 0.35) as far,
        Node(
            *("run", "--no-align", "--camera", url_of(near.port, "visible")),
            *("--ir", url_of(far.port, "thermal")),
        ) as node,
        fusewire.Subscriber(
            CAMERA, IR, "fused/image", endpoint=node.endpoint, keep_all=True
        ) as images,
    ):

        def has_reports(parts):
            streams = parts["camera+ir"]["status"].values()
            return [stream["timed_by"] for stream in streams] == ["camera"] * 2

        node.parts_when(has_reports)
        pairs = FusedPairs(images)
        for network in (None, far, near):
            if network:
                network.cut()
            skews, stated = np.transpose(pairs.after(time.time_ns() + 10**9, 25))
            assert np.abs(skews - stated).max() < 1


@pytest.mark.parametrize(("video", "sound"), [("h264", "aac"), ("h265", "g711")])
def test_pictures_and_sound_keep_the_least_delay_through_new_delays_and_a_clock_step(video, sound):
    cut_s, step_s, end_s = 1.5, 3.0, 4.5
    delays_s = {CAMERA: (0, 0), IR: (0.3, 0.1), MIC: (0.2, 0.25)}  # before and after the cut
    with MockRtspCamera(video, sound, report_s=0.2) as camera, ThreadPoolExecutor() as pool:
        visible, thermal = url_of(camera.port, "visible"), url_of(camera.port, "thermal")
        clock = CameraClock()
        streams = {
            CAMERA: _CameraStream(CAMERA, clock, visible, "camera"),
            IR: _CameraStream(IR, clock, thermal, "thermal"),
            MIC: _CameraStream(MIC, clock, visible, "microphone"),
        }
        recordings = list(pool.map(captured, streams.values(), [end_s + 1] * 3))
    zero_ns = round((1.8e9 + camera.clock_error_s) * 1e9)  # the camera's clock at frame 0
    offsets_ns = [packets[-1].report_ns - zero_ns for _, packets in recordings]
    start_ns = max(r[1][0].time_ns + at for r, at in zip(recordings, offsets_ns, strict=True))
    events = []
    for topic, (reader, packets), offset_ns in zip(streams, recordings, offsets_ns, strict=True):
        block_s = {"aac": 0.064, "g711": 0.02}[sound] if topic == MIC else 0
        events.append((start_ns + round((cut_s + 0.3) * 1e9), topic, reader, None))
        for packet in packets:
            time_s = (packet.time_ns + offset_ns - start_ns) / 1e9
            if topic != CAMERA and cut_s <= time_s < cut_s + 0.4:
                continue
            delay_s = block_s + delays_s[topic][time_s > cut_s]
            arrival_ns = start_ns + round((time_s + delay_s) * 1e9)
            report_ns = packet.report_ns and packet.report_ns + 600_000_000 * (time_s > step_s)
            packet = packet._replace(arrival_ns=arrival_ns, report_ns=report_ns)
            events.append((arrival_ns, topic, reader, packet))
    messages = [
        message
        for now_ns, topic, reader, packet in sorted(events, key=lambda event: event[0])
        if packet or topic != CAMERA
        for message in streams[topic].decode(reader, packet, now_ns)
        if now_ns > start_ns + 10**9
    ]
    images = [message for message in messages if message.kind == "image"]
    assert {image.topic for image in images} == {CAMERA, IR}
    errors = [frames_apart(i.stamp_ns / 1e9 * RATE_HZ, number_in(i.data)) for i in images]
    assert np.abs(errors).max() < 1
    blocks = [m for m in messages if m.kind == "audio" and m.stamp_ns > start_ns + step_s * 1e9]
    loud = [b for b in blocks if np.abs(b.data).max() > (0.3 if sound == "aac" else 9000)]
    beeps = np.array([block.stamp_ns / 1e9 * RATE_HZ for block in loud])
    assert np.abs((beeps + 2) % BEEP_EVERY - 2).max() < 1.5


@pytest.mark.parametrize("video", ["h264", "h264-b"])
def test_without_reports_arrivals_time_the_pictures_and_packets_repeat_them(video):
    with MockRtspCamera(video, report_s=None) as camera:
        stream = _CameraStream(CAMERA, CameraClock(), url_of(camera.port, "visible"), "camera")
        reader, packets = captured(stream, 1.5)
    messages, start_ns = [], 10**12
    sent_ns = itertools.accumulate((packet.time_ns for packet in packets), max)
    for number, (packet, time_ns) in enumerate(zip(packets, sent_ns, strict=True)):
        now_ns = start_ns + time_ns + 30_000_000 * (number % 2)
        messages += stream.decode(reader, packet._replace(arrival_ns=now_ns), now_ns)
    assert stream.status()["timed_by"] == "arrival"
    images = [message for message in messages if message.kind == "image"]
    times_ns = np.array([packet.time_ns for packet in packets])
    assert all(np.abs(i.stamp_ns - start_ns - times_ns).min() < 10**6 for i in images[10:])
    offsets = [frames_apart(i.stamp_ns / 1e9 * RATE_HZ, number_in(i.data)) for i in images[10:]]
    assert np.abs(frames_apart(np.array(offsets), offsets[0])).max() < 0.1
    decoder = PacketDecoder()
    again = filter(None, (decoder.picture(m) for m in messages if m.kind == "packet"))
    replayed = {image.stamp_ns: number_in(image.data) for image in again}
    assert all(replayed[image.stamp_ns] == number_in(image.data) for image in images[:-1])


@pytest.mark.parametrize(("setup_s", "is_held_back"), [(0.12, False), (1.3, True)])
@pytest.mark.slow
def test_a_reconnection_with_another_delay_waits_for_its_late_report(setup_s, is_held_back):
    with MockRtspCamera(report_s=None) as camera:
        stream = _CameraStream(CAMERA, CameraClock(), url_of(camera.port, "visible"), "camera")
        reader, packets = captured(stream, 1)
    stream.is_fused = True

    def pictures_in(second, *, report_ns):
        """Delivers the packets again, as if the camera sent them in that second."""
        shifted = (p._replace(time_ns=p.time_ns + second * 10**9) for p in packets)
        timed = (p._replace(arrival_ns=p.time_ns + 10**12, report_ns=report_ns) for p in shifted)
        return "image" in {m.kind for p in timed for m in stream.decode(reader, p, p.arrival_ns)}

    reader.setup_s = 0.1
    pictures_in(0, report_ns=None)
    assert pictures_in(4, report_ns=None)
    assert pictures_in(8, report_ns=0)
    list(stream.decode(reader, None, 0))
    reader.setup_s = setup_s
    assert [pictures_in(s, report_ns=None) for s in (12, 16)] == [not is_held_back] * 2
    assert pictures_in(20, report_ns=0)


def test_a_stream_that_is_down_is_waited_for_and_a_silent_one_is_given_up(monkeypatch):
    monkeypatch.setattr(connection, "SILENCE_S", 2)
    with MockRtspCamera() as camera, DelayingProxy(camera.port) as network:
        network.is_up = False
        urls = {"camera": url_of(camera.port, "visible"), "mic": url_of(network.port, "visible")}
        with reading(**urls) as (source, messages):
            first(3, messages, CAMERA)
            assert source.status()[MIC]["error"].startswith("cannot read rtsp://127.0.0.1:")
            network.is_up = True
            assert "gap" not in first(1, messages, MIC)[0].meta
            network.passing.clear()
            while source.status()[MIC]["error"] is None:
                next(messages)
            network.passing.set()
            assert first(1, messages, MIC)[0].meta == {"gap": True}


@pytest.mark.slow
def test_after_a_pause_the_stale_frames_keep_their_times_and_are_soon_gone(tmp_path):
    with (
        MockRtspCamera(report_s=0.1) as camera,
        mediamtx(tmp_path, relaying=camera) as port,
        Node("run", "--camera", url_of(port, "visible")) as node,
        node.subscribe(CAMERA) as images,
    ):
        source = psutil.Process(node.running_parts()["camera"]["pid"])
        take(images, 10)
        source.send_signal(signal.SIGSTOP)
        time.sleep(2)
        source.send_signal(signal.SIGCONT)
        while time.time_ns() - (image := images.receive(15)).stamp_ns > 300_000_000:
            assert abs(lateness_frames(camera, image)) < 2
        assert abs(lateness_frames(camera, image)) < 2


def test_the_watchdog_spares_a_source_that_waits_for_its_camera_but_not_one_that_hangs(monkeypatch):
    now = SimpleNamespace(s=0.0)
    monkeypatch.setattr(
        "fusenode.capture.network.stream.time", SimpleNamespace(monotonic=lambda: now.s)
    )
    with (
        MockRtspCamera() as camera,
        reading(camera=url_of(camera.port, "visible")) as (source, messages),
    ):
        assert source.patience_s == Source.patience_s
        next(messages)
        assert source.patience_s == np.inf
        now.s += Source.patience_s
        assert source.patience_s == Source.patience_s


def test_packets_that_have_waited_too_long_are_dropped_until_a_key_frame():
    with MockRtspCamera(report_s=None) as camera:
        stream = _CameraStream(CAMERA, CameraClock(), url_of(camera.port, "visible"), "camera")
        reader, packets = captured(stream, 1.6)
    numbers = []
    for index, packet in enumerate(packets):
        packet = packet._replace(arrival_ns=10**12 + packet.time_ns)
        now_ns = packet.arrival_ns + 1_100_000_000 * (12 <= index < 22)
        messages = stream.decode(reader, packet, now_ns)
        numbers += [number_in(message.data) for message in messages if message.kind == "image"]
    assert stream.status()["shed"] == 10
    steps = frames_apart(np.array(numbers[1:]), numbers[:-1])
    assert (steps != 1).sum() == 1
    assert steps.max() > 10
    assert numbers[steps.argmax() + 1] % KEY_EVERY == 0


def test_reconnecting_leaks_no_descriptor_or_thread(monkeypatch):
    monkeypatch.setattr(connection, "RETRY_S", 0.01)
    process, counts = psutil.Process(), []
    with (
        MockRtspCamera(sound="aac") as camera,
        DelayingProxy(camera.port) as network,
        reading(mic=url_of(network.port, "visible")) as (_, messages),
    ):
        gc.disable()
        try:
            for _ in range(25):
                next(messages)
                counts.append((process.num_fds(), process.num_threads()))
                network.cut()
                next(block for block in messages if block.meta)
        finally:
            gc.enable()
    assert (np.min(counts[-8:], axis=0) <= np.max(counts[:8], axis=0)).all()


@pytest.mark.slow
def test_ffmpeg_through_a_real_server_may_start_late_and_change_its_codec(tmp_path):
    url = url_of(port := free_port(), "cam")
    with (
        Node("run", "--camera", url, "--mic", url) as node,
        node.subscribe(CAMERA) as frames,
        node.subscribe(MIC) as blocks,
    ):
        node.parts_when(lambda parts: parts["camera+mic"]["status"])
        with mediamtx(tmp_path, port):
            with ffmpeg_camera(port, "libx264 -preset ultrafast -tune zerolatency"):
                images = take(frames, 40)[15:]
                sound = np.concatenate([block.data[:, 0] for block in take(blocks, 60)])[-8000:]
            with ffmpeg_camera(port, "mpeg4 -s 160x120"):
                until(frames, lambda image: image.data.shape == (120, 160, 3))
    assert {image.data.shape for image in images} == {(240, 320, 3)}
    assert np.abs(np.fft.rfft(sound)).argmax() == pytest.approx(440, abs=20)


@pytest.mark.slow
def test_a_wrong_path_and_a_missing_track_are_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "MISSING_GRACE_S", 0.3)
    with MockRtspCamera(report_s=0.1) as camera, mediamtx(tmp_path, relaying=camera) as port:
        with pytest.raises(InputError, match="no stream at that path"):
            network_camera(camera=url_of(port, "typo"))
        with pytest.raises(InputError, match="holds no sound"):
            network_camera(mic=url_of(port, "thermal"))


@pytest.mark.slow
def test_a_devices_option_is_refused_for_a_stream():
    url = url_of(free_port(), "cam")
    assert "no option 'size'" in error_of("run", "--camera", url, "--camera-size", "640x480")


def test_motion_jpeg_over_http_is_stamped_by_its_arrival():
    """FFmpeg would invent times at 25 Hz. Here, each look at the clock moves it by 100 ms."""
    jpeg = cv2.imencode(".jpg", np.zeros((48, 64), np.uint8))[1].tobytes()
    head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
            self.end_headers()
            self.wfile.write((head + jpeg + b"\r\n") * 30)

    clock = SimpleNamespace(now_ns=itertools.count(10**8, 10**8).__next__)
    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}/video"
        stream = _CameraStream(CAMERA, CameraClock(), url, "camera")
        with contextlib.closing(stream.connection.open_first()) as reader:
            stream.decoder.prepare(reader)
            packets = itertools.islice(reader.read(clock), 20)
            messages = [m for p in packets for m in stream.decode(reader, p, p.arrival_ns)]
    stamps_ns = [message.stamp_ns for message in messages if message.kind == "image"]
    assert stamps_ns == [n * 10**8 for n in range(1, 21)]
