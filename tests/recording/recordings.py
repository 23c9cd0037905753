"""Small recordings, made by the real recorder without a node."""

from fractions import Fraction

import av
import numpy as np

from fusenode.recording.reader import own_recording
from fusenode.recording.recorder import Recorder
from fusewire import Audio, Image, Packet
from testbed.harness import texture

START_NS, PERIOD_NS = 1_800_000_000 * 10**9, 50_000_000
OUTPUTS = {"camera/image": "image", "ir/image": "image", "mic/audio": "audio"}
NODE = {
    "launch": {},
    "sensors": ["camera/image", "ir/image"],
    "parts": {"rig": {"role": "source", "inputs": [], "outputs": OUTPUTS}},
}


def rig(frames, size=(64, 48)):
    """Twenty moments a second, each with an IR frame, a camera frame and a block of sound."""
    random = np.random.default_rng(0)
    for seq in range(frames):
        stamp_ns, scene = START_NS + seq * PERIOD_NS, np.roll(texture(0, size), seq, axis=1)
        counts = scene.astype(np.uint16) * 20 + random.integers(
            27000, 27020, scene.shape, np.uint16
        )
        meta = {"kelvin_per_count": 0.01}
        yield Image("ir/image", counts, stamp_ns, meta=meta, epoch=7, seq=seq)
        yield Image("camera/image", np.dstack([scene, scene // 2, ~scene]), stamp_ns, seq=seq)
        yield Audio("mic/audio", random.random((400, 2), np.float32), stamp_ns, 8000, seq=seq)


def h264_packets(frames, key_every):
    codec = av.CodecContext.create("libx264", "w")
    codec.width, codec.height, codec.pix_fmt, codec.time_base = 64, 48, "yuv420p", Fraction(1, 20)
    codec.options = {"tune": "zerolatency", "g": str(key_every), "sc_threshold": "0"}
    for image in (message for message in rig(frames) if message.topic == "camera/image"):
        (coded,) = codec.encode(av.VideoFrame.from_ndarray(image.data, "bgr24"))
        data, topic = np.frombuffer(bytes(coded), np.uint8), "packets/camera/image"
        yield Packet(topic, data, image.stamp_ns, "h264", coded.is_keyframe, seq=image.seq)


def record(path, messages, **options):
    recorder = Recorder(NODE, path=str(path), **options)
    for message in messages:
        recorder.update(message, message.stamp_ns)
        recorder.poll(message.stamp_ns)
    recorder.finish()
    return path


def read(path, *topics, start_ns=0):
    recording = own_recording(path)
    return list(recording.messages(topics or recording.outputs, start_ns))


def content(messages):
    """In a form that compares exactly, topic by topic."""
    return [
        (m.topic, m.stamp_ns, m.epoch, m.seq, m.meta, m.data.dtype, m.data.shape, m.data.tobytes())
        for m in sorted(messages, key=lambda message: message.topic)
    ]
