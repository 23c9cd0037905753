"""The base class of the workers that take several imagers' frames together."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from fusenode.core.errors import InputError
from fusenode.core.parts import Worker
from fusenode.imaging.pixels import VisibleScale, as_thermal
from fusenode.sync.clock_jumps import OTHER_CLOCK_NS, ClockJumps
from fusenode.sync.join import Join, Joined
from fusenode.sync.repeats import FAULT, RepeatWatch
from fusenode.workers.imagers import ImagerSettings
from fusewire import Image, Message

_AHEAD_NS = 250_000_000
_LIVE_NS = 2_000_000_000  # a first frame this close to the present means that the run is live


class JoiningWorker(Worker):
    """Joins frames by their stamps, and passes those of each moment to `_work_on`.

    `imagers` are the topic that gives the view, and then those that are aligned to it. Any may be
    None. `others` has the fields of an `ImagerSettings` for each but the first. Only the topics
    that are also in `sensors` are waited for, and for `latency_budget_ms` at most.

    The node checks its own sources for clock jumps and frozen pictures. Other programs may publish
    frames too, so both checks are repeated here.
    """

    def __init__(
        self,
        imagers: Sequence[str | None],
        others: Sequence[Mapping[str, Any]],
        sensors: Sequence[str],
        latency_budget_ms: float | None,
    ) -> None:
        self._view_topic, *self._other_topics = imagers
        self._others = [ImagerSettings(**other) for other in others]
        self.inputs = [topic for topic in imagers if topic]
        self._join: Join[Image] = Join(
            None if latency_budget_ms is None else round(latency_budget_ms * 1e6),
            has_camera=self._view_topic in sensors,
            has_others=[topic in sensors for topic in self._other_topics],
        )
        are_thermal = [False, *(other.is_thermal for other in self._others)]
        self._conformers: dict[str | None, Callable[[Any, str], Any]] = {
            topic: as_thermal if is_thermal else VisibleScale().as_visible
            for topic, is_thermal in zip(imagers, are_thermal, strict=True)
        }
        quiet = self.background  # otherwise fusion and alignment would both log each problem
        self._jumps = ClockJumps(ahead_ns=_AHEAD_NS, quiet=quiet)
        self._watches = {topic: RepeatWatch(noiseless=True, quiet=quiet) for topic in self.inputs}
        self._starts_live: dict[str, bool] = {}

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        if not isinstance(message, Image):
            raise InputError(f"{message.topic} must carry images, not {message.kind}")
        frame = _conformed(self._checked(message, now_ns), self._conformers[message.topic])
        if frame.topic == self._view_topic:
            self._join.add_camera(frame, now_ns)
        else:
            self._join.add_other(self._other_topics.index(frame.topic), frame, now_ns)
        return ()

    def poll(self, now_ns: int | None) -> Iterator[Message]:
        while joined := self._join.pop(now_ns):
            yield from self._work_on(joined)
        self.wake_ns = self._join.deadline_ns

    def finish(self) -> Iterator[Message]:
        return self.poll(None)

    def _checked(self, image: Image, now_ns: int) -> Image:
        image = dataclasses.replace(image, stamp_ns=self._corrected_stamp_ns(image, now_ns))
        watch = self._watches[image.topic]
        if FAULT in image.meta:  # its source has checked it already
            watch.reset()
        elif fault := watch.update(image):
            image.meta = image.meta | {FAULT: fault}
        return image

    def _corrected_stamp_ns(self, image: Image, now_ns: int) -> int:
        """Corrects clock jumps in a live run. In a replay, arrival times cannot reveal them."""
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
    """Returns what is wrong with a frame, such as "frozen", or None."""
    return frame.meta.get(FAULT) if frame else None


def _conformed(image: Image, conform: Callable[[Any, str], Any]) -> Image:
    return dataclasses.replace(image, data=conform(image.data, image.encoding), encoding="")
