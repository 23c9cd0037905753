"""Draws what a node had found onto the pictures of an exported video."""

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from fusenode.events import drawing
from fusenode.events.drawing import Colour, Pixels
from fusewire import Hypothesis, Message, topics

_BOXES_LAST_NS, _CAPTIONS_LAST_NS = 1_000_000_000, 3_000_000_000


class Overlays:
    """Remembers the newest results. Only the objects on the `object_topics` fit the picture.

    With `has_zones`, the picture is the one on which zones are drawn.
    """

    def __init__(self, object_topics: Sequence[str], *, has_zones: bool) -> None:
        self._object_topics, self._has_zones = object_topics, has_zones
        self._results: dict[str, Message] = {}
        self._alarms: dict[str, Mapping[str, Any]] = {}  # by rule
        self._status: Mapping[str, Any] = {"rules": {}, "zones": {}}

    def update(self, message: Message) -> None:
        if message.topic == topics.RULES:
            self._status = message.data
        elif message.topic == topics.ALARM:
            self._alarms[message.data["rule"]] = message.data
        elif isinstance(message, Hypothesis):
            self._results[message.topic] = message

    def drawn_on(self, pixels: Pixels, stamp_ns: int) -> Pixels:
        canvas, rules = drawing.canvas_of(pixels), self._status["rules"]
        alarmed = {rule["zone"] for rule in rules.values() if rule["alarms"]}
        for name, zone in self._status["zones"].items() if self._has_zones else ():
            colour = drawing.ALARM_COLOUR if name in alarmed else drawing.ZONE_COLOUR
            heat = f", up to {zone['celsius']['max']:.1f} °C" if zone["celsius"] else ""
            drawing.draw_zone(canvas, zone["points"], colour, name + heat)
        for result in self._recent(stamp_ns, _BOXES_LAST_NS):
            size = result.topic in self._object_topics and result.meta.get("size")
            for found in result.data.get("objects", ()) if size else ():
                if size and found.get("box"):
                    label = f"{found['label']} {found['score']:.2f}"
                    drawing.draw_box(canvas, found["box"], size, drawing.OBJECT_COLOUR, label)
        drawing.draw_captions(canvas, self._captions(stamp_ns))
        return canvas

    def _captions(self, stamp_ns: int) -> Iterator[tuple[str, Colour | None]]:
        yield time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(stamp_ns // 10**9)), None
        for name, rule in self._status["rules"].items():
            if rule["alarms"]:
                text = self._alarms.get(name, {}).get("text", "alarm")
                yield f"{name}: {text}", drawing.ALARM_COLOUR
            elif rule["state"] == "blind":
                yield f"{name}: blind", drawing.OBJECT_COLOUR
        for result in self._recent(stamp_ns, _CAPTIONS_LAST_NS):
            said = result.data["final"] and result.data.get("text")
            if text := f'"{said}"' if said else result.data.get("label"):
                yield f"{result.topic.partition('/')[0]}: {text}", None

    def _recent(self, stamp_ns: int, age_ns: int) -> list[Message]:
        return [each for each in self._results.values() if stamp_ns - each.stamp_ns < age_ns]
