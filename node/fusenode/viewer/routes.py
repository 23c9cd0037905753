"""The viewer's HTTP routes. Whatever waits for the node, or encodes a picture, runs in a thread."""

import contextlib
import functools
import time
from asyncio import to_thread
from pathlib import Path

from aiohttp import web

from fusenode.core.errors import InputError
from fusenode.viewer import actions, render, temperature, updates
from fusenode.viewer.alarm_list import AlarmList
from fusenode.viewer.feed import Feed, tag_of
from fusenode.viewer.record_button import RecordButton
from fusewire import Image, Message, codec, topics

_PAGE = Path(__file__).with_name("page")
_PICTURE_WAIT_S = 0.5  # after this, the browser can use its connection for another picture
_NODE_WAIT_S = 2.0
_DEFAULT_WIDTH = 1280
_CACHED_TOPICS = 64


class Routes:
    """A handler raises InputError for a bad request, and TimeoutError if the node is silent."""

    def __init__(self, endpoint: str, record_button: RecordButton, alarms: AlarmList) -> None:
        self._endpoint, self._record_button, self._alarms = endpoint, record_button, alarms
        cached = functools.lru_cache(_CACHED_TOPICS)
        self._feed = cached(lambda topic: Feed(topic, endpoint))
        self._renderer = cached(lambda topic, kind: render.Renderer(kind))

    def table(self) -> list[web.AbstractRouteDef]:
        return [
            web.get("/", self._index),
            web.get("/updates", self._updates, allow_head=False),
            web.get("/metrics", self._metrics),
            web.get("/snapshot", self._snapshot),
            web.get("/temperature", self._temperature),
            web.get("/pictures/{topic:.+}", self._picture),
            web.get("/alarms", self._alarm_page),
            web.get(r"/clips/{id}.{extension:mp4|jpg}", self._clip_file),
            web.post("/zones/edit", self._edit_zone),
            web.post("/replay/control", self._control_replay),
            web.post("/{recognizer}/lesson", self._teach),
            web.post("/fusion/settings", self._set_fusion_method),
            web.post("/record/{action:start|stop}", self._record),
            web.static("/", _PAGE),
        ]

    async def _index(self, request: web.Request) -> web.FileResponse:
        return web.FileResponse(_PAGE / "index.html")

    async def _updates(self, request: web.Request) -> web.StreamResponse:
        # The second header keeps a proxy such as nginx from buffering the events.
        headers = {"Content-Type": "text/event-stream", "X-Accel-Buffering": "no"}
        response = web.StreamResponse(headers=headers)
        await response.prepare(request)
        events = updates.stream(self._endpoint, self._viewer_state, request.query.get("sound"))
        with contextlib.suppress(ConnectionError):  # the page was closed
            while True:
                await response.write(await to_thread(next, events))
        await to_thread(events.close)
        return response

    def _viewer_state(self) -> dict[str, object]:
        return {"record": self._record_button.state(), "clips_version": self._alarms.version()}

    async def _alarm_page(self, request: web.Request) -> web.Response:
        query = request.query
        try:
            limits = {k: int(query[k]) for k in ("from_ms", "to_ms", "skip") if k in query}
        except ValueError:
            raise InputError("give from_ms, to_ms and skip as whole numbers") from None
        page = await to_thread(self._alarms.page, query.get("rule"), **limits)
        return web.json_response(page, dumps=codec.to_json)

    async def _clip_file(self, request: web.Request) -> web.FileResponse:
        """Sends a video or a thumbnail, or the range of it that a player asks for."""
        match = request.match_info
        if not (path := self._alarms.file(match["id"], f".{match['extension']}")):
            raise web.HTTPNotFound(text="There is no such clip; it may have been deleted")
        return web.FileResponse(path)

    async def _metrics(self, request: web.Request) -> web.Response:
        from fusenode.viewer import metrics  # imported late, as most viewers never need it

        text = metrics.as_metrics((await self._newest(topics.HEALTH)).data)
        return web.Response(body=text, headers={"Content-Type": metrics.CONTENT_TYPE})

    async def _picture(self, request: web.Request) -> web.Response:
        """Sends a JPEG of the newest picture, unless its tag is `after` and no newer one comes."""
        topic, query = request.match_info["topic"], request.query
        try:
            width = max(int(query.get("width", _DEFAULT_WIDTH)), 1)
        except ValueError:
            raise InputError("give width as a whole number of pixels") from None
        renderer = self._renderer(topic, query.get("kind", "camera"))
        image = await to_thread(self._feed(topic).newest, _PICTURE_WAIT_S, query.get("after", ""))
        if not isinstance(image, Image):
            return web.Response(status=204)
        headers = {"Content-Type": "image/jpeg", "Tag": tag_of(image), "Stamp": str(image.stamp_ns)}
        return web.Response(body=await to_thread(renderer.jpeg, image, width), headers=headers)

    async def _snapshot(self, request: web.Request) -> web.Response:
        frame = await self._newest_image(topics.FUSED)
        name = time.strftime("fused-%Y%m%d-%H%M%S.png", time.localtime(frame.stamp_ns / 1e9))
        headers = {
            "Content-Type": "image/png",
            "Content-Disposition": f"attachment; filename={name}",
        }
        return web.Response(body=await to_thread(render.png, frame), headers=headers)

    async def _temperature(self, request: web.Request) -> web.Response:
        """Reads the sensor `thermal` at a point of its own picture, or else of the fused view."""
        query = request.query
        try:
            point, topic = (float(query["x"]), float(query["y"])), query["thermal"]
        except (KeyError, ValueError):
            raise InputError("give x and y from 0 to 1, and a topic as thermal") from None
        ir = view = await self._newest_image(topic)
        calibration = None
        if query.get("on") != topic:
            if not (fusion := (await self._newest(topics.HEALTH)).data["parts"].get("fusion")):
                return web.json_response({"celsius": None})  # another host has the calibration
            view = await self._newest_image(topics.FUSED)
            calibration = fusion["status"].get("calibration")
        return web.json_response({"celsius": temperature.celsius_at(ir, point, view, calibration)})

    async def _teach(self, request: web.Request) -> web.Response:
        name = request.match_info["recognizer"]
        if_unread = f"the node has no recogniser {name} that can learn; try --objects-from camera"
        keys = "label", "box", "action", "to", "id"
        return await self._send_event(request, f"{name}/lesson", keys, if_unread)

    async def _edit_zone(self, request: web.Request) -> web.Response:
        keys, if_unread = ("zone", "points", "request"), "the node runs no rules; give it a zone"
        return await self._send_event(request, topics.ZONE_EDIT, keys, if_unread)

    async def _control_replay(self, request: web.Request) -> web.Response:
        keys, if_unread = ("action", "position_s"), "the node is not playing a recording"
        return await self._send_event(request, topics.REPLAY_CONTROL, keys, if_unread)

    async def _set_fusion_method(self, request: web.Request) -> web.Response:
        if_unread = "the node runs no fusion; give it a camera"
        return await self._send_event(request, topics.FUSION_SETTINGS, ("method",), if_unread)

    async def _record(self, request: web.Request) -> web.Response:
        button = self._record_button
        await to_thread(button.start if request.match_info["action"] == "start" else button.stop)
        return web.Response(status=202)

    async def _send_event(
        self, request: web.Request, topic: str, keys: tuple[str, ...], if_unread: str
    ) -> web.Response:
        body = await request.read()
        await to_thread(actions.send_event, self._endpoint, topic, body, keys, if_unread)
        return web.Response(status=202)

    async def _newest(self, topic: str) -> Message:
        if message := await to_thread(self._feed(topic).newest, _NODE_WAIT_S):
            return message
        raise TimeoutError(f"no message is arriving on {topic}")

    async def _newest_image(self, topic: str) -> Image:
        if isinstance(image := await self._newest(topic), Image):
            return image
        raise InputError(f"{topic} carries no pictures")
