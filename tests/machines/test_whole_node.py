"""Checks that suit a processor of any speed. testbed/machines/aarch64 runs them on Arm."""

import pytest

from testbed.harness import START_S, Node, take, until

pytestmark = pytest.mark.slow


def names_something(hypothesis):
    return hypothesis.data.get("objects") or hypothesis.data.get("text")


def test_a_node_publishes_a_sensor():
    with Node("run", "--mic", "sim") as node, node.subscribe("mic/audio") as blocks:
        assert any(block.data.any() for block in take(blocks, 10))
        node.press_ctrl_c()
        node.finish()


def test_the_demo_fuses_sees_and_hears():
    with Node("demo", "--port", 0) as node:
        with node.subscribe("fused/image") as images:
            assert images.receive(START_S).data.shape == (480, 640, 3)
        for topic in ("objects/hypothesis", "speech/hypothesis"):
            with node.subscribe(topic) as hypotheses:
                until(hypotheses, names_something)
        node.press_ctrl_c()
        assert "Traceback" not in node.finish()
