"""Forwards a node's topics to a bridge's channels, while those have subscribers."""

import logging
import threading
from collections.abc import Callable, Collection
from typing import NamedTuple

from fusewire import topics
from fusewire.bridges.outputs import Output, outputs_of
from fusewire.bridges.sensors import Sensors
from fusewire.log_throttle import LogThrottle
from fusewire.messages import Image, Packet
from fusewire.ros import types
from fusewire.ros.serial import Fields
from fusewire.subscriber import Subscriber

log = logging.getLogger("fusewire")

TICK_S = 0.05


class BridgeChannel(NamedTuple):
    """A ROS publisher or a Foxglove channel, which carries one Output."""

    has_listeners: Callable[[], bool]
    send: Callable[[Fields, int], None]  # takes the fields, and the stamp in nanoseconds


class Forwarder:
    """Opens a channel for each of the node's outputs. Call `tick` every `TICK_S`.

    It may start before the node, and keeps working when the node restarts.

    Args:
        endpoint: The node's address.
        sensors: It is kept up to date with the node's description.
        open_channel: Opens the channel for an output, or returns None if it cannot carry it.
        leave_out: The node's topics that are not forwarded.
        needs_lens: Offer a sensor's CameraInfo only once its lens is known.
    """

    def __init__(
        self,
        endpoint: str,
        sensors: Sensors,
        open_channel: Callable[[Output], BridgeChannel | None],
        *,
        leave_out: Collection[str] = (),
        needs_lens: bool = False,
    ) -> None:
        self._endpoint, self._sensors, self._open_channel = endpoint, sensors, open_channel
        self._leave_out, self._needs_lens = leave_out, needs_lens
        self._watcher = Subscriber(
            topics.DIRECTORY, topics.LAUNCH, endpoint=endpoint, across_runs=True, set_pace=False
        )
        self._launch: object = None
        self._offered_for: object = None
        self._topics: dict[str, _TopicForwarder] = {}
        # Offered early, so that ROS subscribers have discovered it before the first frame.
        self._offer(topics.FUSED, Image.kind)

    @property
    def has_seen_node(self) -> bool:
        """Whether the node has answered."""
        return self._watcher.directory is not None

    def tick(self) -> None:
        """Opens the channels of new outputs, and starts or stops reading each topic."""
        for message in self._watcher.receive_all(0):
            if message.topic == topics.LAUNCH and (message.epoch, message.data) != self._launch:
                self._launch = message.epoch, message.data
                self._sensors.follow(message.data)
        if directory := self._watcher.directory:
            state = directory.topics, self._launch, self._sensors.calibrated
            if state != self._offered_for:
                self._offered_for = state
                for topic, listing in directory.topics.items():
                    self._offer(topic, listing.kind)
        for forwarder in self._topics.values():
            forwarder.follow_demand()

    def close(self) -> None:
        """Stops reading from the node."""
        self._watcher.close()
        for forwarder in self._topics.values():
            forwarder.stop()

    def _offer(self, topic: str, kind: str) -> None:
        if topic in self._leave_out:
            return
        if topic not in self._topics:
            self._topics[topic] = _TopicForwarder(topic, kind, self._endpoint, self._sensors)
        forwarder = self._topics[topic]
        lacks_lens = self._sensors.name_of(topic) not in self._sensors.calibrated
        for output in outputs_of(topic, kind, self._sensors):
            is_withheld = output.typename == types.CAMERA_INFO and self._needs_lens and lacks_lens
            if output.name not in forwarder.offered and not is_withheld:
                forwarder.offered.add(output.name)
                if channel := self._open_channel(output):
                    forwarder.routes += ((output, channel),)


class _TopicForwarder:
    """Forwards one topic in a thread of its own, so that a slow picture never delays sound."""

    def __init__(self, topic: str, kind: str, endpoint: str, sensors: Sensors) -> None:
        self.offered: set[str] = set()
        self.routes: tuple[tuple[Output, BridgeChannel], ...] = ()
        self._topic, self._endpoint, self._sensors = topic, endpoint, sensors
        self._on_demand = kind in (Image.kind, Packet.kind)
        self._running: tuple[Subscriber, threading.Thread] | None = None
        self._failures = LogThrottle()

    def follow_demand(self) -> None:
        if not any(not self._on_demand or channel.has_listeners() for _, channel in self.routes):
            self.stop()
        elif not self._running:
            subscriber = Subscriber(
                self._topic, endpoint=self._endpoint, borrow=True, across_runs=True
            )
            thread = threading.Thread(target=self._run, args=[subscriber], daemon=True)
            self._running = subscriber, thread
            thread.start()

    def stop(self) -> None:
        if self._running:
            (subscriber, thread), self._running = self._running, None
            subscriber.close()
            thread.join()

    def _run(self, subscriber: Subscriber) -> None:
        for message in subscriber:
            for output, channel in self.routes:
                try:
                    self._sensors.observe(message)
                    if channel.has_listeners() and (fields := output.convert(message)):
                        channel.send(fields, message.stamp_ns)
                except (LookupError, TypeError, ValueError) as error:
                    if self._failures.should_log():
                        count = self._failures.count
                        log.warning("left out %d of %s: %s", count, output.name, error)
