"""What the viewer answers to each path. server.py speaks the HTTP."""

import time
from collections.abc import Generator, Mapping
from http import HTTPStatus
from mimetypes import guess_type
from pathlib import Path
from typing import NamedTuple

from fusenode.core.errors import InputError
from fusenode.viewer import actions, news, probe, render
from fusenode.viewer.feed import Feed, tag_of
from fusewire import Image, Message, codec, topics

_PAGE = Path(__file__).with_name("page")
_PICTURE_WAIT_S = 1.0  # then the browser's connection is free for another picture
_PATIENCE_S = 2.0
_DEFAULT_WIDTH = 1280


class Reply(NamedTuple):
    body: bytes | Generator[bytes, None, None] = b""
    headers: Mapping[str, str] = {}
    status: HTTPStatus = HTTPStatus.OK


class Routes:
    """Both methods raise InputError for a bad request, and TimeoutError if the node is silent."""

    def __init__(self, endpoint: str) -> None:
        self.record_button = actions.RecordButton(endpoint)
        self._endpoint = endpoint
        self._renderers = render.renderers()
        self._feeds = {topic: Feed(topic, endpoint) for topic in (*self._renderers, topics.HEALTH)}
        self._files = {path.name: path for path in _PAGE.iterdir()} | {"": _PAGE / "index.html"}

    def get(self, name: str, query: Mapping[str, str]) -> Reply:
        if file := self._files.get(name):
            kind = f"{guess_type(file)[0]}; charset=utf-8"
            return Reply(file.read_bytes(), {"Content-Type": kind})
        if name in self._renderers:
            return self._picture(name, query)
        match name:
            case "news":
                # The second header keeps a proxy such as nginx from holding events back.
                headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
                return Reply(news.stream(self._endpoint, self.record_button.state), headers)
            case "metrics":
                from fusenode.viewer import metrics  # most viewers are never asked

                text = metrics.as_metrics(self._newest(topics.HEALTH).data)
                return Reply(text, {"Content-Type": metrics.CONTENT_TYPE})
            case "snapshot":
                return self._snapshot()
            case "temperature":
                reading = codec.to_json({"celsius": self._temperature(query)})
                return Reply(reading.encode(), {"Content-Type": "application/json"})
        return Reply(status=HTTPStatus.NOT_FOUND)

    def post(self, name: str, body: bytes) -> Reply:
        if name in actions.EVENTS:
            actions.send_event(name, body, self._endpoint)
        elif name == "record/start":
            self.record_button.start()
        elif name == "record/stop":
            self.record_button.stop()
        else:
            return Reply(status=HTTPStatus.NOT_FOUND)
        return Reply(status=HTTPStatus.ACCEPTED)

    def _newest(self, topic: str) -> Message:
        if message := self._feeds[topic].newest(_PATIENCE_S):
            return message
        raise TimeoutError(f"nothing comes on {topic}")

    def _newest_image(self, topic: str) -> Image:
        if isinstance(image := self._newest(topic), Image):
            return image
        raise InputError(f"{topic} carries no pictures")

    def _picture(self, topic: str, query: Mapping[str, str]) -> Reply:
        try:
            width = max(int(query.get("width", _DEFAULT_WIDTH)), 1)
        except ValueError:
            raise InputError("give width as a whole number of pixels") from None
        image = self._feeds[topic].newest(_PICTURE_WAIT_S, but_tag=query.get("after", ""))
        if not isinstance(image, Image):
            return Reply(status=HTTPStatus.NO_CONTENT)
        headers = {"Content-Type": "image/jpeg", "Tag": tag_of(image), "Stamp": str(image.stamp_ns)}
        return Reply(self._renderers[topic].jpeg(image, width), headers)

    def _snapshot(self) -> Reply:
        frame = self._newest_image(topics.FUSED)
        name = time.strftime("fused-%Y%m%d-%H%M%S.png", time.localtime(frame.stamp_ns / 1e9))
        headers = {
            "Content-Type": "image/png",
            "Content-Disposition": f"attachment; filename={name}",
        }
        return Reply(render.png(frame), headers)

    def _temperature(self, query: Mapping[str, str]) -> float | None:
        try:
            share = float(query["x"]), float(query["y"])
        except (KeyError, ValueError):
            raise InputError("give x and y, from 0 to 1") from None
        ir = self._newest_image(topics.IR)
        if query.get("on") == topics.IR:
            return probe.celsius_at(ir, share, ir, None)
        if not (fusion := self._newest(topics.HEALTH).data["parts"].get("fusion")):
            return None  # with fusion on another host, its alignment is not known here
        view = self._newest_image(topics.FUSED)
        return probe.celsius_at(ir, share, view, fusion["status"].get("calibration"))
