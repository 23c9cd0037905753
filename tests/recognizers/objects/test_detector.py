import json
from dataclasses import asdict
from itertools import islice

import cv2
import numpy as np
import pytest

from fusenode import Calibration, InputError, ObjectFinder
from fusenode.core.recognizers import kind_named
from fusenode.core.sensors import USUAL_STREAMS, Stream
from fusenode.recognizers.objects.detector_worker import DetectorWorker
from fusenode.runtime.offline.runners import InOrder
from fusewire import Image, State, topics
from testbed.fusion_data import read_frames
from testbed.harness import Node, error_of, fusenode, until, write_images, write_video
from testbed.needs import shared_data
from tests.objects.detector.toys import scene, toy_model, toy_onnx

SIZE, BOX = (320, 240), (100, 60, 40, 100)
CAMERA, IR, FUSED = (USUAL_STREAMS[kind] for kind in ("camera", "thermal", "fused"))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    toy_model().save(folder := tmp_path_factory.mktemp("toy"))
    return folder


def printed(*arguments):
    result = fusenode(*arguments)
    assert result.returncode == 0, result.stderr
    return [json.loads(line) for line in result.stdout.splitlines()]


def test_it_reads_what_the_rig_has_and_refuses_what_it_cannot_use(model):
    kind, model = kind_named("objects"), str(model)
    assert kind.select_inputs(model, None, [CAMERA, IR]) == [FUSED, CAMERA, IR]
    assert kind.select_inputs(model, None, [IR]) == [IR]
    with pytest.raises(InputError, match="remove the input 'mic'"):
        kind.select_inputs(model, ["camera", "mic"], [CAMERA])
    with pytest.raises(InputError, match="is a pretrained detector; name a model that was taught"):
        ObjectFinder(model)
    inputs = [asdict(CAMERA), asdict(Stream("rear", "thermal", "rear/image"))]
    options = {"name": "objects", "model": model, "inputs": inputs}
    with pytest.raises(InputError, match="rear is not among the fused"):
        kind.plan_worker(options, ["camera", "ir"], [])
    with pytest.raises(InputError, match="add day or fused"):
        kind.plan_worker(options, ["day", "camera", "rear"], [])
    with pytest.raises(InputError, match="scales is not for a pretrained detector"):
        kind.plan_worker(options | {"scales": (1, 2)}, [], [])
    with pytest.raises(InputError, match="effort is not for taught objects"):
        kind.plan_worker({"model": None, "effort": 1}, [], [])


def test_a_body_in_the_ir_is_placed_in_the_cameras_view_with_its_temperature_even_in_a_stall(model):
    shifted = Calibration(np.array([[2, 0, 20.5], [0, 2, 0.5], [0, 0, 1]]), SIZE, (160, 120))
    counts = np.random.default_rng(0).integers(28300, 28320, (120, 160), np.uint16)
    counts[30:80, 40:60] = 30515

    def messages():
        yield State(topics.ALIGNMENT, {"revision": 1, "calibration": shifted.to_dict()}, 0)
        for frame in range(120):
            stamp_ns = frame * 10**9 // 30
            yield Image(topics.IR, counts, stamp_ns, meta={"kelvin_per_count": 0.01})
            if frame < 40:
                yield Image(topics.CAMERA, scene(size=SIZE), stamp_ns)

    inputs, imagers = [asdict(IR), asdict(CAMERA)], [{"name": "ir", "kind": "thermal"}]
    worker = DetectorWorker("objects", str(model), inputs, False, imagers)
    results = list(InOrder({"objects": worker}).run(messages()))
    assert list(results[-1].meta["inputs"]) == [topics.IR]
    for each in results[20], results[-1]:
        (found,) = each.data["objects"]
        assert each.meta["size"] == list(SIZE)
        assert (found["label"], found["track"], found["sensors"]) == ("person", 1, ["ir"])
        assert found["box"] == pytest.approx(BOX, abs=4)
        assert found["celsius"] == 32


