"""Recognises files whose writer stopped before it had completed their headers."""

import re
import struct
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

_MAX_CHUNKS = 1000
_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")


def is_wav_longer_than_stated(path: Path) -> bool:
    """Whether the file is a WAV whose samples continue after the length in its header."""
    size = path.stat().st_size
    with path.open("rb") as file:
        if not re.fullmatch(rb"RIFF....WAVE", file.read(12), re.DOTALL):
            return False
        for _ in range(_MAX_CHUNKS):
            if len(header := file.read(8)) < 8:
                break
            name, length = struct.unpack("<4sI", header)
            end = file.seek(length + length % 2, 1)
            if name == b"data" and end + 8 < size:
                # Only another chunk, or an ID3 tag, may follow the samples.
                name, length = struct.unpack("<4sI", file.read(8))
                is_chunk = _CHUNK_NAME.fullmatch(name) and end + length <= size
                return not (is_chunk or name.startswith((b"ID3", b"TAG")))
    return False


def is_mp4_without_index(path: Path) -> bool:
    """Whether the file is an MP4 or a MOV that has samples, but no `moov` box to describe them."""
    boxes = list(islice(_box_names(path), _MAX_CHUNKS))
    return b"mdat" in boxes and b"moov" not in boxes


def _box_names(path: Path) -> Iterator[bytes]:
    size, start = path.stat().st_size, 0
    with path.open("rb") as file:
        while start + 16 <= size:
            file.seek(start)
            length, name, long_length = struct.unpack(">I4sQ", file.read(16))
            yield name
            start += (long_length if length == 1 else length) or size  # 0 means all the rest.
