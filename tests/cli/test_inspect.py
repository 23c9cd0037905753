import json

import pytest

from testbed.harness import START_S, Node, error_of, eventually, fusenode

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def endpoint():
    with Node("run", "--mic", "sim") as node:
        node.parts_when(lambda parts: parts["mic"]["freq_ok"])
        yield ["--endpoint", node.endpoint]


def test_topics_lists_kinds_and_rates(endpoint):
    def lists_the_rate():  # the measured rate is off while the machine is busy
        rows = [line.split() for line in fusenode("topics", *endpoint).stdout.splitlines()]
        assert [row[:2] for row in rows[1:3]] == [["mic/audio", "audio"], ["node/health", "health"]]
        return rows[1][2] == "mic" and float(rows[1][3]) == pytest.approx(50, rel=0.3)

    eventually(lists_the_rate, START_S)


def test_echo_prints_json_lines(endpoint):
    lines = fusenode("echo", "mic/audio", "-n", 3, *endpoint).stdout.splitlines()
    assert [(m["shape"], m["rate_hz"]) for m in map(json.loads, lines)] == [([320, 1], 16000)] * 3
    health = json.loads(fusenode("echo", "node/health", "-n", 1, *endpoint).stdout)
    assert health["data"]["parts"]["mic"]["alive"]


def test_a_wrong_topic_lists_the_right_ones(endpoint):
    assert "the node has mic/audio, node/health" in error_of("echo", "mic", *endpoint)


def test_no_node_gets_one_line():
    assert "no node answers" in error_of("topics")