def test_a_starved_detector_says_so_until_a_look_is_quick_again(model):
    worker, faults = DetectorWorker("objects", str(model), [asdict(CAMERA)], True), []
    for second in range(20):
        worker.update(Image(topics.CAMERA, scene(size=SIZE), second * 10**9), second * 10**9)
        assert list(worker.poll(second * 10**9))
        faults.append(worker.fault)
        if second >= 5:
            worker.collect()
    assert (faults[2], faults[4], faults[-1]) == (None, "too slow", None)


@pytest.mark.slow
def test_a_users_onnx_file_is_trained_run_on_paired_folders_and_scored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "own.onnx").write_bytes(toy_onnx("yolo-nms"))
    made = fusenode("train", "objects", "--detector", "own.onnx", "--labels", "fox", "-o", "model")
    assert made.returncode == 0, made.stderr
    write_images(tmp_path / "visible", {f"{n}.png": scene(size=SIZE) for n in "ab"})
    write_images(tmp_path / "ir", {"a.png": scene(size=SIZE), "b.png": scene(BOX, size=SIZE)})
    paired = "--ir", "ir", "--no-align"
    empty, full = printed("recognize", "model", "visible", *paired, "--annotate", "drawn")
    assert (empty["file"], empty["objects"], full["file"]) == ("visible/a.png", [], "visible/b.png")
    assert full["objects"][0]["label"] == "fox"
    assert full["objects"][0]["box"] == pytest.approx(BOX, abs=4)
    assert "ir" in full["objects"][0]["sensors"]
    assert (tmp_path / "drawn" / "b.png.png").exists()
    (tmp_path / "visible/boxes.csv").write_text("file,label,x,y,w,h\nb.png,fox,100,60,40,100")
    assert "1 of 1" in fusenode("evaluate", "model", "visible", *paired).stdout
    assert "did you mean 'fox'" in error_of("recognize", "model", "ir", "--only", "foxes")
    assert "not for a pretrained" in error_of("train", "objects", "ir", "--pretrained", "-o", "new")


@pytest.mark.slow
def test_a_live_run_whose_looks_take_time_is_repeated_exactly(model, tmp_path):
    walk = (scene((20 + 3 * n, 60, 40, 100), size=SIZE) for n in range(60))
    video = write_video(tmp_path / "walk.mkv", [cv2.cvtColor(p, cv2.COLOR_GRAY2BGR) for p in walk])
    recording, options = tmp_path / "live.mcap", ("--camera", video, "--model", model, "--loop")
    with Node("run", *options, "--record", recording) as node:
        with node.subscribe(topics.OBJECTS) as results:
            live = until(results, lambda message: message.data["objects"])
        node.press_ctrl_c()
        node.finish()
    again = fusenode("process", recording, "--as-recorded", "-o", tmp_path / "again")
    assert (again.returncode, "may differ" in again.stderr) == (0, False), again.stderr
    lines = next((tmp_path / "again").rglob("hypotheses.jsonl")).read_text().splitlines()
    assert live.data["objects"] in [json.loads(line).get("objects") for line in lines]


@pytest.mark.slow
def test_the_default_detector_finds_the_people_that_smoke_hides_from_the_camera(tmp_path):
    for name in "visible", "ir":
        frames = read_frames(shared_data("visible-ir/m3svd-smoke") / name)
        write_images(tmp_path, {f"{name}.png": next(islice(frames, 200, None))})
    made = fusenode("train", "objects", "--pretrained", "-o", tmp_path / "model")
    assert made.returncode == 0, made.stderr
    pair = tmp_path / "visible.png", "--ir", tmp_path / "ir.png", "--no-align"
    (result,) = printed("recognize", tmp_path / "model", *pair, "--only", "person")
    people = [each for each in result["objects"] if each["score"] > 0.8 and each["box"][3] > 100]
    centres = [each["box"][0] + each["box"][2] / 2 for each in people if "ir" in each["sensors"]]
    assert pytest.approx(112, abs=20) in centres
    assert pytest.approx(288, abs=20) in centres
