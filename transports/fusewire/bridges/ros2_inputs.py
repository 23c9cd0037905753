"""Publishes ROS 2 topics as a node's sensors."""

import importlib
import logging
import re
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from rclpy.qos import QoSProfile, ReliabilityPolicy

from fusewire import topics
from fusewire.bit_depth import BitDepth
from fusewire.bridges.sensors import Sensors
from fusewire.errors import WireError
from fusewire.log_throttle import LogThrottle
from fusewire.messages import Audio, Image, Message
from fusewire.publisher import Publisher
from fusewire.ros import pictures, sound, types
from fusewire.ros.serial import Fields, deserialize, frame_id_of, stamp_of

log = logging.getLogger("fusewire")

_PICTURE_DEPTH, _SOUND_DEPTH = 4, 200
_WARN_AFTER_S = 5.0


def message_class(typename: str) -> Any:
    """Imports a ROS message class. Raises WireError if its package is not installed."""
    package, _, name = typename.partition("/msg/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError) as error:
        debian_name = package.replace("_", "-")
        raise WireError(
            f"{typename} is not installed; run: sudo apt install ros-$ROS_DISTRO-{debian_name}"
        ) from error


class Inputs:
    """`sources` gives each sensor's kind and ROS topic. `format` is for sound that states none."""

    def __init__(
        self,
        node: Any,
        sources: Mapping[str, tuple[str, str]],
        sensors: Sensors,
        format: sound.SoundFormat | None,
    ) -> None:
        self._node, self._sensors = node, sensors
        self.topics: dict[str, type[Message]] = {}
        self._formats = {
            topics.stream_of(name, kind): format for name, (kind, _) in sources.items()
        }
        self._blocks: dict[str, sound.Blocks] = {}
        self._publisher: Publisher | None = None
        self._subscriptions: list[_Subscription] = []
        for sensor, (kind, ros_topic) in sources.items():
            self._subscribe(sensor, kind, ros_topic)

    def tick(self, endpoint: str | None) -> None:
        """Connects to the node and to ROS's publishers. `endpoint` is None until a node answers."""
        if endpoint and self.topics and not self._publisher:
            try:
                self._publisher = Publisher(self.topics, endpoint=endpoint, timeout_s=0.5)
            except TimeoutError:  # the node has gone again
                return
        for subscription in self._subscriptions:
            subscription.follow_publishers()

    def close(self) -> None:
        if self._publisher:
            self._publisher.close()

    def _subscribe(self, sensor: str, kind: str, ros_topic: str) -> None:
        topic, bit_depth = topics.stream_of(sensor, kind), BitDepth()

        def take(typename: str, fields: Fields) -> None:
            stamp_ns = stamp_of(fields) or self._node.get_clock().now().nanoseconds
            meta: dict[str, Any] = {}
            if frame_id := frame_id_of(fields):
                self._sensors.frame_ids[sensor] = meta["frame_id"] = frame_id
            if kind == "depth" and (info := self._sensors.driver_infos.get(sensor)):
                meta["intrinsics"] = [float(info["k"][n]) for n in (0, 4, 2, 5)]
            if kind == "microphone":
                self._publish(self._sound(topic, typename, fields, stamp_ns))
            else:
                pixels = pictures.decode(typename, fields, depth=bit_depth)
                self._publish([Image(topic, pixels, stamp_ns, meta=meta)])

        def take_info(typename: str, fields: Fields) -> None:
            if typename == types.CAMERA_INFO:
                self._sensors.driver_infos[sensor] = fields
            else:
                self._take_audio_info(topic, fields)

        typenames: Sequence[str]
        if kind == "microphone":
            self.topics[topic], typenames, depth = Audio, sound.TYPES, _SOUND_DEPTH
            info_name, info_type = "audio_info", types.AUDIO_INFO
        else:
            self.topics[topic], depth = Image, _PICTURE_DEPTH
            typenames = types.IMAGE, types.COMPRESSED_IMAGE
            info_name, info_type = "camera_info", types.CAMERA_INFO
        resolved = re.sub("/compressed(Depth)?$", "", self._node.resolve_topic_name(ros_topic))
        info_topic = f"{resolved.rpartition('/')[0]}/{info_name}"
        self._subscriptions += [
            _Subscription(self._node, info_topic, [info_type], 1, take_info, optional=True),
            _Subscription(self._node, ros_topic, typenames, depth, take),
        ]

    def _publish(self, messages: Iterable[Message]) -> None:
        for message in messages:
            if self._publisher:
                self._publisher.publish(message)

    def _sound(self, topic: str, typename: str, fields: Fields, stamp_ns: int) -> Iterable[Audio]:
        if typename != types.RAW_AUDIO and not self._formats[topic]:
            raise WireError("it states no rate; give --mic-rate, or publish audio_info beside it")
        if topic not in self._blocks:
            self._blocks[topic] = sound.Blocks(topic, self._formats[topic])
        return self._blocks[topic].add(fields, stamp_ns)

    def _take_audio_info(self, topic: str, info: Fields) -> None:
        if info["coding_format"].lower() in ("mp3", "flac"):
            raise WireError("the sound is compressed; run audio_capture with format:=wave")
        if not self._formats[topic]:
            self._formats[topic] = sound.format_of(info)
            self._blocks.pop(topic, None)


class _Subscription:
    """A ROS subscription that takes its type and its QoS from the topic's publishers.

    A best-effort subscription loses most large pictures, but a reliable one gets nothing from a
    best-effort publisher. So it is reliable only while all the publishers are.
    """

    def __init__(
        self,
        node: Any,
        name: str,
        typenames: Sequence[str],
        depth: int,
        take: Callable[[str, Fields], None],
        optional: bool = False,
    ) -> None:
        self._node, self._name, self._typenames = node, name, typenames
        self._depth, self._take, self._optional = depth, take, optional
        self._resolved = node.resolve_topic_name(name)
        self._subscription = self._settings = None
        self._warn_at_s = None if optional else time.monotonic() + _WARN_AFTER_S
        self._failures = LogThrottle()

    def follow_publishers(self) -> None:
        offers = self._node.get_publishers_info_by_topic(self._name)
        usable = [offer for offer in offers if offer.topic_type in self._typenames]
        if usable:
            self._warn_at_s = None
            self._subscribe(usable[0].topic_type, [offer.qos_profile for offer in usable])
        elif offers and not self._optional:
            raise WireError(f"{self._resolved} carries {offers[0].topic_type}; {self._choices()}")
        elif self._warn_at_s and time.monotonic() > self._warn_at_s:
            self._warn_at_s = None
            log.warning("still waiting: nothing publishes %s; %s", self._resolved, self._choices())

    def _subscribe(self, typename: str, offers: list[QoSProfile]) -> None:
        qos = QoSProfile(depth=self._depth)
        if any(offer.reliability != ReliabilityPolicy.RELIABLE for offer in offers):
            qos.reliability = ReliabilityPolicy.BEST_EFFORT
        if self._optional and len({offer.durability for offer in offers}) == 1:
            qos.durability = offers[0].durability  # a description may be sent only once
        settings: Any = typename, qos.reliability, qos.durability
        if settings == self._settings:
            return
        if self._subscription:
            self._node.destroy_subscription(self._subscription)
        self._settings = settings
        self._subscription = self._node.create_subscription(
            message_class(typename),
            self._name,
            lambda data: self._receive(typename, data),
            qos,
            raw=True,
        )
        if not self._optional:
            reliability = qos.reliability.name.lower().replace("_", "-")
            log.info("reading %s (%s, %s)", self._resolved, typename, reliability)

    def _receive(self, typename: str, data: bytes) -> None:
        try:
            self._take(typename, deserialize(typename, data))
        except WireError as error:
            if self._failures.should_log():
                log.warning("left out %d of %s: %s", self._failures.count, self._resolved, error)

    def _choices(self) -> str:
        own = self._node.get_name(), self._node.get_namespace()
        ours = dict(self._node.get_publisher_names_and_types_by_node(*own))
        names = [
            name
            for name, typenames in self._node.get_topic_names_and_types()
            if name not in ours and set(typenames) & set(self._typenames)
        ]
        return f"choose from {', '.join(names)}" if names else "start its driver, or check the name"
