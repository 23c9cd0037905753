"""Tiny inputs that claim to be huge pictures."""

import struct
import zlib
from fractions import Fraction

import av
import cv2
import numpy as np

SIDE = 16_000  # over our limit, but under those that OpenCV and FFmpeg have of their own
REFUSAL = f"{SIDE}x{SIDE} pixels is over the limit of 120 megapixels"
GOOD_SIDE = 64


def good(suffix):
    return cv2.imencode(suffix, np.zeros((GOOD_SIDE, GOOD_SIDE, 3), np.uint8))[1].tobytes()


def jpeg(width=SIDE, height=SIDE):
    data = bytearray(good(".jpg"))
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, height, width)
    return bytes(data)


def png():
    data = bytearray(good(".png"))
    struct.pack_into(">II", data, 16, SIDE, SIDE)
    struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    return bytes(data)


def good_h264():
    """One key frame, with its parameter sets."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height, encoder.pix_fmt = GOOD_SIDE, GOOD_SIDE, "yuv420p"
    encoder.options = {"profile": "baseline", "tune": "zerolatency", "g": "1"}
    planes = np.zeros((GOOD_SIDE * 3 // 2, GOOD_SIDE), np.uint8)
    return bytes(encoder.encode(av.VideoFrame.from_ndarray(planes, "yuv420p"))[0])


def h264():
    """The same key frame behind another sequence parameter set (H.264, section 7.3.2.1)."""
    blocks = SIDE // 16
    side = "0" * (blocks.bit_length() - 1) + f"{blocks:b}"
    bits = f"{0x42C03E:024b}" + "1" + "1" + "011" + "010" + "0" + side + side + "1100" + "1"
    bits += "0" * (-len(bits) % 8)
    frame = good_h264()
    rest = frame[frame.index(b"\0\0\0\1\x68") :]
    return b"\0\0\0\1\x67" + int(bits, 2).to_bytes(len(bits) // 8) + rest


def write_video(path, codec, packets):
    """The container itself states a harmless size."""
    with av.open(path, "w") as container:
        track = container.add_stream(codec, 25)
        track.width = track.height = GOOD_SIDE
        track.pix_fmt = "yuvj420p" if codec == "mjpeg" else "yuv420p"
        for number, data in enumerate(packets):
            packet = av.Packet(data)
            packet.stream, packet.time_base, packet.is_keyframe = track, Fraction(1, 25), True
            packet.pts = packet.dts = number
            container.mux(packet)
    return path
