"""Parses the records of an MCAP file (https://mcap.dev/spec), reading only the bytes needed."""

import struct
import zlib
from collections.abc import Callable, Iterator
from enum import IntEnum
from typing import NamedTuple

from fusewire.errors import WireError
from fusewire.limits import MAX_UNPACKED_BYTES

MAGIC = b"\x89MCAP0\r\n"
MAX_BYTES = 1 << 30  # of one uncompressed record
_PREFIX = struct.Struct("<BQ")
_FIRST_PRIVATE_OP = 0x80

Fetch = Callable[[int, int], bytes | memoryview]  # (offset, size)


class Op(IntEnum):
    HEADER = 1
    FOOTER = 2
    SCHEMA = 3
    CHANNEL = 4
    MESSAGE = 5
    CHUNK = 6
    CHUNK_INDEX = 8
    ATTACHMENT = 9
    ATTACHMENT_INDEX = 10
    STATISTICS = 11
    METADATA = 12
    METADATA_INDEX = 13
    DATA_END = 15


class Damaged(WireError):
    """The bytes are not a valid record."""


class ByteSpan:
    """A byte range of a file or an unpacked chunk. Reading a value advances its start."""

    def __init__(self, fetch: Fetch, start: int, end: int) -> None:
        self.fetch, self.start, self.end = fetch, start, end

    def __len__(self) -> int:
        return max(self.end - self.start, 0)

    def copy(self) -> "ByteSpan":
        return ByteSpan(self.fetch, self.start, self.end)

    def take(self, size: int) -> "ByteSpan":
        if size > len(self):
            raise Damaged("a record is cut short")
        self.start += size
        return ByteSpan(self.fetch, self.start - size, self.start)

    def content(self) -> bytes | memoryview:
        if len(self) > MAX_BYTES:
            raise Damaged(f"a record of {len(self)} bytes is over the limit of {MAX_BYTES}")
        if len(content := self.fetch(self.start, len(self))) < len(self):
            raise Damaged("the file has shrunk")
        return content

    def numbers(self, codes: str) -> tuple[int, ...]:
        return struct.unpack("<" + codes, self.take(struct.calcsize("<" + codes)).content())

    def sized(self, code: str = "I") -> "ByteSpan":
        return self.take(*self.numbers(code))

    def text(self) -> str:
        return str(self.sized().content(), "utf-8", "replace")

    def text_map(self) -> dict[str, str]:
        items, pairs = self.sized(), {}
        while items:
            key = items.text()
            pairs[key] = items.text()
        return pairs

    def number_map(self) -> dict[int, int]:
        items = self.sized()
        entries = items.take(len(items) // 10 * 10).content()
        return dict(struct.iter_unpack("<HQ", entries))

    def record(self) -> tuple[int, "ByteSpan"]:
        op, size = _PREFIX.unpack(self.take(_PREFIX.size).content())
        if not op:  # a power cut can leave zeros at the end of a file
            raise Damaged("there are zeros in place of a record")
        return op, self.take(size)

    def records(self) -> Iterator[tuple[int, "ByteSpan"]]:
        rest = self.copy()
        while rest:
            yield rest.record()

    def starts_with_record(self) -> bool:
        try:
            return self.copy().record()[0] < _FIRST_PRIVATE_OP
        except Damaged:
            return False


class Chunk(NamedTuple):
    size: int
    crc: int  # 0 if the writer left it out
    compression: str
    packed: ByteSpan

    @classmethod
    def parse(cls, body: ByteSpan) -> "Chunk":
        body = body.copy()
        _, _, size, crc = body.numbers("QQQI")
        return cls(size, crc, body.text(), body.sized("Q"))

    def unpacked(self, *, checked: bool = True) -> ByteSpan:
        """Returns the chunk's records. They stay on disk if uncompressed and not `checked`."""
        if not self.compression and not checked:
            return self.packed
        if self.compression and self.size > MAX_UNPACKED_BYTES:
            raise Damaged(
                f"it unpacks to {self.size} bytes, over the limit of {MAX_UNPACKED_BYTES >> 20} "
                "MiB; record with smaller chunks, or without compression"
            )
        content = memoryview(self.packed.content())
        if self.compression:
            content = memoryview(_decompress(self.compression, content, self.size))
        self._check_crc(content)
        return ByteSpan(lambda offset, size: content[offset : offset + size], 0, len(content))

    def is_whole(self) -> bool:
        try:
            return all(op for op, _ in self.unpacked().records())
        except Damaged:
            return False

    def _check_crc(self, content: bytes | memoryview) -> None:
        if len(content) != self.size or (self.crc and zlib.crc32(content) != self.crc):
            raise Damaged("a chunk does not match its checksum")


def _decompress(compression: str, packed: bytes | memoryview, size: int) -> bytes:
    try:
        import lz4.frame
        import zstandard
    except ImportError as error:
        raise WireError("the file is compressed; run: pip install lz4 zstandard") from error
    try:
        if compression == "zstd":
            reader = zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)
            return reader.read(size)
        if compression == "lz4":
            return bytes(lz4.frame.LZ4FrameDecompressor().decompress(packed, size))
    except (zstandard.ZstdError, RuntimeError) as error:
        raise Damaged(f"a chunk does not unpack ({error})") from error
    raise WireError(f"{compression!r:.40} compression is unknown; use zstd, lz4 or none")
