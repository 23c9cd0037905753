import http.client
import os
import re
import signal

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

import fusewire
from fusenode import ObjectFinder
from fusenode.recording.foreign import open_recording
from testbed.browsers import url_of
from testbed.harness import START_S, Node, error_of, eventually, free_port, write_images
from tests.objects.things import clutter, placed, thing

pytestmark = pytest.mark.slow

FINGERPRINT = """canvas => {
    const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.reduce((sum, value, index) => index % 4 == 3 ? sum : sum + value, 0);
}"""
CORE = """
import time, numpy as np, fusenode, fusewire
class Core(fusenode.Source):
    outputs = {"ir/image": fusewire.Image}
    def read(self, clock):
        while not time.sleep(0.1):
            meta = {"kelvin_per_count": 0.01}
            noise = np.random.randint(0, 2, (24, 32), np.uint16)  # so it is not frozen
            counts = np.load("counts.npy") + noise
            yield fusewire.Image("ir/image", counts, clock.now_ns(), meta=meta)
"""
HIDE = """() => {  // as in a background tab, which a headless browser does not have
    window.requestAnimationFrame = () => {};
    Object.defineProperty(document, "hidden", {value: true});
    document.dispatchEvent(new Event("visibilitychange"));
}"""
ON_SCREEN = """(svg, [x, y]) => {
    const point = new DOMPoint(x, y).matrixTransform(svg.getScreenCTM());
    return [point.x, point.y];
}"""


def test_the_demo_shows_moving_pictures_and_rates_and_rests_when_unwatched(page):
    with Node("demo", "--port", 0) as node:
        page.goto(url_of(node))
        for name in ("fused", "camera", "ir", "variance"):
            canvas, seen = page.locator(f"[data-name={name}] canvas").first, set()
            eventually(
                lambda c=canvas, s=seen: s.add(c.evaluate(FINGERPRINT)) or len(s) > 3, START_S
            )
        expect(page.locator("[data-name=fused] output")).to_have_text(
            re.compile(r"[1-9]\d*\.\d Hz")
        )
        expect(page.locator("#note")).to_contain_text("simulated")
        expect(page.locator("#captions")).to_have_text(re.compile("the walker|slow down|the deer"))
        expect(page.locator(".boxes text").first).to_contain_text(re.compile("deer|person|car"))
        expect(page.locator("#stage .zone")).to_contain_text("road")
        frame = page.locator("#stage .frame").bounding_box()  # in which zones are drawn
        assert frame["width"] / frame["height"] == pytest.approx(4 / 3, abs=0.01)
        expect(page.locator("#rules")).to_contain_text(re.compile("deer ahead.*in 24 hours", re.S))
        expect(page.locator("#sensors")).to_have_text("camera + IR")
        expect(page.locator("#health")).to_contain_text("mic/audio")
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") == 375
        page.evaluate(HIDE)
        listings = lambda: fusewire.read_directory(node.endpoint).topics  # noqa: E731
        watched = "fused/variance", "speech/hypothesis"
        eventually(lambda: not any(listings()[topic].subscribers for topic in watched), START_S)


