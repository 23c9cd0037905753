import json
import shutil

import pytest

from fusenode.core.errors import InputError
from fusenode.objects import ObjectFinder, ObjectModel
from fusenode.recognizers.objects.teacher import Teacher
from fusenode.recognizers.objects.worker import ObjectsWorker
from fusenode.recording.foreign import open_recording
from fusenode.runtime.planning.launch_file import SHIPPED
from fusenode.viewer.actions import send_event
from fusewire import Event, Image
from testbed.harness import Node, error_of, fusenode, until, write_images
from tests.objects.things import clutter, placed, thing

BOX = [114, 74, 92, 92]
CAMERA = [{"name": "camera", "kind": "camera", "topic": "camera/image"}]


def output_of(*arguments):
    result = fusenode(*arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def scene(seed, angle_deg=0):
    return placed(clutter(), thing(seed), 160, 120, angle_deg)


def teach(teacher, label, seed):
    teacher.handle({"label": label, "box": BOX, "duration_s": 1})
    for second in range(2):
        teacher.watch(scene(seed, 20 * second), second * 10**9)


def labels_in(teacher, seed):
    return [each.label for each in ObjectFinder(teacher.model).find(scene(seed, 100))]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "state" / "objects.lessons"


def test_lessons_are_renamed_and_removed_for_good(path):
    teacher = Teacher(None, path, None)
    teach(teacher, "cup", 1)
    teach(teacher, "tin", 2)
    teacher.handle({"action": "rename", "label": "tin", "to": "can"})
    assert labels_in(teacher, 1) + labels_in(teacher, 2) == ["cup", "can"]
    teacher.handle({"action": "remove", "label": "cup"})
    for each in (teacher, Teacher(None, path, None)):
        assert each.status()["lessons"] == [{"label": "can", "views": 2, "stamp_ns": 10**9}]
        assert labels_in(each, 1) + labels_in(each, 2) == ["can"]
    assert path.stat().st_mode & 0o077 == 0


def test_a_cancelled_lesson_leaves_nothing(path):
    teacher = Teacher(None, path, None)
    teacher.handle({"label": "cup", "box": BOX})
    for second in (0, 2):
        teacher.watch(scene(1), second * 10**9)
    assert teacher.status()["lesson"] == {"label": "cup", "progress": 0.25}
    with pytest.raises(InputError, match="'cup' is being taught"):
        teacher.handle({"label": "tin", "box": BOX})
    teacher.handle({"action": "cancel"})
    teacher.watch(scene(1), 9 * 10**9)
    assert (teacher.model, teacher.status()["lesson"], path.exists()) == (None, None, False)


def test_mistaken_requests_are_refused_and_change_nothing(path):
    teach(teacher := Teacher(None, path, None), "cup", 1)
    for request, reason in (
        ({"action": "cancel"}, "no lesson is running"),
        ({"action": "remove", "label": "tin"}, "no lesson 'tin'"),
        ({"action": "rename", "label": "cup"}, "lacks"),
        ({"action": "rename", "label": "cup", "to": "cup"}, "another object"),
        ({"action": ["forget"]}, "unknown"),
    ):
        with pytest.raises(InputError, match=reason):
            teacher.handle(request | {"id": 7})
        assert reason in teacher.status()["answer"]["refusal"]
    assert Teacher(None, path, None).model.labels == ["cup"]


def test_an_unreadable_file_is_reported_and_never_overwritten(tmp_path):
    (path := tmp_path / "objects.lessons").write_bytes(b"\x82\xa7vers")
    teacher = Teacher(None, path, None)
    assert "damaged" in teacher.status()["teaching"]
    with pytest.raises(InputError, match="move it away"):
        teach(teacher, "cup", 1)


def test_a_saved_copy_does_not_learn_its_lessons_twice(path, tmp_path):
    teach(Teacher(None, path, tmp_path / "objects"), "cup", 1)
    copy = ObjectModel.load(tmp_path / "objects-taught-1")
    assert Teacher(copy, path, None).model is copy


def test_nothing_is_written_into_the_package(path):
    before = sorted(SHIPPED.rglob("*"))
    teach(teacher := Teacher(None, path, SHIPPED / "objects"), "cup", 1)
    assert teacher.status()["teaching"] == "Learned cup"
    assert sorted(SHIPPED.rglob("*")) == before


def test_a_removed_object_is_no_longer_tracked(path):
    teach(Teacher(None, path, None), "cup", 1)
    worker = ObjectsWorker("objects", None, CAMERA, live=False, lessons=str(path))
    assert worker.update(Image("camera/image", scene(1), 1), 1)[0].data["objects"]
    worker.update(Event("objects/lesson", {"action": "remove", "label": "cup"}, 2), 2)
    assert not worker.update(Image("camera/image", scene(1), 3), 3)[0].data["objects"]


@pytest.mark.slow
def test_a_lesson_outlasts_the_node_and_goes_into_recordings(tmp_path, monkeypatch):
    def shows(label):
        return lambda found: [each["label"] for each in found.data["objects"]] == [label]

    monkeypatch.setenv("STATE_DIRECTORY", str(state := tmp_path / "state"))
    frames = write_images(tmp_path / "frames", {f"{n}.png": scene(2, 4 * n) for n in range(2)})
    run = ["run", "--camera", frames, "--camera-rate", 4, "--loop", "--objects-from", "camera"]
    with Node(*run, cwd=tmp_path) as node, node.subscribe("objects/hypothesis") as found:
        until(found, lambda _: True)
        lesson = {"label": "cup", "box": BOX, "duration_s": 0.5}
        send_event(node.endpoint, "objects/lesson", json.dumps(lesson), tuple(lesson), "")
        until(found, shows("cup"))

    recording = tmp_path / "later.mcap"
    with Node(*run, "--record", recording) as node, node.subscribe("objects/hypothesis") as found:
        at = "--endpoint", node.endpoint
        until(found, shows("cup"))
        node.parts_when(lambda parts: parts["recorder"]["status"].get("written_mb"))
        assert "no lesson 'tin'" in error_of("lessons", "remove", "tin", *at)
        assert "Renamed" in output_of("lessons", "rename", "cup", "mug", *at)
        assert "mug" in output_of("lessons", *at)
        renamed_ns = until(found, shows("mug")).stamp_ns
        until(found, lambda each: each.stamp_ns > renamed_ns + 10**9)
        node.terminate()
        node.finish()

    shutil.rmtree(state)
    recorded = open_recording(recording, {})
    at_s = (next(recorded.messages(["objects/lesson"])).stamp_ns - recorded.start_ns) / 1e9 + 0.1
    output_of("process", recording, "-o", tmp_path / "out")
    lines = next((tmp_path / "out").rglob("hypotheses.jsonl")).read_text().splitlines()
    labels = [each["label"] for line in lines for each in json.loads(line)["objects"]]
    assert list(dict.fromkeys(labels)) == ["cup", "mug"]
    assert not state.exists()
    late = fusenode("process", recording, "--start", at_s, "-o", tmp_path / "late")
    assert "--start skips a lesson" in late.stderr
