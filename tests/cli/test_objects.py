import json
import os
import re

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from fusenode import Cloud, InputError, ObjectFinder, evaluate_objects, recognize_objects
from fusenode.cli.main import app
from fusenode.core.models import save_model
from fusenode.recognizers.objects.clouds import read_cloud
from fusenode.recognizers.objects.data import read_examples
from fusenode.recognizers.objects.tables import read_poses
from fusewire import Event, Image, topics
from testbed.harness import Node, error_of, fusenode, write_images
from testbed.recognizers import worker_for
from tests.objects import things
from tests.objects.things import clutter, placed, thing


def output_of(*arguments):
    """In this process, since a new one spends longer on loading the kernels than on the work."""
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return re.sub(" +", " ", result.stdout)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_images(folder / "a", {"0.png": thing(1), "1.png": thing(3)})
    write_images(folder / "b", {"0.png": thing(2)})
    write_images(folder / "_background", {"0.png": clutter(5)})
    (folder / "views.csv").write_text("file,view_deg\na/0.png,0\na/1.png,90\n")
    return folder


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    assert fusenode("train", "objects", data, "-o", folder).returncode == 0
    return folder


@pytest.mark.slow
def test_pictures_are_recognised_drawn_and_scored(data, model, tmp_path):
    scene = placed(clutter(), thing(3), 160, 120, 40)
    path = write_images(tmp_path, {"scene.png": scene}) / "scene.png"
    (found,) = json.loads(output_of("recognize", model, path, "--annotate", tmp_path))["objects"]
    assert (found["label"], found["view_deg"], len(found["parts"])) == ("a", 90, 16)
    assert 0 < (cv2.imread(f"{path}.png") != scene).mean() < 0.1
    assert "| all | 3 of 3 (100.0%) | 0.0° |" in output_of("evaluate", model, data)
    table = output_of("hierarchy", model, "-o", tmp_path / "layers.png")
    assert "|7|3|0|0|" in table.replace(" ", "")
    assert cv2.imread(str(tmp_path / "layers.png")).std() > 10


@pytest.mark.slow
def test_boxes_are_scored_and_the_tilt_can_be_limited(model, tmp_path):
    scene = placed(placed(clutter(), thing(2), 70, 120), thing(1), 230, 120, 90)
    write_images(tmp_path / "test", {"0.png": scene, "1.png": scene, "2.png": clutter()})
    (tmp_path / "test" / "boxes.csv").write_text(
        "file,label,x,y,w,h,visible\n"
        "0.png,b,26,76,88,88,\n0.png,a,186,76,88,88,\n"
        "1.png,b,100,0,88,88,1\n1.png,a,186,76,88,88,0.3\n2.png,,,,,,\n"
    )
    table = output_of("evaluate", model, tmp_path)
    assert "| a | 1 of 1 (100.0%) | 0 | 100.0% |" in table
    assert "| b | 1 of 2 (50.0%) | 1 |" in table
    assert "| a | 0 of 1 " in output_of("evaluate", model, tmp_path, "--max-angle", 20)
    assert "no split 'tset'" in error_of("evaluate", model, tmp_path, "--split", "tset")


@pytest.mark.parametrize(
    ("rows", "outcome"),
    [
        ("f\\0.png;cup;1,5;2;30;40;\r\nf/0.png;lid;5;5;9;9;0,5\r\n\r\nf/1.png;;;;;;", None),
        ("f/0.png;;1;2;30;40;", "give a label"),
        ("f/0.png;cup;1;2;-3;40;", "in pixels"),
        ("f/0.png;cup;1;2;30;40;80", "from 0 to 1"),
        ("f/0.png;cup;1,386;2;30;40;", "ambiguous"),
        ("f/0.png;cup;1.386;2,5;30;40;", "ambiguous"),
        ("f/7.png;cup;1;2;30;40;", "cannot read"),
        ("", "lists no picture"),
    ],
)
def test_a_boxes_file_gives_examples_and_backgrounds(tmp_path, rows, outcome):
    write_images(tmp_path / "f", {"0.png": thing(1), "1.png": clutter()})
    (tmp_path / "Boxes.CSV").write_text(f"File;Label;X;Y;W;H;Visible\n{rows}")
    if outcome:
        with pytest.raises(InputError, match=outcome):
            read_examples(tmp_path)
    else:
        (example,), (background,) = read_examples(tmp_path)
        assert (example.label, example.box) == ("cup", (1.5, 2, 30, 40))
        assert np.array_equal(background, clutter())


@pytest.mark.parametrize(
    "pose", ["1 0 0 0,5 0 1 0 0 0 0 1 900", "[[1, 0, 0, 0.5], [0, 1, 0, 0], [0, 0, 1, 9e2]]"]
)
def test_a_pose_is_read_as_printed_and_doubted_if_in_millimetres(tmp_path, caplog, pose):
    (table := tmp_path / "poses.csv").write_text(f"file;label;pose\n0.ply;cat;{pose}")
    (posed,) = read_poses(table)[tmp_path / "0.ply"]
    assert posed.pose[:, 3].tolist() == [0.5, 0, 900, 1]
    assert "millimetres" in caplog.text
    table.write_text(f"file;label;pose\n0.ply;;{pose}")
    with pytest.raises(InputError, match="label is empty"):
        read_poses(table)


