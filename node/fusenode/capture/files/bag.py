"""Plays one topic of a ROS bag or an MCAP file, which the user names as BAG#TOPIC."""

import io
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import islice
from typing import Any, TypeVar

from fusenode.capture.files.images import DEFAULT_RATE_HZ
from fusenode.capture.files.temperature_scales import TemperatureScales
from fusenode.capture.files.timeline import TimedMessage, Timeline
from fusenode.capture.picture_source import Intrinsics, PictureSource
from fusenode.capture.sound_source import SoundSource
from fusenode.capture.source_types import split_bag
from fusenode.core.errors import InputError
from fusenode.core.parts import Clock
from fusenode.imaging.pixels import bit_depth
from fusenode.media import containers, decoding, sound
from fusenode.media.packets import PacketDecoder
from fusewire import Audio, Image, WireError
from fusewire.bags.bag import Bag
from fusewire.log_throttle import LogThrottle
from fusewire.ros import pictures, types
from fusewire.ros import sound as ros_sound
from fusewire.ros.serial import Fields, deserialize, frame_id_of, stamp_of
from fusewire.topics import pictures_of

log = logging.getLogger(__name__)

Output = TypeVar("Output")

_MAX_BAD_AT_START = 30
_MAX_LISTED = 12
_MESSAGES_TO_MEASURE = 2000
# Where two have the same byte rate, the more usual comes first.
_USUAL_FORMATS = [
    ros_sound.SoundFormat(rate_hz, channels)
    for channel_counts in ((1, 2), (4, 6, 8))
    for rate_hz in (48_000, 44_100, 16_000, 22_050, 8_000, 32_000, 11_025, 24_000, 96_000)
    for channels in channel_counts
]


def playable_topics(bag: Bag, typenames: Sequence[str]) -> list[str]:
    """Returns the sorted names of the topics that have messages of one of these ROS types."""
    return sorted(
        name for name, topic in bag.topics.items() if topic.messages and topic.typename in typenames
    )


class _BagTopic:
    """The topic that `source` names. `content` is "pictures" or "sound", for error messages."""

    def __init__(self, source: str, typenames: Sequence[str], content: str) -> None:
        path, asked = split_bag(source)
        with _as_input_error():
            self.bag = Bag(path)
            self.topic = self._find(asked.strip(), playable_topics(self.bag, typenames), content)
            self.name = f"{path}#{self.topic}"
            self.typename, _, self.count = self.bag.topics[self.topic]
            self.timeline = Timeline(self.bag)
            self.first_ns, last_ns = self.timeline.span_ns(self.topic)
        periods = self.count - 1
        self.period_ns = (last_ns - self.first_ns) // periods if periods else 0
        self.period_ns = self.period_ns or round(1e9 / DEFAULT_RATE_HZ)
        self.duration_ns = last_ns + self.period_ns

    def messages(self) -> Iterator[TimedMessage]:
        with _as_input_error():
            yield from self.timeline.read(self.topic)

    def play(self, convert: Callable[[TimedMessage], Iterable[Output]]) -> Iterator[Output]:
        """Converts each message, and skips bad ones. If all are bad, raises the first error."""
        problems: list[str] = []
        skipped, played = LogThrottle(), False
        for message in self.messages():
            try:
                converted = list(convert(message))
            except (InputError, WireError) as error:
                converted = []
                problems.append(f"{self.name}: {error}")
            played = played or bool(converted)
            while played and problems:
                problem = problems.pop(0)
                if skipped.should_log():
                    log.warning("skipped bad message number %d of %s", skipped.count, problem)
            if len(problems) == _MAX_BAD_AT_START:
                break
            yield from converted
        if not played:
            nothing = f"nothing in {self.name} decodes; check that it plays elsewhere"
            raise InputError(problems[0] if problems else nothing)

    def check(self, messages: Iterator[object]) -> None:
        """Reads one message, so that a bad topic fails at the start, and warns about its clock."""
        next(messages, None)
        if clock_warning := self.timeline.clock_warning(self.topic):
            _warn_once(clock_warning)

    def first_in_namespace(self, typename: str) -> Fields | None:
        """Returns the first message of that type in this topic's namespace, if there is one."""
        bag = self.bag
        namespace = (
            self.topic.removesuffix("/compressedDepth")
            .removesuffix("/compressed")
            .rpartition("/")[0]
        )
        names = [n for n in playable_topics(bag, [typename]) if n.rpartition("/")[0] == namespace]
        with _as_input_error():
            for entry in bag.read(names):
                return deserialize(entry.typename, entry.data, bag.topics[entry.topic].encoding)
        return None

    def _find(self, asked: str, playable: list[str], content: str) -> str:
        topics, path = self.bag.topics, self.bag.path
        matches = [name for name in topics if _comparable(name) == _comparable(asked)]
        matches = [name for name in matches if name in playable] or matches
        name = matches[0] if matches and asked not in playable else asked
        if name in playable:
            return name
        if not playable:
            held = _listing([f"{name} ({t.typename})" for name, t in topics.items() if t.messages])
            raise InputError(f"{path} holds no {content}, only {held}; name another recording")
        if not asked:
            cause = f"{path} needs a topic, as in {path.name}#{playable[0]}"
        elif name not in topics:
            cause = f"{path} has no topic {asked}"
        elif not topics[name].messages:
            cause = f"{name} in {path} is empty"
        else:
            cause = f"{name} in {path} holds {topics[name].typename}, not {content}"
        raise InputError(f"{cause}; for {content}, choose from {_listing(playable)}")


