"""Checks that suit a processor of any speed. testbed/machines/aarch64 runs them on Arm."""

import pytest

from testbed.harness import START_S, Node, take

pytestmark = pytest.mark.slow


def test_a_node_publishes_a_sensor():
    with Node("run", "--mic", "sim") as node, node.subscribe("mic/audio") as blocks:
        assert any(block.data.any() for block in take(blocks, 10))
        node.press_ctrl_c()
        node.finish()


def test_every_part_of_the_demo_runs():
    """An emulator cannot keep up with live sound, so tests/stored checks what is recognised."""
    with Node("demo", "--port", 0) as node:
        with node.subscribe("fused/image") as images:
            assert images.receive(START_S).data.shape == (480, 640, 3)
        with node.subscribe("objects/hypothesis") as hypotheses:
            assert "objects" in hypotheses.receive(START_S).data
        parts = node.parts_when(lambda parts: all(part["alive"] for part in parts.values()))
        assert {"fusion", "alignment", "objects", "speech", "viewer"} < parts.keys()
        assert [name for name, part in parts.items() if part["last_error"]] == []
        node.press_ctrl_c()
        assert "Traceback" not in node.finish()
