"""The base of workers that take camera and IR frames in pairs."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.parts import Worker
from fusenode.imaging.pixels import VisibleScale, as_thermal
from fusenode.sync.clock_jumps import OTHER_CLOCK_NS, ClockJumps
from fusenode.sync.join import Join, Joined
from fusenode.sync.repeats import FAULT, RepeatWatch
from fusewire import Image, Message, topics

SENSORS = (topics.CAMERA, topics.IR)
_AHEAD_NS = 250_000_000
_LIVE_NS = 2_000_000_000  # a first frame that is as recent as this is stamped by the node's clock


class JoiningWorker(Worker):
    """`sensors` are the topics that the rig is known to have; the others are not waited for.

    The node checks the stamps and pictures of its own sources. Other programs may publish frames
    too, so both checks are made again here, from the messages and their arrivals alone.
    """

    def __init__(self, sensors: Sequence[str], latency_budget_ms: float | None) -> None:
        self._join: Join[Image] = Join(
            None if latency_budget_ms is None else round(latency_budget_ms * 1e6),
            has_camera=topics.CAMERA in sensors,
            has_ir=topics.IR in sensors,
        )
        self._scale = VisibleScale()
        quiet = self.background  # or each trouble would be logged by alignment as well as by fusion
        self._jumps = ClockJumps(ahead_ns=_AHEAD_NS, quiet=quiet)
        self._watches = {topic: RepeatWatch(noiseless=True, quiet=quiet) for topic in SENSORS}
        self._starts_live: dict[str, bool] = {}

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        if not isinstance(message, Image):
            raise InputError(f"{message.topic} must carry images, not {message.kind}")
        message = self._checked(message, now_ns)
        if message.topic == topics.CAMERA:
            self._join.add_camera(_conformed(message, self._scale.as_visible), now_ns)
        else:
            self._join.add_ir(_conformed(message, as_thermal), now_ns)
        return ()

    def poll(self, now_ns: int | None) -> Iterator[Message]:
        while joined := self._join.pop(now_ns):
            yield from self._work_on(joined)
        self.wake_ns = self._join.deadline_ns

    def finish(self) -> Iterator[Message]:
        return self.poll(None)

    def _checked(self, image: Image, now_ns: int) -> Image:
        image = dataclasses.replace(image, stamp_ns=self._sensible_stamp_ns(image, now_ns))
        watch = self._watches[image.topic]
        if FAULT in image.meta:  # its source has judged it
            watch.reset()
        elif fault := watch.update(image):
            image.meta = image.meta | {FAULT: fault}
        return image

    def _sensible_stamp_ns(self, image: Image, now_ns: int) -> int:
        """In a replay, no stamp is near the present, and arrivals say nothing about them."""
        topic, stamp_ns = image.topic, image.stamp_ns
        self._starts_live.setdefault(topic, abs(stamp_ns - now_ns) < _LIVE_NS)
        if not any(self._starts_live.values()):
            return stamp_ns
        if self._jumps.knows(topic) or abs(stamp_ns - now_ns) < OTHER_CLOCK_NS:
            stamp_ns = self._jumps.correct(
                topic, stamp_ns, now_ns, lambda later_ns: later_ns < now_ns + _AHEAD_NS
            )
        else:
            stamp_ns = self._jumps.start_at(topic, stamp_ns, now_ns)
        self.clock_jumps = self._jumps.count
        return stamp_ns

    def _work_on(self, joined: Joined[Image]) -> Iterator[Message]:
        raise NotImplementedError


def fault_of(frame: Image | None) -> str | None:
    return frame.meta.get(FAULT) if frame else None


def _conformed(image: Image, conform: Callable[[Any, str], Any]) -> Image:
    return dataclasses.replace(image, data=conform(image.data, image.encoding), encoding="")