class BagPictures(PictureSource):
    """Plays the pictures of `source`, which is BAG#TOPIC. See `PictureSource` for the rest.

    Without `intrinsics`, depth pictures get those of the CameraInfo topic in the same namespace.

    Raises:
        InputError: The bag cannot be read, or the topic is missing or holds no usable pictures.
    """

    def __init__(
        self,
        topic: str,
        source: str,
        profile: str | None = None,
        latency_ms: float = 0,
        kind: str = "camera",
        intrinsics: Intrinsics | None = None,
        radiometry: Mapping[str, Any] | None = None,
        bits: int | None = None,
    ) -> None:
        super().__init__(topic, kind, profile, latency_ms, intrinsics, radiometry, bits)
        self._bag_topic = bag_topic = _BagTopic(source, pictures.TYPES, "pictures")
        self.count, self.duration_ns = bag_topic.count, bag_topic.duration_ns
        self.rate_hz = 1e9 / bag_topic.period_ns
        if kind == "depth" and not intrinsics:
            self._intrinsics = self._read_intrinsics()
        bag_topic.check(self.read(Clock()))

    @property
    def clock_jumps(self) -> int:  # type: ignore[override]
        return self._bag_topic.timeline.jumps.count

    def read(self, clock: Clock) -> Iterator[Image]:
        bag_topic, decoder = self._bag_topic, PacketDecoder(self._kind)
        depth = bit_depth(self._bits)
        scales = TemperatureScales(bag_topic.bag, bag_topic.topic)

        def convert(message: TimedMessage) -> Iterator[Image]:
            stamp_ns, fields = clock.start_ns + message.time_ns, message.fields
            if packet := pictures.video_packet(self._topic, fields, stamp_ns):
                pixels = decoder.decode(packet)
            else:
                pixels = pictures.decode(
                    bag_topic.typename, fields, keep_yuv=bool(self._profile), depth=depth
                )
            if pixels is not None:
                has_counts = self._kind == "thermal" and pixels.dtype == "uint16"
                scale = scales.at(stamp_of(fields)) if has_counts else None
                image = self._image(pixels, stamp_ns, scale)
                if frame_id := frame_id_of(fields):
                    image.meta["frame_id"] = frame_id
                yield image

        return self._bag_topic.play(convert)

    def _read_intrinsics(self) -> list[float] | None:
        """Returns fx, fy, cx and cy. An uncalibrated camera's driver states a matrix of zeros."""
        info = self._bag_topic.first_in_namespace(types.CAMERA_INFO)
        if info is None:
            return None
        matrix = info["k" if "k" in info else "K"]  # ROS 1 writes it as a capital.
        return [float(matrix[n]) for n in (0, 4, 2, 5)] if matrix[0] else None


