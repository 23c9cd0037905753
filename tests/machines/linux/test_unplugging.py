"""A running node loses a real driver's device, which comes back under another number."""

import contextlib
import json

import pytest

from testbed.harness import START_S, Node, fusenode, until
from tests.machines.linux import guest

pytestmark = pytest.mark.slow


def test_a_camera_that_was_given_by_number_comes_back(tmp_path):
    (rig := tmp_path / "rig.toml").write_text(guest.RIG)
    with contextlib.ExitStack() as plugged_in:
        device = plugged_in.enter_context(guest.camera(0))
        with Node("run", rig) as node, node.subscribe("range/image") as images:
            before = images.receive(START_S)
            guest.set_control(device, disconnect=1)
            plugged_in.close()
            plugged_in.enter_context(guest.camera(5))
            after = until(images, lambda image: image.epoch != before.epoch)
            node.press_ctrl_c()
            print(node.finish())
    assert after.data.shape == (180, 320)


def test_a_microphone_comes_back_under_the_name_that_devices_printed():
    with contextlib.ExitStack() as plugged_in:
        plugged_in.enter_context(guest.sound_card(0))
        found = json.loads(fusenode("devices", "--json").stdout)["microphones"]
        sources = [each["source"] for each in found if each["name"] != "default"]
        assert sources == ["Loopback: PCM (hw:*,0)", "Loopback: PCM (hw:*,1)"]
        with Node("run", "--mic", sources[1]) as node, node.subscribe("mic/audio") as blocks:
            before = blocks.receive(START_S)
            plugged_in.close()
            plugged_in.enter_context(guest.sound_card(3))
            until(blocks, lambda block: block.epoch != before.epoch)
            node.parts_when(lambda parts: "(hw:3,1)" in parts["mic"]["status"].get("device", ""))
            node.press_ctrl_c()
            print(node.finish())
