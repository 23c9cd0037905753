import numpy as np
import pytest
from playwright.sync_api import expect

import fusewire
from testbed.harness import START_S, Node, eventually, texture
from tests.viewer.test_page import FINGERPRINT, ON_SCREEN, page, url_of  # noqa: F401

pytestmark = pytest.mark.slow

DESCRIPTION = {
    "sensors": [],
    "streams": {
        "front": {"kind": "camera", "topic": "front/image"},
        "nir": {"kind": "camera", "topic": "nir/image"},
        "lwir": {"kind": "thermal", "topic": "lwir/image"},
        "tof": {"kind": "depth", "topic": "tof/image"},
        "boom": {"kind": "microphone", "topic": "boom/audio"},
    },
    "recognizers": {
        "people": {"kind": "objects", "topic": "people/hypothesis", "inputs": ["front/image"]},
        "tools": {"kind": "objects", "topic": "tools/hypothesis", "inputs": ["nir/image"]},
        "orders": {"kind": "speech", "topic": "orders/hypothesis", "inputs": ["boom/audio"]},
        "birds": {"kind": "birdsong", "topic": "birds/hypothesis", "inputs": ["boom/audio"]},
    },
}


def hypothesis(name, **data):
    envelope = {"id": 0, "revision": 0, "final": True, "start_ns": 0, "end_ns": 0, "confidence": 1}
    return fusewire.Hypothesis(f"{name}/hypothesis", envelope | data, 0, meta={"size": [160, 120]})


def found(label):
    return [{"label": label, "score": 1, "track": 1, "box": [20, 30, 50, 40], "parts": []}]


MESSAGES = [
    fusewire.Health("node/health", {"parts": {"a": {"state": "running", "topics": {}}}}, 0),
    fusewire.State("node/launch", DESCRIPTION, 0),
    fusewire.Image("front/image", texture(0), 0),
    fusewire.Image("nir/image", texture(1), 0),
    fusewire.Image(
        "lwir/image", np.full((24, 32), 31_015, np.uint16), 0, meta={"kelvin_per_count": 0.01}
    ),
    fusewire.Image("tof/image", np.where(texture(2) > 60, texture(2) / np.float32(50), np.nan), 0),
    fusewire.Audio("boom/audio", np.full((80, 1), 3277, np.int16), 0, 8000),
    hypothesis("people", objects=found("person")),
    hypothesis("tools", objects=found("hammer")),
    hypothesis("orders", text="stop", words=[], intent="halt", slots={"bay": 3}),
    hypothesis("birds", species="<b>wren"),
]


def test_the_page_follows_the_description(page):  # noqa: F811
    def holds(condition):
        def check():
            for message in MESSAGES:
                publisher.publish(message)
            return condition()

        eventually(check, START_S)

    def shows(selector, text):
        holds(lambda: page.locator(selector).all_text_contents() == [text])

    with (
        fusewire.Gateway("tcp://127.0.0.1:0") as gateway,
        fusewire.Publisher(
            {each.topic: type(each) for each in MESSAGES}, endpoint=gateway.endpoint
        ) as publisher,
        fusewire.Subscriber("tools/lesson", endpoint=gateway.endpoint) as lessons,
        Node("view", "--port", 0, endpoint=gateway.endpoint) as viewer,
    ):
        page.set_viewport_size({"width": 1280, "height": 1000})
        page.goto(url_of(viewer))
        shows("[data-name=front] .boxes text", "person #1 1.00")
        shows("[data-name=nir] .boxes text", "hammer #1 1.00")
        shows(".log[data-name=orders] q", "stop")
        shows(".log[data-name=orders] .meaning", "halt bay: 3")
        shows(".log[data-name=birds] q", 'species: "<b>wren"')
        holds(lambda: page.get_by_label("boom").evaluate("meter => meter.value") == -20)
        for name in ("front", "nir", "tof"):
            canvas = page.locator(f"[data-name={name}] canvas")
            holds(lambda canvas=canvas: canvas.evaluate(FINGERPRINT))
        page.locator("[data-name=lwir] .picture").hover()
        shows("#temperature", "37.0 °C")

        page.get_by_role("button", name="Teach").click()
        page.get_by_label("Recogniser").select_option("tools")
        expect(overlay := page.locator("#stage [data-name=nir] .boxes")).to_be_visible()
        for point, act in (((10, 20), page.mouse.down), ((70, 60), page.mouse.up)):
            page.mouse.move(*overlay.evaluate(ON_SCREEN, point))
            act()
        page.keyboard.type("saw\n")
        assert lessons.receive(START_S).data == {"label": "saw", "box": [10, 20, 60, 40]}
