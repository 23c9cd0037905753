"""Writes FLIR radiometric files of known temperatures."""

import struct

import cv2
import numpy as np

R1, R2, B, F, OFFSET = 17837.5, 0.0123, 1450.4, 1.0, -1143


def counts_of(celsius, emissivity=1.0, reflected_celsius=20.0):
    """What the camera measures of a surface at no distance."""
    own, reflected = (
        R1 / (R2 * (np.exp(B / (np.asarray(value, float) + 273.15)) - F)) - OFFSET
        for value in (celsius, reflected_celsius)
    )
    return np.rint(emissivity * own + (1 - emissivity) * reflected).astype(np.uint16)


def frame(counts, *, order="<", png=None, emissivity=1.0, time_ms=0, photo=None, placement=None):
    """A .fff file. `png` is "right" or "swapped", and `placement` is (width ratio, x, y)."""

    def picture(pixels, body):
        return struct.pack(order + "3H26x", 2, *pixels.shape[1::-1]) + bytes(body)

    if png:
        body = cv2.imencode(".png", counts.byteswap() if png == "swapped" else counts)[1]
    else:
        body = counts.astype(order + "u2").tobytes()
    info = bytearray(0x470)
    for layout, offset, *values in [
        ("H", 0, 2),
        ("6f4xf", 0x20, emissivity, 0, 293.15, 293.15, 293.15, 1, 0.5),
        ("3f", 0x58, R1, B, F),
        ("5f", 0x70, 0.006569, 0.01262, -0.002276, -0.00667, 1.9),
        ("if", 0x308, OFFSET, R2),
        ("II", 0x384, 1_700_000_000 + time_ms // 1000, time_ms % 1000),
    ]:
        struct.pack_into(order + layout, info, offset, *values)
    records = {0x20: bytes(info), 0x01: picture(counts, body)}
    if photo is not None:
        records[0x0E] = picture(photo, cv2.imencode(".jpg", photo)[1])
    if placement:
        records[0x2A] = struct.pack("<fhh8x", *placement)
    head = b"FFF\0" + struct.pack(order + "16x3I32x", 100, 64, len(records))
    offset = 64 + 32 * len(records)
    for kind, record in records.items():
        head += struct.pack(order + "H10xII12x", kind, offset, len(record))
        offset += len(record)
    return head + b"".join(records.values())


def jpeg(counts, **options):
    """A radiometric JPEG, whose preview is black."""
    inner = frame(counts, **options)
    pieces = [inner[start : start + 9000] for start in range(0, len(inner), 9000)]
    segments = b"".join(
        struct.pack(">HH5s3B", 0xFFE1, len(piece) + 10, b"FLIR", 1, n, len(pieces) - 1) + piece
        for n, piece in enumerate(pieces)
    )
    preview = cv2.imencode(".jpg", np.zeros((24, 32, 3), np.uint8))[1].tobytes()
    return preview[:2] + segments + preview[2:]
