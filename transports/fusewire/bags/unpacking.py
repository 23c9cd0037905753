"""Decompresses a bag's data within limits, since a few hundred bytes can unpack to gigabytes."""

import bz2
import shutil
from io import BytesIO
from pathlib import Path
from typing import Any

from fusewire.errors import WireError
from fusewire.limits import MAX_UNPACKED_BYTES, OverLimit

_PIECE_BYTES = 16 << 20
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def unpack(packed: bytes | memoryview) -> bytes:
    """Unpacks bzip2, LZ4 or Zstandard. Raises OverLimit before it holds too much in memory."""
    stream = _open(packed)
    first: bytes = stream.read(_PIECE_BYTES)
    size = len(first)
    while piece := stream.read(_PIECE_BYTES):
        size += len(piece)
        if size > MAX_UNPACKED_BYTES:
            raise OverLimit(
                f"{len(packed)} bytes unpack to more than the limit of {MAX_UNPACKED_BYTES >> 20} "
                "MiB; record with smaller chunks, or without compression"
            )
    return first if size == len(first) else bytes(_open(packed).read(size))


def unpack_file(packed: Path, folder: Path) -> Path:
    """Unpacks a Zstandard file into `folder`, and returns the new file's path.

    A whole recording may be of any size, so the limit is half of the free space.

    Raises:
        OverLimit: The file needs more space than that.
        WireError: The file is damaged.
    """
    import zstandard

    limit_bytes = shutil.disk_usage(folder).free // 2
    with packed.open("rb") as source, (unpacked := folder / packed.stem).open("wb") as target:
        stream = zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True)
        try:
            while piece := stream.read(_PIECE_BYTES):
                if target.tell() + len(piece) > limit_bytes:
                    raise OverLimit(
                        f"{packed} unpacks to more than half of the free space in "
                        f"{folder.parent}; set TMPDIR to a folder with more space"
                    )
                target.write(piece)
        except zstandard.ZstdError as error:
            raise WireError(f"cannot read {packed}: {error}; copy it again") from error
    return unpacked


def _open(packed: bytes | memoryview) -> Any:
    import lz4.frame
    import zstandard

    start = bytes(packed[:4])
    if start == ZSTD_MAGIC:
        return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
    return (bz2 if start.startswith(b"BZh") else lz4.frame).open(BytesIO(packed))