@pytest.mark.parametrize(
    ("pose", "cause"),
    [("1 0 0 0 0 1 0 0 0 0 1 0 0.5 0 1 1", "0 0 0 1"), ("1 0 0 0 0 1 0 0 0 0 -1 1", "no rotation")],
)
def test_a_transposed_or_mirroring_pose_is_refused(tmp_path, pose, cause):
    (table := tmp_path / "poses.csv").write_text(f"file,label,pose\n0.ply,cat,{pose}")
    with pytest.raises(InputError, match=cause):
        read_poses(table)


def test_a_folder_is_taught_as_computers_and_phones_leave_it(tmp_path, caplog):
    (train := tmp_path / "Train").mkdir()
    write_images(train / "cafe\u0301 cup", {"IMG 1.JPG": thing(1)})
    for name in (".DS_Store", "Thumbs.db", "._IMG 1.JPG", "IMG 2.HEIC"):
        (train / "cafe\u0301 cup" / name).write_text("not a picture")
    (train / "New folder").mkdir()
    (train / "views.csv").write_text("file,view_deg\ncaf\xe9 cup/img 1.jpg,30")
    (example,), _ = read_examples(tmp_path)
    assert (example.label, example.view_deg) == ("caf\xe9 cup", 30)
    assert "New folder" in caplog.text
    assert "IMG 2.HEIC" in caplog.text
    write_images(train / os.fsdecode(b"caf\xe9"), {"0.png": thing(2)})
    with pytest.raises(InputError, match="not UTF-8"):
        read_examples(tmp_path)


@pytest.mark.slow
def test_a_label_may_be_named_like_a_split(model, tmp_path):
    write_images(tmp_path / "train", {"0.png": thing(7)})
    picture = write_images(tmp_path / "b", {"0.png": thing(2)}) / "0.png"
    finder = ObjectFinder(model)
    scores = evaluate_objects(finder, tmp_path).by_label
    assert {label: score.found for label, score in scores.items()} == {"b": 1, "train": 0}
    (hypothesis,) = recognize_objects(finder, str(picture))
    assert [each.label for each in hypothesis.objects] == ["b"]


def test_a_pcd_file_is_read_without_its_holes_or_refused_in_one_line(tmp_path):
    pytest.importorskip("pypcd4")
    header = "VERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\nWIDTH 3\nHEIGHT 1\n"
    header += "VIEWPOINT 0 0 0 1 0 0 0\nPOINTS 3\nDATA "
    path, text = tmp_path / "x.PCD", header + "ascii\n0 0 1\nnan nan nan\n0.5 0 1\n"
    path.write_bytes(text.replace("\n", "\r\n").encode())
    assert read_cloud(path).points.tolist() == [[0, 0, 1], [0.5, 0, 1]]
    for damaged in ("", text[:40], text[:-8], header + "binary_compressed\nabc"):
        path.write_text(damaged)
        with pytest.raises(InputError, match="export it again"):
            read_cloud(path)


@pytest.mark.slow
def test_files_of_one_name_are_each_drawn(data, model, tmp_path):
    output_of("recognize", model, data / "a/0.png", data / "b/0.png", "--annotate", tmp_path)
    assert (tmp_path / "0.png.png").read_bytes() != (tmp_path / "2/0.png.png").read_bytes()


@pytest.mark.slow
def test_a_file_of_the_wrong_sort_gets_one_line(model, tmp_path):
    assert ".png" in error_of("hierarchy", model, "-o", tmp_path / "layers.pgm")
    assert "is a scan" in error_of("recognize", model, tmp_path / "scan.ply")
    assert "holds no images" in error_of("recognize", model, tmp_path)


@pytest.mark.slow
def test_options_for_objects_are_refused_for_other_models(tmp_path):
    save_model(tmp_path, "activity", 1, {}, {})
    assert "not for activity" in error_of("recognize", tmp_path, "clip.mp4", "--threshold", 0)


