import json
import shutil

import numpy as np
import pytest

from fusenode import InputError, evaluate_activity
from fusenode.activity.features.backbone import Backbone
from fusenode.recognizers.activity.clip_list import list_clips
from fusenode.recognizers.activity.data import embed_clips, read_stimuli
from testbed.harness import Node, error_of, fusenode, write_video
from tests.activity.scenes import ACTIVITIES, STRANGE, backbones, model, write_clip
from tests.recording.recordings import read


@pytest.fixture(autouse=True)
def _private_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("activity")
    for label in ACTIVITIES:
        for seed in range(4):
            write_clip(folder / "train" / label / f"v_g{seed // 2}_c{seed}.mkv", label, seed)
        write_clip(folder / "test" / label / "clip.mkv", label, 20)
    write_clip(folder / "unseen/strange.mkv", STRANGE, 20)
    return folder


@pytest.mark.slow
def test_train_recognize_and_evaluate(data, tmp_path):
    shutil.copytree(data / "train", tmp_path / "train")
    for name in ("broken.mp4", ".DS_Store", "Thumbs.db"):
        (tmp_path / "train/cooking" / name).write_text("not a clip")
    options = []
    for modality, backbone in backbones()._asdict().items():
        (tmp_path / f"{modality}.onnx").write_bytes(backbone.graph)
        options += [f"--{modality}-backbone", f"{modality}.onnx"]
    trained = fusenode("train", "activity", ".", "-o", "model", *options, cwd=tmp_path)
    assert trained.stdout == "model\n", trained.stderr
    assert trained.stderr.count("skipped") == 1
    assert "12 of 12 clips" in trained.stderr
    for file in tmp_path.glob("*.onnx"):
        file.unlink()

    files = [data / "test/cooking/clip.mkv", tmp_path / "absent.mp4", data / "unseen/strange.mkv"]
    recognised = fusenode("recognize", tmp_path / "model", *files)
    lines = [json.loads(line) for line in recognised.stdout.splitlines()]
    assert [(line["label"], line["final"]) for line in lines] == [("cooking", True), (None, True)]
    assert (recognised.returncode, len(recognised.stderr.splitlines())) == (1, 1)

    options = ["--unseen", data / "unseen", "--plot", tmp_path / "plots.png"]
    table = fusenode("evaluate", tmp_path / "model", data, *options).stdout
    fused = {row.split("|")[1].strip(): row.split("|")[-2].strip() for row in table.splitlines()}
    assert fused["top-1"] == fused["unseen AUROC by BALD"] == "1.000"
    assert (tmp_path / "plots.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_a_live_run_is_repeated_bit_for_bit(tmp_path):
    model().save(tmp_path / "model")
    clip = write_clip(tmp_path / "clip.mkv", "sweeping", 20, 3)
    options = ["--model", tmp_path / "model", "--record", tmp_path / "a.mcap"]
    with Node("run", "--mic", clip, *options) as node:
        node.finish()
    result = fusenode("process", tmp_path / "a.mcap", "-o", tmp_path, "--as-recorded")
    assert result.returncode == 0, result.stderr
    live, again = (
        [each.data for each in read(tmp_path / name, "activity/hypothesis")]
        for name in ("a.mcap", "a/outputs.mcap")
    )
    assert (live[-1]["label"], live[-1]["final"]) == ("sweeping", True)
    assert live == again


def test_groups_come_from_names(data):
    assert [file.group for file in list_clips(data / "train")[4:8]] == [f"g{n}" for n in "0011"]
    assert len({file.group for file in list_clips(data / "train", r"_c(\d)")}) == 4
    assert len({file.group for file in list_clips(data / "train", "absent")}) == 12
    with pytest.raises(InputError, match="not a regular expression"):
        list_clips(data / "train", "(")


def test_folders_that_give_no_clips_are_named(tmp_path, caplog):
    for name in ("cooking/a.mp4", "cooking/monday/b.mp4", "rowing/notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert [file.path.name for file in list_clips(tmp_path)] == ["a.mp4"]
    assert "monday" in caplog.messages[0]
    assert "rowing" in caplog.messages[1]


def test_cached_features_are_used_and_damaged_ones_replaced(data, tmp_path, monkeypatch):
    files = list_clips(data / "test")[:1]
    fresh = embed_clips(files, backbones(), tmp_path)
    (entry,) = tmp_path.glob("*.npz")
    entry.write_bytes(entry.read_bytes()[:100])
    np.testing.assert_equal(embed_clips(files, backbones(), tmp_path), fresh)
    monkeypatch.delattr(Backbone, "embed")
    np.testing.assert_equal(embed_clips(files, backbones(), tmp_path), fresh)


def test_a_twelve_bit_clip_is_as_bright_as_it_is_live(tmp_path):
    path = write_video(tmp_path / "clip.mkv", [np.full((16, 16), 3200, np.uint16)] * 2)
    assert next(read_stimuli(path)).pixels.max() == 200


@pytest.mark.slow
def test_mistakes_get_one_line(data, tmp_path):
    assert "DATA/<label>/<clips>" in error_of(
        "train", "activity", data / "test/cooking", "-o", tmp_path
    )
    with pytest.raises(InputError, match="no split 'tset'"):
        evaluate_activity(model(), data, split="tset")
    shutil.copytree(data / "unseen", tmp_path / "labelled/strange")
    with pytest.raises(InputError, match="no label 'strange'"):
        evaluate_activity(model(), tmp_path / "labelled")
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match="holds no clips"):
        evaluate_activity(model(), data / "test", tmp_path / "empty")
