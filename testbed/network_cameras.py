"""A mock RTSP camera with two streams, a proxy that delays and cuts connections, and MediaMTX."""

import base64
import contextlib
import functools
import itertools
import queue
import random
import re
import socket
import socketserver
import struct
import threading
import time

import av
import numpy as np

from testbed.harness import Process, eventually, free_port
from testbed.needs import program

RATE_HZ = 25
FRAMES = 256  # and then the counter starts again
KEY_EVERY = 8
BEEP_EVERY = 32  # frames
_MAX_PAYLOAD = 200  # small, so that key frames come in fragments
_NTP_EPOCH_S = 2_208_988_800


def counter(number, size=(128, 96)):
    """Returns a picture that shows the number's eight bits as dark and bright bars."""
    bits = np.unpackbits(np.uint8([number % FRAMES]))
    return np.tile(np.repeat(40 + 170 * bits, size[0] // 8), (size[1], 1))


def number_in(pixels):
    """Reads the number back from a picture that `counter` drew."""
    row = np.atleast_3d(pixels)[len(pixels) // 2, :, 0]
    return int(np.packbits(row[len(row) // 16 :: len(row) // 8] > 125)[0])


def frames_apart(first, second):
    """Returns `first` minus `second`, allowing for the counter's wrapping around."""
    return (first - second + FRAMES // 2) % FRAMES - FRAMES // 2


class RtpTrack:
    """`units` holds (sending time, presentation time, payloads) for one cycle of the counter."""

    def __init__(self, kind, rate_hz, description, units):
        self.rate_hz, self.units = rate_hz, units
        self.payload_type = 0 if description.startswith("PCMU") else 96
        self.sdp = (
            f"m={kind} 0 RTP/AVP {self.payload_type}\r\na=control:{kind}\r\n"
            f"a=rtpmap:{self.payload_type} {description}\r\n"
        )


@functools.cache
def video_track(codec):
    """Encodes the counter. `codec` is "h264", "h265", or "h264-b" for B-frames."""
    hevc, b_frames = codec == "h265", 2 * codec.endswith("-b")
    encoder = av.CodecContext.create("libx265" if hevc else "libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.framerate = 128, 96, "yuv420p", RATE_HZ
    settings = f"keyint={KEY_EVERY}:bframes={b_frames}:b-adapt=0:scenecut=0:open-gop=0"
    encoder.options = {
        "preset": "ultrafast",
        **({"x265-params": f"{settings}:log-level=none"} if hevc else {"x264-params": settings}),
    }
    packets = []
    for number in range(FRAMES):
        frame = av.VideoFrame.from_ndarray(counter(number), "gray").reformat(format="yuv420p")
        frame.pts = number
        packets += encoder.encode(frame)
    packets += encoder.encode()
    newest = itertools.accumulate((packet.pts for packet in packets), max)
    units = [
        (sent / RATE_HZ, packet.pts / RATE_HZ, list(_payloads(bytes(packet), hevc)))
        for sent, packet in zip(newest, packets, strict=True)
    ]
    description = "H265/90000" if hevc else "H264/90000\r\na=fmtp:96 packetization-mode=1"
    return RtpTrack("video", 90_000, description, units)


def _payloads(picture, hevc):
    """Splits a picture into RTP payloads, as RFC 6184 and RFC 7798 describe."""
    for nal in re.split(b"\0?\0\0\1", picture)[1:]:
        if len(nal) <= _MAX_PAYLOAD:
            yield nal
            continue
        if hevc:
            head, kind, body = bytes([49 << 1, nal[1]]), nal[0] >> 1, nal[2:]
        else:
            head, kind, body = bytes([nal[0] & 0xE0 | 28]), nal[0] & 31, nal[1:]
        step = _MAX_PAYLOAD // 2
        for start in range(0, len(body), step):
            flags = 0x80 * (start == 0) | 0x40 * (start + step >= len(body))
            yield head + bytes([flags | kind]) + body[start : start + step]


@functools.cache
def sound_track(codec):
    """In "g711" or "aac": silence, with a beep during every 32nd frame."""
    rate_hz, count = (8000, 160) if codec == "g711" else (16_000, 1024)
    index = np.arange(FRAMES * rate_hz // RATE_HZ)
    beeps = np.sin(index * 2 * np.pi * 440 / rate_hz) * (
        index * RATE_HZ // rate_hz % BEEP_EVERY == 0
    )
    encoder = av.CodecContext.create("pcm_mulaw" if codec == "g711" else "aac", "w")
    encoder.sample_rate, encoder.layout = rate_hz, "mono"
    encoder.format = "s16" if codec == "g711" else "fltp"
    packets = []
    for start, block in enumerate((beeps * 20_000).astype(np.int16).reshape(-1, 1, count)):
        frame = av.AudioFrame.from_ndarray(block, layout="mono")
        frame.sample_rate, frame.pts = rate_hz, start * count
        packets += encoder.encode(frame)
    coded = [bytes(packet) for packet in packets + encoder.encode() if packet.pts >= 0]
    description = "PCMU/8000"
    if codec == "aac":  # RFC 3640
        coded = [struct.pack(">HH", 16, len(data) << 3) + data for data in coded]
        description = (
            "MPEG4-GENERIC/16000/1\r\na=fmtp:96 streamtype=5;profile-level-id=1;mode=AAC-hbr;"
            "sizelength=13;indexlength=3;indexdeltalength=3;config=1408"
        )
    step_s = count / rate_hz
    units = [((n + 1) * step_s, n * step_s, [data]) for n, data in enumerate(coded)]
    return RtpTrack("audio", rate_hz, description, units)


class _ThreadedServer(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)
        self.port = self.server_address[1]
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class MockRtspCamera(_ThreadedServer):
    """Serves /visible, with sound, and /thermal. Both show the same counter at the same moment.

    Its clock is `clock_error_s` off. With `report_s=None` it sends no sender reports.
    """

    def __init__(self, video="h264", sound="g711", report_s=0.5, login=None):
        self.paths = {
            "visible": {"video": video_track(video), "audio": sound_track(sound)},
            "thermal": {"video": video_track(video)},
        }
        self.report_s, self.login, self.clock_error_s = report_s, login, -86_400 * 400.3
        self.start_s, self.bad_logins = time.monotonic(), 0
        super().__init__(_RtspHandler)

    def number_at(self, stamp_ns):
        """What the counter showed, for a stamp in Unix time."""
        return (stamp_ns / 1e9 - time.time() + time.monotonic() - self.start_s) * RATE_HZ


class _RtspHandler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        self.sending, self.playing = threading.Lock(), {}
        with contextlib.suppress(OSError):
            while first := self.rfile.read(1):
                if first == b"$":  # a receiver report
                    self.rfile.read(struct.unpack(">xH", self.rfile.read(3))[0])
                    continue
                lines = iter(lambda: self.rfile.readline().strip().decode(), "")
                request = first.decode() + "\n".join(lines)
                status, headers, body = self.answer(request)
                sequence = re.search(r"CSeq: \d+", request)[0]
                head = [f"RTSP/1.0 {status}", sequence, f"Content-Length: {len(body)}", *headers]
                self.send("\r\n".join([*head, "", body]).encode())
                for channel, track in self.playing.items() if request.startswith("PLAY") else ():
                    threading.Thread(target=self.play, args=(channel, track), daemon=True).start()

    def answer(self, request):
        method, url = request.split()[:2]
        login, path = self.server.login, re.match(r"rtsp://[^/]*/?(\w*)", url)[1]
        if login and base64.b64encode(login.encode()).decode() not in request:
            self.server.bad_logins += "Authorization" in request
            return "401 Unauthorized", ['WWW-Authenticate: Basic realm="camera"'], ""
        if not (tracks := self.server.paths.get(path)):
            return "404 Not Found", [], ""
        if method == "DESCRIBE":
            sdp = "v=0\r\no=- 0 0 IN IP4 127.0.0.1\r\ns=-\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n"
            sdp += "".join(track.sdp for track in tracks.values())
            return "200 OK", ["Content-Type: application/sdp", f"Content-Base: {url}/"], sdp
        if method == "SETUP":
            channel = int(re.search(r"interleaved=(\d+)", request)[1])
            self.playing[channel] = tracks[url.rpartition("/")[2]]
            transport = f"Transport: RTP/AVP/TCP;unicast;interleaved={channel}-{channel + 1}"
            return "200 OK", ["Session: 1", transport], ""
        return "200 OK", ["Session: 1"] * (method != "OPTIONS"), ""

    def play(self, channel, track):
        camera, sequence, origin = self.server, itertools.count(), random.getrandbits(32)
        begun_s, turn_s = time.monotonic() - camera.start_s, FRAMES / RATE_HZ
        report_at_s = begun_s + random.uniform(0, camera.report_s or 0)

        def ticks(time_s):
            return (origin + round(time_s * track.rate_hz)) % 2**32

        def send(channel, packet):
            self.send(struct.pack(">cBH", b"$", channel, len(packet)) + packet)

        with contextlib.suppress(OSError):
            for turn in itertools.count(int(begun_s / turn_s)):
                for sent_s, time_s, payloads in track.units:
                    if (sent_s := sent_s + turn * turn_s) < begun_s:
                        continue
                    time.sleep(max(camera.start_s + sent_s - time.monotonic(), 0))
                    if camera.report_s and sent_s >= report_at_s:
                        report_at_s += camera.report_s
                        ntp = round((1.8e9 + _NTP_EPOCH_S + camera.clock_error_s + sent_s) * 2**32)
                        report = 0x80, 200, 6, origin, ntp, ticks(sent_s)
                        send(channel + 1, struct.pack(">BBHIQI8x", *report))
                    for left, payload in zip(reversed(range(len(payloads))), payloads, strict=True):
                        kind = track.payload_type | 0x80 * (left == 0)
                        head = 0x80, kind, next(sequence) % 2**16, ticks(time_s + turn * turn_s)
                        send(channel, struct.pack(">BBHII", *head, origin) + payload)

    def send(self, data):
        with self.sending:
            self.request.sendall(data)


class DelayingProxy(_ThreadedServer):
    """A TCP proxy that holds back what the server sends by `delay_s`."""

    def __init__(self, server_port, delay_s=0.0):
        self.server_port, self.delay_s = server_port, delay_s
        self.is_up = True
        self.connections = set()
        self.passing = threading.Event()  # clear it for a silence
        self.passing.set()
        super().__init__(_ProxyHandler)

    def cut(self):
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *error):
        super().__exit__(*error)
        self.passing.set()
        self.cut()


class _ProxyHandler(socketserver.BaseRequestHandler):
    def handle(self):
        network, client, delayed = self.server, self.request, queue.SimpleQueue()

        def pump(source, take):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    take(data)
            delayed.put(None)

        def hold(data):
            delayed.put((time.monotonic() + network.delay_s, data))

        address = "127.0.0.1", network.server_port
        with contextlib.suppress(OSError), socket.create_connection(address) as server:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            network.connections.add(client)
            for arguments in ((client, server.sendall), (server, hold)):
                threading.Thread(target=pump, args=arguments, daemon=True).start()
            try:
                while network.is_up and (held := delayed.get()):
                    time.sleep(max(held[0] - time.monotonic(), 0))
                    network.passing.wait()
                    client.sendall(held[1])
            finally:
                network.connections.discard(client)
                server.shutdown(socket.SHUT_RDWR)


def url_of(port, path, login=""):
    return f"rtsp://{login and login + '@'}127.0.0.1:{port}/{path}"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def is_streaming(port, path):
    with socket.create_connection(("127.0.0.1", port)) as probe:
        probe.sendall(f"DESCRIBE {url_of(port, path)} RTSP/1.0\r\nCSeq: 1\r\n\r\n".encode())
        return b"200 OK" in probe.recv(100)


@contextlib.contextmanager
def mediamtx(folder, port=None, relaying=None, settings=""):
    """Runs MediaMTX and gives its port. It accepts any publisher, and can relay a mock camera."""
    port, paths = port or free_port(), list(relaying.paths if relaying else ())
    lines = ["logLevel: error", f"rtspAddress: 127.0.0.1:{port}", "rtspTransports: [tcp]"]
    lines += [f"{protocol}: no" for protocol in ("rtmp", "hls", "webrtc", "srt")]
    lines += [settings, "paths:", "  all_others:"]
    for path in paths:
        source = f"source: '{url_of(relaying.port, path)}', rtspTransport: tcp"
        lines.append(f"  {path}: {{{source}, useAbsoluteTimestamp: true}}")
    (folder / "server.yml").write_text("\n".join(lines))
    with Process([program("mediamtx"), "server.yml"], cwd=folder):
        eventually(lambda: is_listening(port) and all(is_streaming(port, path) for path in paths))
        yield port


class FusedPairs:
    """Finds out which input frames a node has fused, by the counters that they show."""

    def __init__(self, subscriber):
        self._subscriber, self._numbers = subscriber, {}

    def next(self, timeout_s=60):
        """Returns the next picture fused from both inputs, and how many frames older its IR is."""
        deadline_s = time.monotonic() + timeout_s
        while True:
            image = self._subscriber.receive(max(deadline_s - time.monotonic(), 0))
            if "inputs" not in image.meta:
                self._numbers[image.topic, image.seq] = number_in(image.data)
                continue
            numbers = [self._numbers.get(used) for used in image.meta["inputs"].items()]
            if len(numbers) == 2 and None not in numbers:
                return image, frames_apart(*numbers)

    def after(self, stamp_ns, count):
        """The true and the stated skew, in frames, of `count` pairs that were captured later."""
        fresh = (
            (skew, image.meta["skew_ns"] / 1e9 * RATE_HZ)
            for image, skew in iter(self.next, None)
            if image.stamp_ns - max(image.meta["skew_ns"], 0) > stamp_ns
        )
        return list(itertools.islice(fresh, count))
