"""A real node with a zone, an alarm and its clip, in both browsers."""

import tomllib

import pytest
from playwright.sync_api import expect
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from fusenode.events.archive import Archive
from fusewire import topics
from testbed import browsers
from testbed.harness import START_S, Node, eventually, until

pytestmark = pytest.mark.slow

GATE = [[0.2, 0.2], [0.8, 0.2], [0.5, 0.8]]
RIG = f"""
state = "state"
ir = {{source = "sim", size = "80x60", rate_hz = 5}}
mic.source = "sim"
zones.gate.points = {GATE}
rules."<b>warm" = {{above_celsius = -100, zone = "gate"}}
clips = {{folder = "clips", max_length_s = 4}}
"""
VIDEO = "document.querySelector('video')"
HAS_PLAYED = f"{VIDEO}.currentTime > 0.2 && {VIDEO}.videoWidth == 80"
TARGET = f"{VIDEO}.duration * 0.75"  # A slow start of the node shortens the clip.
SEEK = f"{VIDEO}.pause(), {VIDEO}.currentTime = {TARGET}"
IS_THERE = f"Math.abs({VIDEO}.currentTime - {TARGET}) < 0.25"
HAS_SOUGHT = f"!{VIDEO}.seeking && {VIDEO}.readyState > 1 && {IS_THERE}"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watch")
    (folder / "rig.toml").write_text(RIG)
    archive = Archive(folder / "clips")

    def has_clip():
        clips = [(archive.read(entry.id) or {}).get("clip") for entry in archive.entries()]
        return any(clip and clip["complete"] for clip in clips)

    with Node("run", "rig.toml", "--port", 0, cwd=folder) as started:
        started.url = browsers.url_of(started)
        eventually(has_clip, START_S)
        yield started


def zones_when(node, condition):
    with node.subscribe(topics.RULES) as statuses:
        return until(statuses, lambda status: condition(status.data["zones"])).data["zones"]


def test_zones_are_drawn_changed_and_reverted(page, node):
    def on_screen(x, y):
        frame = page.locator("#stage .frame").bounding_box()
        return frame["x"] + x * frame["width"], frame["y"] + y * frame["height"]

    page.goto(node.url)
    page.locator("#stage canvas[width='80']").wait_for()
    page.get_by_role("button", name="Zones").click()
    for corner in (corners := [[0.1, 0.1], [0.4, 0.1], [0.1, 0.5]]):
        page.mouse.click(*on_screen(*corner))
    name_field = page.get_by_label("Name of the zone")
    name_field.fill("gate")
    name_field.press("Enter")
    expect(page.locator("#zones output")).to_contain_text("There is already a zone gate")
    name_field.fill(name := '<i>"yard"')
    name_field.press("Enter")
    drawn = zones_when(node, lambda zones: name in zones)[name]["points"]
    assert drawn == [pytest.approx(corner, abs=0.005) for corner in corners]
    to_paste = page.locator("#zones pre:visible").text_content()
    assert tomllib.loads(to_paste) == {"zones": {name: {"points": drawn}}}
    page.get_by_role("button", name=f"Remove {name}").click()
    expect(page.locator("#zones li")).to_have_count(1)

    page.get_by_role("button", name="Edit gate").press("Enter")
    page.keyboard.press("Shift+ArrowUp")
    page.mouse.click(*on_screen(0.5, 0.1))  # beside the first edge
    page.mouse.move(*on_screen(0.5, 0.8))
    page.mouse.down()
    page.mouse.move(*on_screen(0.6, 1.1))
    page.mouse.up()
    page.get_by_role("button", name="Corner 3").press("Delete")
    page.get_by_role("button", name="Save").click()
    changed = zones_when(node, lambda zones: zones["gate"]["edited"])["gate"]["points"]
    assert changed == [pytest.approx(p, abs=0.005) for p in ([0.2, 0.15], [0.5, 0.1], [0.6, 1])]
    expect(page.get_by_text("differs from the launch file")).to_be_visible()
    page.get_by_role("button", name="Revert gate").click()
    assert zones_when(node, lambda zones: not zones["gate"]["edited"])["gate"]["points"] == GATE


def test_chromium_plays_the_clip(page, node):
    page.goto(node.url)
    expect(page.locator("#rules header")).to_have_text("<b>warmAlarm")
    page.locator("#alarms li button:has(img)").last.click()
    expect(page.locator("#clip")).to_contain_text("above the limit of -100 °C")
    eventually(lambda: page.evaluate(f"{HAS_PLAYED} && {VIDEO}.webkitAudioDecodedByteCount > 0"))
    page.evaluate(SEEK)
    eventually(lambda: page.evaluate(HAS_SOUGHT))


def test_firefox_shows_the_picture_draws_a_zone_and_plays_the_clip(node):
    def find(selector):
        return eventually(lambda: firefox.find_elements(By.CSS_SELECTOR, selector), START_S)[-1]

    def wait_until(script):
        eventually(lambda: firefox.execute_script(f"return {script}"), START_S)

    with browsers.firefox() as firefox:
        firefox.get(node.url)
        find("#stage canvas[width='80']")
        find("#stage .zone.alarmed")
        find("#tools [name=zones]").send_keys(Keys.ENTER)
        corners = Keys.ENTER, *[Keys.RIGHT] * 9, Keys.ENTER, *[Keys.DOWN] * 9, Keys.ENTER
        ActionChains(firefox).send_keys(*corners).perform()
        find("#zones [name=zone]").send_keys("well", Keys.ENTER)
        drawn = zones_when(node, lambda zones: "well" in zones)["well"]["points"]
        assert drawn == [[0.5, 0.5], [0.59, 0.5], [0.59, 0.59]]
        find("[aria-label='Remove well']").click()
        zones_when(node, lambda zones: "well" not in zones)

        find("#alarms li button:has(img)").click()
        wait_until(f"{HAS_PLAYED} && {VIDEO}.mozHasAudio")
        firefox.execute_script(SEEK)
        wait_until(HAS_SOUGHT)
