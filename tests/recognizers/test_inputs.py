"""Workers take their topics from their name and from the streams chosen for them."""

import pytest

from fusenode import InputError, Stream, save_model
from fusenode.core.recognizers import kind_named
from fusewire import Event, Image
from testbed.harness import texture
from testbed.needs import REPOSITORY
from testbed.recognizers import worker_for

DEMO = REPOSITORY / "launch" / "demo"
RIG = [
    Stream("heat", "thermal", "heat/image"),
    Stream("front", "camera", "front/image"),
    Stream("face", "camera", "face/image"),
    Stream("tof", "depth", "tof/image"),
    Stream("left", "microphone", "left/audio"),
    Stream("right", "microphone", "right/audio"),
]


def topics_of(kind, names, streams=RIG, model=None):
    return [stream.topic for stream in kind_named(kind).select_inputs(model, names, streams)]


@pytest.mark.parametrize(
    ("kind", "names", "streams", "topics"),
    [
        ("speech", None, RIG, ["left/audio", "front/image"]),
        ("speech", ["face", "right"], RIG, ["right/audio", "face/image"]),
        ("speech", None, [], ["mic/audio", "camera/image"]),
        ("activity", ["fused"], RIG, ["fused/image", "left/audio"]),
        ("objects", None, RIG, ["front/image"]),
        ("objects", None, RIG[:1], ["heat/image"]),
        ("objects", ["heat"], RIG, ["heat/image"]),
        ("objects", ["fused"], RIG, ["fused/image"]),
        ("objects", ["own/picture"], RIG, ["own/picture"]),
    ],
)
def test_inputs_are_those_named_or_the_first_that_fit(kind, names, streams, topics):
    assert topics_of(kind, names, streams) == topics


def test_a_model_of_shapes_reads_depth(tmp_path):
    save_model(tmp_path, "objects", 1, {"planar": False}, {})
    assert topics_of("objects", None, model=str(tmp_path)) == ["tof/image"]


@pytest.mark.parametrize(
    ("kind", "names", "reason"),
    [
        ("speech", ["front", "face"], "remove the input 'face'"),
        ("speech", ["tof"], "remove the input 'tof'"),
        ("speech", ["back"], "no sensor named 'back'"),
        ("objects", ["left"], "one stream of pictures"),
        ("objects", ["front", "face"], "one stream of pictures"),
        ("objects", ["tof"], "meshes or scans"),
    ],
)
def test_unusable_inputs_are_refused(kind, names, reason):
    with pytest.raises(InputError, match=reason):
        topics_of(kind, names)


def test_an_objects_worker_uses_only_its_own_topics():
    worker = worker_for(DEMO / "objects", name="tools", inputs=["face"], streams=RIG)
    assert worker.inputs == ("face/image", "tools/expectation", "tools/lesson")
    assert worker.update(Event("tools/expectation", {"region": [0, 0, 50, 50]}, 0), 0) == []
    [hypothesis] = worker.update(Image("face/image", texture(0), 1, encoding="mono8"), 1)
    assert [hypothesis.topic] == list(worker.outputs) == ["tools/hypothesis"]
    assert list(hypothesis.meta["inputs"]) == ["face/image"]