class BagSound(SoundSource):
    """Plays the sound of a bag. `topic`, `kind` and `latency_ms` are as for `SoundSource`.

    Args:
        source: BAG#TOPIC.
        rate_hz: The sample rate of AudioData messages, if the bag has no AudioInfo to state it.
        channels: The channels to keep, counted from 0. None keeps all.

    Raises:
        InputError: The bag cannot be read, or the topic is missing or holds no usable sound.
    """

    def __init__(
        self,
        topic: str,
        source: str,
        rate_hz: int | None = None,
        channels: Sequence[int] | None = None,
        latency_ms: float = 0,
        kind: str = "microphone",
    ) -> None:
        super().__init__(topic, latency_ms)
        self._channels = channels
        self._bag_topic = bag_topic = _BagTopic(source, ros_sound.TYPES, "sound")
        # AudioData has no stamp and is logged at its end, so it may start before the bag does.
        early_ns = bag_topic.period_ns if bag_topic.typename == types.AUDIO_DATA else 0
        self._delay_ns = max(early_ns - bag_topic.first_ns, 0)
        self.duration_ns = bag_topic.duration_ns + self._delay_ns
        self._format: ros_sound.SoundFormat | None = None
        self._codec: str | None = None
        if bag_topic.typename != types.RAW_AUDIO:
            self._find_format(rate_hz)
        bag_topic.check(self.read(Clock()))

    @property
    def clock_jumps(self) -> int:  # type: ignore[override]
        return self._bag_topic.timeline.jumps.count

    def read(self, clock: Clock) -> Iterator[Audio]:
        if self._codec:
            return self._decode(clock)
        blocks = ros_sound.Blocks(self._topic, self._format)
        start_ns = clock.start_ns + self._delay_ns

        def convert(message: TimedMessage) -> Iterator[Audio]:
            for block in blocks.add(message.fields, start_ns + message.time_ns):
                block.stamp_ns = max(block.stamp_ns, clock.start_ns) - self._latency_ns
                block.data = sound.pick_channels(block.data, self._channels, "it")
                yield block

        return self._bag_topic.play(convert)

    def _decode(self, clock: Clock) -> Iterator[Audio]:
        bag_topic = self._bag_topic
        start_ns = clock.start_ns + bag_topic.first_ns
        stream: Any = _ConcatenatedFile(
            ros_sound.data_of(message.fields) for message in bag_topic.messages()
        )
        with containers.open_media(stream, bag_topic.name, format=self._codec) as container:
            for time_ns, samples, rate_hz, after_gap in decoding.read_sound(
                container, bag_topic.name, self._channels
            ):
                yield self._audio(samples, start_ns + time_ns, rate_hz, after_gap)

    def _find_format(self, rate_hz: int | None) -> None:
        bag_topic, info = self._bag_topic, self._bag_topic.first_in_namespace(types.AUDIO_INFO)
        heads = [
            ros_sound.data_of(message.fields)[:2] for message in islice(bag_topic.messages(), 16)
        ]
        # MP3 is audio_capture's default. Silence in PCM can be 0xffff, but no MP3 header is.
        is_mp3 = all(b"\xff\xe2" <= bytes(head) <= b"\xff\xfb" for head in heads)
        coding = info["coding_format"].lower() if info else "mp3" if is_mp3 else ""
        if coding in ("mp3", "flac"):
            self._codec = coding
        elif info:
            self._format = ros_sound.format_of(info)
        else:
            self._format = self._measure_format(rate_hz)

    def _measure_format(self, rate_hz: int | None) -> ros_sound.SoundFormat:
        """Infers the rate and the channels from the bytes per second, assuming 16-bit samples."""
        bag_topic = self._bag_topic
        messages = islice(bag_topic.messages(), _MESSAGES_TO_MEASURE)
        sizes = [(time_ns, len(ros_sound.data_of(fields))) for time_ns, fields in messages]
        span_s = (sizes[-1][0] - sizes[0][0]) / 1e9
        samples_per_s = sum(size for _, size in sizes[1:]) / 2 / span_s if span_s else 0
        if rate_hz:
            return ros_sound.SoundFormat(rate_hz, max(round(samples_per_s / rate_hz), 1))
        remedy = "set the microphone's rate_hz in a launch file"
        for format in _USUAL_FORMATS:
            if abs(samples_per_s / (format.rate_hz * format.channels) - 1) < 0.03:
                log.warning(
                    "%s states no rate, but its size fits %d Hz, 16 bits and %d channel%s; "
                    "if that is wrong, %s",
                    *(bag_topic.name, *format[:2], "s" * (format.channels > 1), remedy),
                )
                return format
        raise InputError(
            f"{bag_topic.name} states no rate, and its size fits no usual one; {remedy}"
        )


class _ConcatenatedFile(io.RawIOBase):
    """Presents the pieces of a compressed stream to FFmpeg as one file."""

    def __init__(self, pieces: Iterator[memoryview]) -> None:
        self._pieces, self._rest = filter(None, pieces), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or next(self._pieces, self._rest)
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except WireError as error:
        raise InputError(str(error)) from error


def _comparable(topic: str) -> str:
    """Ignores case and outer slashes, and treats a camera's packet topic as its picture topic."""
    return pictures_of(topic.strip("/").casefold())


def _listing(names: list[str]) -> str:
    more = f" and {len(names) - _MAX_LISTED} more" if len(names) > _MAX_LISTED else ""
    return ", ".join(names[:_MAX_LISTED]) + more or "empty topics"
