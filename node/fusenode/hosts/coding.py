"""Compresses pictures into packets and back, for a link or a recording."""

import cv2
import numpy as np

from fusewire import Image, Message, Packet, WireError
from fusewire.coded_pictures import decode_picture
from fusewire.limits import OverLimit
from fusewire.messages import ENCODINGS

_JPEG_QUALITY = 92


def suits_jpeg(message: Message) -> bool:
    """Thermal counts, depths and variances must never be compressed with loss."""
    return isinstance(message, Image) and message.encoding in ("mono8", "bgr8")


def encode(image: Message, topic: str, *, lossy: bool) -> Packet:
    assert isinstance(image, Image)
    if lossy and suits_jpeg(image):
        format = "jpeg"
        coded = cv2.imencode(".jpg", image.data, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])[1]
    else:
        format, pixels = "png", image.data
        if (
            pixels.dtype == np.float32
        ):  # PNG has no floats, so each is stored as four 8-bit channels
            pixels = pixels[..., np.newaxis].view(np.uint8)
        coded = cv2.imencode(".png", pixels)[1]
    meta = image.meta | {"encoding": image.encoding}
    return Packet(
        topic, coded.ravel(), image.stamp_ns, format, meta=meta, epoch=image.epoch, seq=image.seq
    )


def decode(packet: Message, topic: str) -> Image:
    meta = dict(packet.meta)
    encoding = str(meta.pop("encoding", ""))
    try:
        is_packet = isinstance(packet, Packet)
        pixels = decode_picture(packet.data, cv2.IMREAD_UNCHANGED) if is_packet else None
    except OverLimit as error:
        raise OverLimit(f"{topic}: {error}") from None
    if pixels is None or encoding not in ENCODINGS:
        raise WireError(f"{packet.topic} holds no picture")
    if ENCODINGS[encoding][0] == "float32":
        pixels = pixels.view(np.float32)[..., 0]
    return Image(
        topic, pixels, packet.stamp_ns, encoding, meta=meta, epoch=packet.epoch, seq=packet.seq
    )