def test_an_operator_switches_wipes_measures_snaps_and_records(page, tmp_path):
    write_images(tmp_path, {"camera.png": np.full((48, 64), 200, np.uint8)})
    counts = np.full((24, 32), 29_315, np.uint16)  # 20 °C
    counts[:, 16:] = 31_015
    (tmp_path / "rig.json").write_text('{"ir_to_visible": [[2, 0, 16], [0, 2, 0], [0, 0, 1]]}')
    (tmp_path / "core.py").write_text(CORE)
    np.save(tmp_path / "counts.npy", counts)
    (tmp_path / "rig.toml").write_text(
        "loop = true\ncamera.source = 'camera.png'\nsources.ir.use = 'core:Core'\n"
        "fusion = {calibration = 'rig.json', align = false}"
    )
    with Node("run", "rig.toml", "--port", 0, cwd=tmp_path) as node:
        page.goto(url_of(node))
        expect(page.locator("#sensors")).to_have_text("camera + IR")
        expect(page.locator("[data-name=fused] canvas").first).to_have_attribute("width", "64")
        for figure, across, reading in (
            ("ir", 0.6, "37.0"),
            ("fused", 0.6, "20.0"),
            ("fused", 0.85, "37.0"),
        ):
            box = page.locator(f"[data-name={figure}] .picture").bounding_box()
            page.mouse.move(box["x"] + across * box["width"], box["y"] + box["height"] / 2)
            expect(page.locator("#temperature")).to_have_text(f"{reading} °C")

        page.mouse.down()
        page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        page.mouse.up()
        assert float(page.get_by_label("Wipe").input_value()) == pytest.approx(50, abs=1)
        eventually(
            lambda: page.locator("#wiped").evaluate(FINGERPRINT) == 200 * 3 * 64 * 48, START_S
        )

        page.get_by_role("button", name="Record").click()
        expect(page.locator("#tools output")).to_contain_text("Recording to")
        (recording,) = eventually(lambda: list(tmp_path.glob("*.mcap")), START_S)
        page.get_by_label("Method").select_option("average")
        node.parts_when(lambda parts: parts["fusion"]["status"]["method"] == "average")
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#tools output")).to_have_text(f"Saved {recording}")

        with page.expect_download() as download:
            page.get_by_role("button", name="Snapshot").click()
        assert cv2.imread(str(download.value.path())).shape == (48, 64, 3)

        page.get_by_role("button", name="Thermal IR").press("Enter")
        expect(page.locator("#stage [data-name=ir] button")).to_be_focused()
        page.mouse.move(0, 0)
        for keys, reading in (
            (["Tab", "Shift+ArrowLeft"], "20.0"),
            (["Shift+ArrowRight"] * 2, "37.0"),
        ):
            for key in keys:
                page.keyboard.press(key)
            expect(page.locator("#temperature")).to_have_text(f"{reading} °C")
        os.kill(node.running_parts()["ir"]["pid"], signal.SIGKILL)
        expect(page.locator("#parts")).to_contain_text("Last error")
        assert page.locator("#stage [data-name=ir]").is_visible()
    assert "fusion/settings" in open_recording(recording, {}).outputs
    expect(page.get_by_role("button", name="Record")).to_be_disabled()
    page.wait_for_event("request", lambda request: "updates" in request.url)  # it has given up
    expect(page.locator("#tools output")).to_have_text(f"Saved {recording}")


def test_view_waits_for_a_node_and_follows_its_restart(page):
    with Node("view", "--port", 0) as viewer:
        page.goto(url_of(viewer))
        for _ in range(2):
            expect(page.locator("#state")).to_have_text("Waiting for the node…")
            expect(page.locator("#help")).to_contain_text("maximum a posteriori")
            with Node("run", "--ir", "sim", "--ir-size", "80x60", endpoint=viewer.endpoint):
                expect(page.locator("#sensors")).to_have_text("IR")
                expect(page.locator("[data-name=fused] canvas").first).to_have_attribute(
                    "width", "80"
                )
                expect(page.locator("[data-name=fused] canvas").first).not_to_have_class("stale")
                expect(page.locator("[data-name=camera]")).to_be_hidden()
            expect(page.locator("[data-name=fused] canvas").first).to_have_class("stale")


