import re

import cv2
import pytest
from playwright.sync_api import expect

import fusewire
from testbed.browsers import url_of
from testbed.harness import START_S, Node, eventually
from tests.recording.recordings import PERIOD_NS, START_NS, record, rig

pytestmark = pytest.mark.slow

NOTE_SOUND = """
window.loudness = [];
const start = AudioBufferSourceNode.prototype.start;
AudioBufferSourceNode.prototype.start = function (when) {
    const samples = this.buffer.getChannelData(0);
    loudness.push(samples.reduce((sum, each) => sum + each) / samples.length);
    start.call(this, when);
};"""


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    """Three seconds, with one spoken command at 1 s."""
    said_ns = START_NS + 20 * PERIOD_NS
    command = {"id": 0, "revision": 0, "final": True, "confidence": 1, "text": "stop", "words": []}
    command |= {"start_ns": said_ns, "end_ns": said_ns}
    messages = list(rig(60))
    messages.insert(60, fusewire.Hypothesis("speech/hypothesis", command, said_ns))
    folder = tmp_path_factory.mktemp("recorded")
    return record(folder / "rig.mcap", messages, topics=["speech/hypothesis"])


def test_a_replay_pauses_seeks_sounds_and_ends(page, recording):
    def shows_frame(number):
        stamp_ns = int(fused.get_attribute("data-stamp-ns") or 0)
        shift_ns = clock.receive_all(START_S)[-1].data["shift_ns"]
        return stamp_ns - shift_ns == START_NS + number * PERIOD_NS

    def play_to_the_end():
        page.get_by_role("button", name="Play").click()
        eventually(lambda: shows_frame(59), START_S)
        expect(page.locator("#state")).to_have_text(re.compile("^Replay, paused"))

    page.add_init_script(NOTE_SOUND)
    fused = page.locator("[data-name=fused] canvas").first
    with (
        Node("replay", recording, "--paused", "--port", 0, cwd=recording.parent) as node,
        node.subscribe("node/clock") as clock,
    ):
        page.goto(url_of(node))
        expect(page.locator("#state")).to_have_text("Replay, paused")
        page.get_by_role("button", name="Snapshot").click()
        expect(page.locator("#tools output")).to_contain_text("No snapshot: no message")

        page.get_by_label("Sound").select_option("mic/audio")
        for _ in range(2):
            play_to_the_end()
            expect(page.locator(".log q")).to_have_text(["stop"])
            page.get_by_label("Position").fill("0.5")
            eventually(lambda: shows_frame(10), START_S)
            expect(page.locator(".log q")).to_have_count(0)
        loudness = page.evaluate("loudness")
        assert loudness
        assert loudness == pytest.approx([0.5] * len(loudness), abs=0.1)
        page.get_by_role("button", name="Step").click()
        eventually(lambda: shows_frame(11), START_S)

        # Recording a paused replay takes long enough for a live picture to have gone stale.
        page.get_by_role("button", name="Record").click()
        expect(page.get_by_role("button", name="Stop")).to_have_text(re.compile("0:0[3-9]|[1-9]."))
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#tools output")).to_have_text("Nothing was recorded")
        assert "stale" not in (fused.get_attribute("class") or "")
        with page.expect_download() as download:
            page.get_by_role("button", name="Snapshot").click()
        assert cv2.imread(str(download.value.path())).shape == (48, 64, 3)

        node.press_ctrl_c()
        expect(page.locator("#state")).to_have_text("The replay has ended")
        expect(page.get_by_role("button", name="Play")).to_be_disabled()
