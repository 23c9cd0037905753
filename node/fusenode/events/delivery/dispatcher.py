"""Hands alarms to their receivers, without waiting for any of them."""

import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fusenode.events import drawing
from fusenode.events.delivery.courier import Courier
from fusenode.events.delivery.mqtt import MqttBroker
from fusenode.events.delivery.outbox import Outbox
from fusenode.events.delivery.receiver import Receiver
from fusenode.events.delivery.webhook import Webhook
from fusenode.events.rules.alarm import Alarm
from fusewire import Image, Message

_SNAPSHOT_SIDE = 1280
# A recogniser's result comes late, so the picture that it saw is looked for among these.
_KEPT_PICTURES, _KEPT_PERIOD_NS = 10, 200_000_000
_CLOSING_S = 8.0


class Dispatcher:
    """`rules` and `zones` are names. `webhook` and `mqtt` hold the keys of those tables.

    Args:
        queue_file: Where alarms wait.
        picture: The topic from which to take snapshots, if any.

    Attributes:
        left_open: The alarms that had not ended when an earlier process was killed.
    """

    def __init__(
        self,
        rules: Sequence[str],
        zones: Sequence[str],
        queue_file: str,
        picture: str | None = None,
        webhook: Mapping[str, Any] | None = None,
        mqtt: Mapping[str, Any] | None = None,
    ) -> None:
        self.inputs = [picture] if picture else []
        self._pictures: deque[tuple[int, drawing.Pixels]] = deque(maxlen=_KEPT_PICTURES)
        self._newest: Image | None = None
        receivers = make_receivers(rules, zones, webhook, mqtt)
        self._outbox = Outbox(Path(queue_file))
        self.left_open = self._outbox.open_alarms()
        self._couriers = [Courier(each, self._outbox, limit) for each, limit in receivers]

    @property
    def fault(self) -> str | None:
        if any(courier.error for courier in self._couriers):
            return "not delivering"
        return "cannot save alarms" if self._outbox.problem else None

    def status(self) -> dict[str, Any]:
        return {courier.name: courier.status() for courier in self._couriers}

    def see(self, message: Message) -> None:
        """Takes any message, and keeps a few of the recent pictures."""
        if isinstance(message, Image) and message.topic in self.inputs:
            self._newest, kept = message, self._pictures
            if not kept or abs(message.stamp_ns - kept[-1][0]) >= _KEPT_PERIOD_NS:
                small = drawing.scaled_down(message.data, _SNAPSHOT_SIDE)
                kept.append((message.stamp_ns, small.copy()))

    def send(self, alarms: Sequence[Alarm], status: Mapping[str, Any] | None) -> None:
        """Queues the alarms on disk. `status` is what rules/status says after them."""
        names = [courier.name for courier in self._couriers]
        queued = [self._outbox.add(each, self._snapshot(each, status), names) for each in alarms]
        for courier in self._couriers:
            courier.add(queued, status)

    def close(self) -> None:
        """Waits a few seconds for the queues to empty. What remains is kept for the next start."""
        deadline_s = time.monotonic() + _CLOSING_S
        for courier in self._couriers:
            courier.close()
        ended = [courier.join(deadline_s - time.monotonic()) for courier in self._couriers]
        if all(ended):
            self._outbox.close()

    def _snapshot(self, alarm: Alarm, status: Mapping[str, Any] | None) -> bytes | None:
        if alarm["final"] or not (self._newest and status):
            return None
        candidates = [(self._newest.stamp_ns, self._newest.data), *self._pictures]
        _, pixels = min(candidates, key=lambda each: abs(each[0] - alarm["raised_ns"]))
        return drawing.snapshot(pixels, alarm, status["zones"], _SNAPSHOT_SIDE)


def make_receivers(
    rules: Sequence[str],
    zones: Sequence[str],
    webhook: Mapping[str, Any] | None,
    mqtt: Mapping[str, Any] | None,
) -> list[tuple[Receiver, int]]:
    """Returns each receiver and its queue's length. It reads certificates, and connects to none."""
    receivers: list[tuple[Receiver, int]] = []
    if webhook:
        limit = (keys := dict(webhook)).pop("max_queued")
        receivers.append((Webhook(**keys), limit))
    if mqtt:
        limit = (keys := dict(mqtt)).pop("max_queued")
        receivers.append((MqttBroker(rules, zones, **keys), limit))
    return receivers
