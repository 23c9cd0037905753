import json
import re
from unittest.mock import ANY
from urllib.request import urlopen

import numpy as np
import pytest
from playwright.sync_api import expect

import fusewire
from testbed.harness import START_S, eventually, texture
from tests.viewer.stand_in import StandIn, health
from tests.viewer.test_page import FINGERPRINT, ON_SCREEN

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
    health(a="running"),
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


@pytest.fixture
def node(page):
    with StandIn(MESSAGES) as started:
        page.set_viewport_size({"width": 1280, "height": 1000})
        page.goto(started.url)
        yield started


def test_the_page_follows_the_description(page, node):
    def shows(selector, *texts):
        expect(page.locator(selector)).to_have_text(list(texts))

    lessons = node.subscribe("tools/lesson")
    shows("[data-name=front] .boxes text", "person #1 1.00")
    shows("[data-name=nir] .boxes text", "hammer #1 1.00")
    shows(".log[data-name=orders] q", "stop")
    shows(".log[data-name=orders] .meaning", "halt bay: 3")
    shows(".log[data-name=birds] q", 'species: "<b>wren"')
    expect(page.get_by_label("boom")).to_have_js_property("value", -20)
    for name in ("front", "nir", "tof"):
        canvas = page.locator(f"[data-name={name}] canvas")
        eventually(lambda canvas=canvas: canvas.evaluate(FINGERPRINT), START_S)
    page.locator("[data-name=lwir] .picture").hover()
    shows("#temperature", "37.0 °C")

    detected = {"sensors": ["front", "lwir"], "celsius": 31.52, "score": 0.92}
    node.repeat(hypothesis("people", objects=[found("person")[0] | detected]))
    shows("[data-name=front] .boxes .seen text", "person #1 92%", "front + lwir, 31.5 °C")

    page.get_by_role("button", name="Teach").click()
    page.get_by_label("Recogniser").select_option("tools")
    expect(overlay := page.locator("#stage [data-name=nir] .boxes")).to_be_visible()
    for point, act in (((10, 20), page.mouse.down), ((70, 60), page.mouse.up)):
        page.mouse.move(*overlay.evaluate(ON_SCREEN, point))
        act()
    page.keyboard.type("saw\n")
    assert lessons.receive(START_S).data == {"label": "saw", "box": [10, 20, 60, 40], "id": ANY}


def test_a_live_nodes_sound_is_not_sent():
    with StandIn(MESSAGES) as node, urlopen(f"{node.url}updates?sound=boom/audio") as events:
        updates = (json.loads(line.removeprefix(b"data:")) for line in events if line.strip())
        assert "sound" not in next(each for each in updates if each["loudness_dbfs"])


def test_the_keyboard_teaches_and_another_pages_lesson_must_end_first(page, node):
    lessons = node.subscribe("people/lesson")
    learn = page.get_by_role("button", name="Learn it")
    expect(page.locator("[data-name=front] .boxes text")).to_be_visible()
    page.get_by_role("button", name="Teach").press("Enter")
    expect(learn).to_have_accessible_description(re.compile("Drag a box"))
    for key in ("Enter", "Shift+ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(learn).to_have_accessible_description(re.compile("at least 16 pixels"))
    for key in (*["Shift+ArrowRight"] * 3, *["Shift+ArrowUp"] * 4, "Enter"):
        page.keyboard.press(key)
    page.keyboard.type("hat\n")
    assert lessons.receive(START_S).data == {"label": "hat", "box": [80, 36, 32, 24], "id": ANY}

    running = {"lessons": [], "lesson": {"label": "cap", "progress": 0.4}}
    node.repeat(health(people=("running", running)))
    expect(learn).to_have_accessible_description(re.compile("lesson for cap is 40% done"))
    expect(learn).to_be_disabled()
    page.get_by_role("button", name="Cancel the lesson").click()
    assert lessons.receive(START_S).data == {"action": "cancel"}


def test_the_worst_part_comes_first_and_a_phone_keeps_its_layout(page, node):
    page.set_viewport_size({"width": 390, "height": 800})
    for name in ("front", "nir", "lwir", "tof"):
        page.locator(f"[data-name={name}] canvas[data-stamp-ns]").wait_for()
    expect(page.locator("#state")).to_have_text("Live")
    place = page.get_by_role("button", name="Record").bounding_box()
    long_name = "the_microphone_beside_the_northern_gate_of_the_yard"
    node.repeat(health(fusion="skipping", rules="blind", **{long_name: "not answering"}))
    expect(page.locator("#state")).to_have_text(
        f"{long_name}: not answering; rules: blind; fusion: skipping"
    )
    assert page.get_by_role("button", name="Record").bounding_box() == place
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("#health").evaluate("tables => tables.scrollWidth == tables.clientWidth")
    node.repeat(health(fusion=("running", {"stalled": ["lwir/image"]})))
    expect(page.locator("#state")).to_have_text("lwir: stalled")
