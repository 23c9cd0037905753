"""Unpacks a bag's chunk or message within a limit. A few hundred bytes can unpack to gigabytes."""

import bz2
from io import BytesIO
from typing import Any

from fusewire.limits import MAX_UNPACKED_BYTES, OverLimit

_PIECE_BYTES = 16 << 20
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def unpack(packed: bytes | memoryview) -> bytes:
    """Takes bzip2, LZ4 or Zstandard. Content larger than a piece is measured before it is kept."""
    stream = _open(packed)
    first: bytes = stream.read(_PIECE_BYTES)
    size = len(first)
    while piece := stream.read(_PIECE_BYTES):
        size += len(piece)
        if size > MAX_UNPACKED_BYTES:
            raise OverLimit(
                f"{len(packed)} bytes unpack to more than the limit of {MAX_UNPACKED_BYTES >> 20} "
                "MB; record with smaller chunks, or without compression"
            )
    return first if size == len(first) else bytes(_open(packed).read(size))


def _open(packed: bytes | memoryview) -> Any:
    import lz4.frame
    import zstandard

    start = bytes(packed[:4])
    if start == _ZSTD_MAGIC:
        return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
    return (bz2 if start.startswith(b"BZh") else lz4.frame).open(BytesIO(packed))
