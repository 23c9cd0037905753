"""The base of workers that take camera and IR frames in pairs."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from fusenode.errors import InputError
from fusenode.imaging.pixels import VisibleScale, as_thermal
from fusenode.parts import Worker
from fusenode.sync.join import Join, Joined
from fusewire import Image, Message, topics

SENSORS = (topics.CAMERA, topics.IR)


class JoiningWorker(Worker):
    """`sensors` are the topics that the rig is known to have; the others are not waited for."""

    def __init__(self, sensors: Sequence[str], latency_budget_ms: float | None) -> None:
        self._join: Join[Image] = Join(
            None if latency_budget_ms is None else round(latency_budget_ms * 1e6),
            has_camera=topics.CAMERA in sensors,
            has_ir=topics.IR in sensors,
        )
        self._scale = VisibleScale()

    def update(self, message: Message, now_ns: int) -> tuple[()]:
        if not isinstance(message, Image):
            raise InputError(f"{message.topic} must carry images, not {message.kind}")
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

    def _work_on(self, joined: Joined[Image]) -> Iterator[Message]:
        raise NotImplementedError


def _conformed(image: Image, conform: Callable[[Any, str], Any]) -> Image:
    return dataclasses.replace(image, data=conform(image.data, image.encoding), encoding="")
