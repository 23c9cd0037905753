import json

import numpy as np
import pytest

from fusenode import InputError
from fusenode.neural.session import open_session
from fusenode.objects.detector.finder import Detector
from fusenode.objects.detector.layouts import LAYOUTS
from fusenode.objects.detector.model import DetectorModel
from fusenode.objects.detector.watcher import Watcher
from fusenode.recognizers.pretrained.detectors import make_detector
from fusenode.recognizers.pretrained.graph import INPUT, Graph
from fusenode.recognizers.pretrained.quantising import add_quantised
from fusenode.recognizers.pretrained.resnet import resnet_stages
from tests.objects.detector.toys import SCORE, moment, scene, toy_onnx

PICTURE = {INPUT: (np.float32, [1, 3, None, None])}


@pytest.fixture
def file_of(tmp_path):
    def write(onnx):
        (path := tmp_path / "own.onnx").write_bytes(onnx)
        return str(path)

    return write


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_is_recognised_stored_and_decoded(layout, file_of, tmp_path):
    make_detector(file_of(toy_onnx(layout, label=2))).save(tmp_path / "model")
    model = DetectorModel.load(tmp_path / "model")
    assert model.layout == layout
    pixels = np.full((240, 320, 3), 40, np.uint8)
    pixels[60:160, 200:260] = 10, 10, 250
    pixels[20:60, 20:60] = 250, 10, 10
    (found,) = Detector(model).find(moment(0, camera=pixels))
    assert found.label == "car"
    assert found.box == pytest.approx((200, 60, 60, 100), abs=3)
    assert layout == "detr" or found.score == pytest.approx(SCORE, abs=0.01)


def test_only_the_wanted_labels_of_a_family_are_reported(file_of):
    model = make_detector(file_of(toy_onnx("yolov8", label=2)))
    moments = [moment(n, camera=scene((200, 60, 160, 100))) for n in range(30)]
    for only, expected in (("car", ["car"]), ("truck", [])):
        watcher = Watcher(detector := Detector(model, [only]))
        *_, tracked = map(watcher.update, moments)
        assert [each.label for each in tracked] == expected
        assert [each.label for each in detector.find(moments[0])] == expected


def test_labels_come_from_the_user_the_file_or_its_config(file_of, tmp_path):
    bare = toy_onnx("yolov8", classes=2, half=True)
    with pytest.raises(InputError, match="does not name its 2 classes; give --labels"):
        make_detector(file_of(bare))
    with pytest.raises(InputError, match="has 2 classes, and there are 3 labels"):
        make_detector(file_of(bare), ["a", "b", "c"])
    (tmp_path / "config.json").write_text(json.dumps({"id2label": {"1": "boar", "0": "deer"}}))
    assert make_detector(file_of(bare)).labels == ["deer", "boar"]
    named = file_of(toy_onnx("yolov8", classes=2, metadata={"names": "{0: 'fox', 1: 'hare'}"}))
    assert make_detector(named).labels == ["fox", "hare"]
    assert make_detector(named, ["a", "b"]).labels == ["a", "b"]


def test_what_is_not_a_detector_is_refused_with_a_remedy(file_of):
    graph = Graph({})
    classifier = graph.finish([1, 3, 64, 64], graph.op("Flatten", INPUT))
    for onnx, layout, message in (
        (b"text", None, "cannot load own.onnx"),
        (classifier, None, "no known layout"),
        (toy_onnx("yolov8"), "detr", "do not fit detr"),
        (toy_onnx("yolov8"), "yolo8", "did you mean 'yolov8'"),
        (toy_onnx("yolov8", metadata={"task": "pose"}), None, "is for the task pose"),
    ):
        with pytest.raises(InputError, match=message):
            make_detector(file_of(onnx), layout=layout)


def test_a_quantised_resnet_agrees_with_its_floats_though_its_channels_differ_widely():
    random, weights = np.random.default_rng(0), {}
    layers = {"conv1": (3, 7), "layer1.0.conv1": (16, 3), "layer1.0.conv2": (16, 3)}
    for name, (inputs, side) in layers.items():
        weights[f"{name}.weight"] = random.normal(
            0, 1 / side / inputs**0.5, (16, inputs, side, side)
        )
        norm = name.replace("conv", "bn")
        weights |= {
            f"{norm}.{part}": random.normal(0, 0.3, 16) for part in ("bias", "running_mean")
        }
        weights |= {f"{norm}.weight": np.geomspace(0.1, 3, 16), f"{norm}.running_var": np.ones(16)}
    exact, rough = Graph(weights), Graph({})
    floats = exact.serialise(PICTURE, dict.fromkeys(resnet_stages(exact, INPUT, 1)))
    *samples, unseen = random.normal(size=(5, 1, 3, 64, 96)).astype(np.float32)
    integers = rough.serialise(PICTURE, {add_quantised(rough, floats, samples): None})
    wanted, got = (open_session(each).run(None, {INPUT: unseen})[0] for each in (floats, integers))
    assert 0 < np.linalg.norm(got - wanted) < 0.03 * np.linalg.norm(wanted)