def test_a_late_page_shows_the_past_an_outside_camera_and_how_old_its_boxes_are(page):
    envelope = {"id": 0, "revision": 0, "final": True, "start_ns": 0, "end_ns": 0, "confidence": 1}

    def command(text):
        data = envelope | {"id": text, "text": text, "end_ns": len(text), "words": []}
        return fusewire.Hypothesis("speech/hypothesis", data, 0)

    def shows(selector, text):
        publisher.publish(health)
        publisher.publish(camera)
        publisher.publish(old_objects)
        return page.locator(selector).all_text_contents() == text

    part = {"state": "running", "topics": {}, "status": {"a": np.nan}}
    health = fusewire.Health("node/health", {"parts": {"objects": part}}, 0)
    camera = fusewire.Image("camera/image", np.zeros((1080, 1920), np.uint8), 3 * 10**9)
    cup = {"label": "cup", "score": 1, "track": 1, "box": [0, 0, 9, 9], "parts": []}
    old_objects = fusewire.Hypothesis(
        "objects/hypothesis",
        envelope | {"objects": [cup]},
        0,
        meta={"size": [1920, 1080], "inputs": {"camera/image": 0}},
    )
    kinds = {each.topic: type(each) for each in (health, camera, old_objects, command(""))}
    with (
        fusewire.Gateway("tcp://127.0.0.1:0") as gateway,
        fusewire.Publisher(kinds, endpoint=gateway.endpoint) as publisher,
        Node("view", "--port", 0, endpoint=gateway.endpoint) as viewer,
    ):
        publisher.publish(command("go"))
        page.goto(url_of(viewer))
        eventually(lambda: shows("#state", ["Live"]) and shows(".log q", ["go"]), START_S)
        publisher.wait_ready()
        for text in ("left", "", "right"):
            publisher.publish(command(text))
        eventually(lambda: shows(".log q", ["right", "left", "go"]), START_S)
        eventually(lambda: shows(".boxes .late > text", ["Boxes are 3.0 s late"]), START_S)
        expect(page.locator("#stage [data-name=camera] canvas")).to_have_attribute("width", "960")


def test_other_sites_and_other_files_are_refused():
    def status(path, host):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", path, headers={"Host": f"{host}:{port}"})
        return connection.getresponse().status

    with Node("view", "--port", port := free_port()) as viewer:
        url_of(viewer)
        assert status("/", "localhost") == 200
        assert status("/pictures/camera/image", "rebound.example") == 403
        assert status("/../server.py", "localhost") in (403, 404)
        assert f"port {port} is taken" in error_of("view", "--port", port)


def test_a_drawn_box_teaches_an_object_that_is_then_outlined(page, tmp_path):
    frames = {f"{n}.png": placed(clutter(), thing(2), 160, 120, 4 * n) for n in range(4)}
    options = ["--camera", write_images(tmp_path / "frames", frames), "--camera-rate", 8, "--loop"]
    with Node("run", *options, "--objects-from", "camera", "--port", 0, cwd=tmp_path) as node:
        page.goto(url_of(node))
        page.locator("[data-name=camera] .boxes[viewBox='0 0 320 240']").wait_for()
        page.get_by_role("button", name="Teach").click()
        for (x, y), act in (((114, 74), page.mouse.down), ((206, 166), page.mouse.up)):
            page.mouse.move(*page.locator(".boxes").evaluate(ON_SCREEN, [x, y]))
            act()
        page.keyboard.type("<b>cup</b>\n")
        expect(page.locator("#lesson output")).to_contain_text("Learned <b>cup</b>")
        expect(page.locator(".boxes text").first).to_contain_text(re.compile(r"<b>cup</b> #\d"))
        assert page.locator(".boxes circle.seen").count() > 8
        saved = list(tmp_path.glob("objects-taught-*"))

        page.get_by_label("Name of <b>cup</b>").fill("mug")
        page.get_by_role("button", name="Rename <b>cup</b>").click()
        expect(page.locator(".boxes text").first).to_contain_text("mug #")
        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Remove mug").click()
        expect(page.locator("#teaching li")).to_have_count(0)
    (model,) = saved
    (found,) = ObjectFinder(model).find(placed(clutter(3), thing(2), 90, 100, 120))
    assert found.label == "<b>cup</b>"


def test_only_the_page_itself_can_teach():
    def status(body, host="127.0.0.1", origin="127.0.0.1"):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        headers = {"Host": f"{host}:{port}"} | (
            {"Origin": f"http://{origin}:{port}"} if origin else {}
        )
        connection.request("POST", "/objects/lesson", body, headers)
        return connection.getresponse().status

    with Node("view", "--port", port := free_port()) as viewer:
        url_of(viewer)
        assert status("[]") == 400
        assert status("[]", origin="other.example") == status("[]", origin=None) == 403
        assert status("[]", "rebound.example", "rebound.example") == 403
        assert status(" " * 2000) == 413
