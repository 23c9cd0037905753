"""The kinds of message. Each is validated when it is made, so an invalid one is never sent."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusewire.errors import WireError

# ROS's names, with their sample type and the shape of one pixel. The first match is the default.
ENCODINGS: dict[str, tuple[str, tuple[int, ...]]] = {
    "mono8": ("uint8", ()),
    "mono16": ("uint16", ()),
    "bgr8": ("uint8", (3,)),
    "rgb8": ("uint8", (3,)),
    "bgra8": ("uint8", (4,)),
    "rgba8": ("uint8", (4,)),
    "16UC1": ("uint16", ()),
    "32FC1": ("float32", ()),
}
_ENCODINGS_OF = {
    (np.dtype(layout[0]), layout[1]): [name for name in ENCODINGS if ENCODINGS[name] == layout]
    for layout in ENCODINGS.values()
}
PACKET_FORMATS = ("jpeg", "png", "h264", "h265")
_ENVELOPE: dict[str, tuple[type, ...]] = {
    "id": (int, str),
    "revision": (int,),
    "final": (bool,),
    "start_ns": (int,),
    "end_ns": (int,),
    "confidence": (float, int),
}


@dataclass(eq=False)
class Message:
    """The base class of all messages.

    Attributes:
        topic: The topic's name, such as `fused/image`.
        data: An array or a map, depending on the kind of message.
        stamp_ns: The capture time, in nanoseconds since 1970.
        meta: Any further keys of the header.
        epoch: A random number that changes when the publisher restarts. The publisher sets it.
        seq: Counts from 0 for each topic and epoch. The publisher sets it.
        missed: How many messages of this topic the subscriber lost or skipped just before this one.
        kind: The class's name in the header.
        newest_wins: Whether a slow subscriber gets only the newest message of this kind.
    """

    kind: ClassVar[str]
    newest_wins: ClassVar[bool] = False

    topic: str
    data: Any
    stamp_ns: int
    _: KW_ONLY
    meta: dict[str, Any] = field(default_factory=dict)
    epoch: int = 0
    seq: int = 0
    missed: int = 0

    @property
    def array_bytes(self) -> int:
        """The size of `data` in bytes, or 0 if it is a map."""
        return int(getattr(self.data, "nbytes", 0))


class Position(NamedTuple):
    """A message's place in its topic: its `epoch` and `seq`."""

    epoch: int
    seq: int

    @classmethod
    def of(cls, message: Message) -> "Position":
        return cls(message.epoch, message.seq)


@dataclass(eq=False)
class Image(Message):
    """An uncompressed picture.

    Attributes:
        data: The pixels, of shape (height, width) or (height, width, channels).
        encoding: ROS's name for the layout: `mono8`, `mono16`, `bgr8`, `rgb8`, `bgra8`, `rgba8`,
            `16UC1` or `32FC1`. The default is the first of these that fits the array.

    Raises:
        WireError: The array does not fit the encoding.
    """

    kind = "image"
    newest_wins = True

    data: NDArray[Any] = field(repr=False)
    encoding: str = ""

    def __post_init__(self) -> None:
        shape, dtype = self.data.shape, self.data.dtype
        fitting = _ENCODINGS_OF.get((dtype, shape[2:]), ())
        encoding = self.encoding or next(iter(fitting), "")
        if len(shape) < 2 or 0 in shape or encoding not in fitting:
            wanted = self.encoding or ", ".join(ENCODINGS)
            raise WireError(f"a {dtype} array of shape {shape} is not an image in {wanted}")
        self.encoding = encoding

    def celsius(self) -> NDArray[np.float32]:
        """Returns each pixel's temperature in degrees Celsius, or NaN where it has no reading.

        Raises:
            WireError: The picture is not from a thermal camera that measures temperatures.
        """
        if "kelvin_per_count" not in self.meta:
            raise WireError(
                f"{self.topic} holds no temperatures; use a radiometric camera and its profile"
            )
        kelvin = self.data.astype(np.float32) * np.float32(self.meta["kelvin_per_count"])
        kelvin[self.data == 0] = np.nan
        return kelvin - np.float32(273.15)


@dataclass(eq=False)
class Audio(Message):
    """A block of sound. Its `stamp_ns` is the time of its first sample.

    Attributes:
        data: The samples, as int16 or float32 of shape (samples, channels).
        rate_hz: The number of samples a second.

    Raises:
        WireError: The array is empty or has another type or shape, or the rate is not positive.
    """

    kind = "audio"

    data: NDArray[Any] = field(repr=False)
    rate_hz: int

    def __post_init__(self) -> None:
        if self.data.ndim != 2 or self.data.dtype not in ("int16", "float32") or not self.data.size:
            raise WireError(
                "audio is int16 or float32 of shape (samples, channels), "
                f"not {self.data.dtype} of shape {self.data.shape}"
            )
        if not isinstance(self.rate_hz, int) or self.rate_hz <= 0:
            raise WireError(f"rate_hz must be a positive whole number, not {self.rate_hz!r}")


@dataclass(eq=False)
class Packet(Message):
    """One compressed picture.

    Attributes:
        data: The bytes, as a flat uint8 array. H.264 and H.265 are in the Annex B format.
        format: `jpeg`, `png`, `h264` or `h265`.
        key: Whether decoding can start at this packet.

    Raises:
        WireError: The array is empty or has another type or shape, or the format is unknown.
    """

    kind = "packet"

    data: NDArray[np.uint8] = field(repr=False)
    format: str
    key: bool = True

    def __post_init__(self) -> None:
        if self.data.ndim != 1 or self.data.dtype != "uint8" or not self.data.size:
            raise WireError("a packet is a flat uint8 array")
        if self.format not in PACKET_FORMATS:
            raise WireError(f"a packet's format is one of {', '.join(PACKET_FORMATS)}")


@dataclass(eq=False)
class Record(Message):
    """The base class of the messages whose `data` is a map of numbers, texts, lists and maps.

    Raises:
        WireError: `data` is not a map.
    """

    data: Mapping[str, Any]

    def __post_init__(self) -> None:
        if not isinstance(self.data, Mapping):
            raise WireError(f"a {self.kind} is a map, not {type(self.data).__name__}")


class Hypothesis(Record):
    """A recogniser's result, which it may revise later.

    `data` has at least `id`, `revision`, `final`, `start_ns`, `end_ns` and `confidence`. A later
    revision of an `id` replaces the earlier one, and a final one never changes.

    Raises:
        WireError: One of those keys is missing or has the wrong type.
    """

    kind = "hypothesis"

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, types in _ENVELOPE.items():
            if not isinstance(self.data.get(key), types):
                raise WireError(f"a hypothesis needs {key!r} of type {types[0].__name__}")


class Event(Record):
    """A map that reports something that happened. A slow subscriber still gets every event."""

    kind = "event"


class Health(Record):
    """A map with the condition of each part of the node. The next one replaces it."""

    kind = "health"
    newest_wins = True


class State(Record):
    """A map that is valid until the next one, such as the directory or the IR alignment."""

    kind = "state"
    newest_wins = True


KINDS: dict[str, type[Message]] = {
    kind.kind: kind for kind in (Image, Audio, Packet, Hypothesis, Event, Health, State)
}
