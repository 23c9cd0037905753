"""Against MediaMTX, and against a model of a camera for what MediaMTX cannot do."""

import contextlib
import gc
import http.server
import itertools
import signal
import threading
import time

import cv2
import numpy as np
import psutil
import pytest

import fusewire
from fusenode import Clock, InputError, Source
from fusenode.capture.network import connection
from fusenode.capture.network.stream import NetworkCamera
from fusenode.media.packets import PacketDecoder
from testbed.harness import Node, Process, error_of, eventually, free_port, take, until
from testbed.needs import program
from testbed.network_cameras import (
    BEEP_EVERY,
    RATE_HZ,
    ModelCamera,
    Network,
    Pairs,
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


@contextlib.contextmanager
def reading(**urls):
    topics = {"camera": CAMERA, "ir": IR, "mic": MIC}
    source = NetworkCamera({topics[name]: {"source": url} for name, url in urls.items()})
    clock = Clock(0, time.time_ns() - time.monotonic_ns())
    with contextlib.closing(source.read(clock)) as messages:
        yield source, messages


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


def test_two_late_sessions_of_a_real_server_join_after_either_is_cut(tmp_path):
    with (
        ModelCamera() as camera,
        mediamtx(tmp_path, relaying=camera) as port,
        Network(port, 0.05) as near,
        Network(port, 0.35) as far,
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
        pairs = Pairs(images)
        for network in (None, far, near):
            if network:
                network.cut()
            skews, stated = np.transpose(pairs.after(time.time_ns() + 10**9, 25))
            assert np.abs(skews - stated).max() < 1
            assert np.percentile(np.abs(skews), 80) <= 1, skews  # a busy machine skips some


@pytest.mark.parametrize(("video", "sound"), [("h264", "aac"), ("h265", "g711")])
def test_pictures_and_sound_keep_the_least_delay_through_new_delays_and_a_clock_step(video, sound):
    with (
        ModelCamera(video, sound) as camera,
        Network(camera.port, 0.2) as sounds,
        Network(camera.port, 0.3) as far,
        reading(
            camera=url_of(camera.port, "visible"),
            ir=url_of(far.port, "thermal"),
            mic=url_of(sounds.port, "visible"),
        ) as (source, messages),
    ):
        heard = first(30, messages, IR)[-1:]
        far.delay_s = 0.1
        far.cut()
        sounds.cut()
        while source.status()[MIC]["reconnects"] == 0 or source.status()[MIC]["lag_ms"] == 0:
            heard.append(next(messages))
        heard += first(15, messages, IR)
        camera.clock_error_s += 0.6
        end_ns = time.time_ns() + 1_500_000_000
        heard += itertools.takewhile(lambda message: message.stamp_ns < end_ns, messages)
    images = [message for message in heard if message.kind == "image"]
    assert {image.topic for image in images} == {CAMERA, IR}
    assert max(abs(lateness_frames(camera, image)) for image in images) < 1
    blocks = [m for m in heard if m.kind == "audio" and m.stamp_ns > end_ns - 1_500_000_000]
    loud = [b for b in blocks if np.abs(b.data).max() > (0.3 if sound == "aac" else 9000)]
    beeps = np.array([camera.number_at(block.stamp_ns) for block in loud])
    assert np.abs((beeps + 2) % BEEP_EVERY - 2).max() < 1.5


@pytest.mark.parametrize("video", ["h264", "h264-b"])
def test_without_reports_arrivals_time_the_pictures_and_packets_repeat_them(video):
    with (
        ModelCamera(video, report_s=None) as camera,
        reading(camera=url_of(camera.port, "visible")) as (source, messages),
    ):
        heard = list(itertools.islice(messages, 50))
        assert source.status()[CAMERA]["timed_by"] == "arrival"
    images = [message for message in heard if message.kind == "image"]
    assert max(abs(lateness_frames(camera, image)) for image in images[10:]) < 1
    decoder = PacketDecoder()
    again = filter(None, (decoder.picture(m) for m in heard if m.kind == "packet"))
    replayed = {image.stamp_ns: number_in(image.data) for image in again}
    assert all(replayed[image.stamp_ns] == number_in(image.data) for image in images[:-1])


def test_a_stream_that_is_down_is_waited_for_and_a_silent_one_is_given_up(monkeypatch):
    monkeypatch.setattr(connection, "SILENCE_S", 0.5)
    with ModelCamera() as camera, Network(camera.port) as network:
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


def test_after_a_pause_the_stale_frames_keep_their_times_and_are_soon_gone(tmp_path):
    with (
        ModelCamera(report_s=0.1) as camera,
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
    monkeypatch.setattr(Source, "patience_s", 0.2)
    with (
        ModelCamera() as camera,
        reading(camera=url_of(camera.port, "visible")) as (source, messages),
    ):
        assert source.patience_s == 0.2
        next(messages)
        assert source.patience_s == np.inf
        eventually(lambda: source.patience_s == 0.2)


def test_what_decoding_cannot_keep_up_with_is_shed():
    with (
        ModelCamera() as camera,
        reading(camera=url_of(camera.port, "visible")) as (source, messages),
    ):
        before = first(1, messages, CAMERA)[0]
        time.sleep(1.6)
        after = first(1, messages, CAMERA)[0]
    assert source.status()[CAMERA]["shed"] >= 0.5 * RATE_HZ
    assert after.stamp_ns - before.stamp_ns > 500_000_000
    assert abs(lateness_frames(camera, after)) < 2


def test_reconnecting_leaks_no_descriptor_or_thread(monkeypatch):
    monkeypatch.setattr(connection, "RETRY_S", 0.01)
    process, counts = psutil.Process(), []
    with (
        ModelCamera(sound="aac") as camera,
        Network(camera.port) as network,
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
    gaps_ms = np.diff([image.stamp_ns for image in images]) / np.diff([i.seq for i in images]) / 1e6
    assert np.median(gaps_ms) == pytest.approx(40, abs=0.5)
    assert np.abs(np.fft.rfft(sound)).argmax() == 440


def test_a_wrong_path_and_a_missing_track_are_errors(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "MISSING_GRACE_S", 0.3)
    with ModelCamera(report_s=0.1) as camera, mediamtx(tmp_path, relaying=camera) as port:
        with pytest.raises(InputError, match="no stream at that path"):
            NetworkCamera({CAMERA: {"source": url_of(port, "typo")}})
        with pytest.raises(InputError, match="holds no sound"):
            NetworkCamera({MIC: {"source": url_of(port, "thermal")}})


def test_a_login_that_turns_bad_is_tried_ever_more_rarely_and_that_is_no_hang(monkeypatch):
    monkeypatch.setattr(connection, "_HUNG_S", 0.2)
    waits_s, stop = [], threading.Event()
    with ModelCamera(login="me:new") as camera:
        stream = connection.Connection(url_of(camera.port, "visible", "me:old"), "video", "camera")

        def wait(duration_s):
            waits_s.append(duration_s)
            if len(waits_s) == 4:
                stop.set()

        monkeypatch.setattr(stop, "wait", wait)
        stream.run(Clock(0, 0), print, stop)
    time.sleep(0.3)
    assert waits_s == pytest.approx([5, 60, 600, 600], abs=3)
    assert not stream.is_hung


def test_a_devices_option_is_refused_for_a_stream():
    url = url_of(free_port(), "cam")
    assert "no option 'size'" in error_of("run", "--camera", url, "--camera-size", "640x480")


class MotionJpeg(http.server.BaseHTTPRequestHandler):
    """Ten frames a second, where FFmpeg would guess 25."""

    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        with contextlib.suppress(ConnectionError):
            while True:
                sent_at = np.full((48, 64), int(time.time() * 10) % 250, np.uint8)
                jpeg = cv2.imencode(".jpg", sent_at)[1].tobytes()
                head = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
                self.wfile.write(head % len(jpeg) + jpeg + b"\r\n")
                time.sleep(0.1)


def test_motion_jpeg_over_http_is_stamped_when_it_was_sent():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), MotionJpeg) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}/video"
        with Node("run", "--camera", url) as node, node.subscribe("camera/image") as frames:
            images = take(frames, 30)
        server.shutdown()
    errors = [(i.stamp_ns // 10**8 - int(i.data.flat[0]) + 125) % 250 - 125 for i in images]
    assert np.abs(errors).max() <= 3