@pytest.mark.slow
def test_a_mesh_in_millimetres_is_found_in_a_depth_image_and_a_depth_topic(tmp_path):
    vertices, triangles = things.lump()
    things.write_ply(tmp_path / "lump.ply", vertices * 1000, triangles)
    depth = things.depth_of(Cloud.from_mesh(vertices, triangles).points + np.array([0, 0, 0.6]))
    path = write_images(tmp_path, {"depth.png": depth}) / "depth.png"
    output_of("train", "objects", tmp_path, "-o", model := tmp_path / "model")
    lines = output_of("recognize", model, path, "--intrinsics", "300,300,80,60")
    (found,) = json.loads(lines)["objects"]
    assert np.array(found["pose"])[:3, 3] == pytest.approx([0, 0, 0.6], abs=0.003)

    rows = [f"depth.png,lump,1 0 0 {x} 0 1 0 0 0 0 1 0.6,300,300,80,60" for x in (0.05, 0)]
    (tmp_path / "poses.csv").write_text("\n".join(["file,label,pose,fx,fy,cx,cy", *rows]))
    assert "| all | 1 of 2 (50.0%) |" in output_of("evaluate", model, tmp_path)

    worker = worker_for(model)
    assert topics.EXPECTATION in worker.inputs
    with pytest.raises(InputError, match="--intrinsics"):
        worker.update(Image(topics.DEPTH, depth, 0), 0)
    (live,) = worker.update(
        Image(topics.DEPTH, depth, 0, meta={"intrinsics": [300, 300, 80, 60]}), 0
    )
    assert live.data["objects"][0]["pose"] == found["pose"]


@pytest.mark.slow
def test_a_live_run_tracks_on_the_fused_topic_and_replays_exactly(model, tmp_path):
    frames = {f"{n}.png": placed(clutter(), thing(2), 100 + 4 * n, 120) for n in range(20)}
    options = ["--camera", write_images(tmp_path / "frames", frames), "--model", model]
    options += ["--objects-from", "fused", "--record", recording := tmp_path / "run.mcap"]
    with Node("run", *options, "--wait-for", topics.OBJECTS) as node:
        with node.subscribe(topics.OBJECTS) as subscriber:
            messages = list(subscriber)
        node.finish()
    assert list(messages[-1].meta["inputs"]) == [topics.FUSED]
    assert {(o["label"], o["track"]) for m in messages for o in m.data["objects"]} == {("b", 1)}
    assert fusenode("process", recording, "-o", tmp_path / "out", "--as-recorded").returncode == 0
    (replayed,) = (tmp_path / "out").rglob("hypotheses.jsonl")
    again = [json.loads(line)["objects"] for line in replayed.read_text().splitlines()]
    assert again == [message.data["objects"] for message in messages]
    assert "did you mean 'camera'" in error_of("run", "--objects-from", "camra")


@pytest.mark.slow
def test_a_worker_refuses_bad_requests(model):
    worker = worker_for(model)
    for request in ({"label": "z"}, {"region": [1, 2, "3", 4]}, {"duration_s": float("nan")}):
        with pytest.raises(InputError):
            worker.update(Event(topics.EXPECTATION, request, 0), 0)


@pytest.mark.slow
def test_a_subscribers_expectation_holds_for_its_duration(model):
    image = Image(topics.CAMERA, placed(clutter(), thing(2), 160, 120), 0)
    belief = worker_for(model).update(image, 0)[0].data["confidence"]
    worker = worker_for(model, threshold=-1.15 * np.log(1 - belief))
    worker.update(Event(topics.EXPECTATION, {"label": "b", "duration_s": 1}, 0), 0)
    assert not worker.update(image, 2 * 10**9)[0].data["objects"]
    worker.update(Event(topics.EXPECTATION, {"label": "b", "duration_s": 1}, 0), 2 * 10**9)
    assert worker.update(image, 2 * 10**9)[0].data["objects"]


@pytest.mark.parametrize(
    ("table", "outcome"),
    [
        ("\ufeffMy views\r\nFile;View deg\r\n\r\nA\\0.PNG;22,5\r\n", 22.5),
        ("file,view_deg\n0.png,22.5°\n", 22.5),
        ("file,view_deg\na/0.png,left\n", "not a number"),
        ("file,view_deg\na/7.png,0\n", "not one picture"),
        ("file,view_deg\na/0.png,0\na/0.png,5\n", "twice"),
        ("file,view_deg,x,y\na/0.png,0,1,2\n", "incomplete"),
    ],
)
def test_views_are_read_as_spreadsheets_save_them(tmp_path, table, outcome):
    write_images(tmp_path / "a", {"0.png": thing(1)})
    (tmp_path / "Views.csv").write_bytes(table.encode())
    if isinstance(outcome, str):
        with pytest.raises(InputError, match=outcome):
            read_examples(tmp_path)
    else:
        assert read_examples(tmp_path)[0][0].view_deg == outcome


def test_a_ply_file_is_read_with_any_line_ends_or_refused_in_one_line(tmp_path):
    path = things.write_ply(tmp_path / "x.ply", [[0, 0, 0], [100, 0, 0], [0, 50, 0]])
    text = path.read_bytes()
    path.write_bytes(text.replace(b"\n", b"\r\n"))
    assert read_cloud(path).points[1] == pytest.approx([0.1, 0, 0])
    assert read_cloud(path, "cm").points[1] == pytest.approx([1, 0, 0])
    mesh = things.write_ply(path, np.eye(3), [[0, 1, 2]]).read_bytes()
    for damaged in (
        mesh.replace(b"vertex_indices", b"x"),
        b"",
        b"solid x\n",
        text[:40],
        text[:-29],
    ):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match="export it again"):
            read_cloud(path)
