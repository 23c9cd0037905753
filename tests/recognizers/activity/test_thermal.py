import tarfile

import numpy as np
import pytest

from fusenode import ActivityModel, InputError, recognize_activity, train_activity
from fusenode.core.recognizers import kind_named
from fusenode.core.sensors import Stream
from fusenode.recognizers.activity.worker import ActivityWorker
from fusewire import Image
from testbed.harness import write_video
from tests.activity.scenes import backbones, model, room
from tests.stored.test_stored import RELEASES

pytestmark = pytest.mark.slow

CAMERA, IR = Stream("camera", "camera", "camera/image"), Stream("heat", "thermal", "heat/image")
MIC = Stream("mic", "microphone", "mic/audio")


def counts(way, seed):
    """A thermal camera uses a few hundred of its 65,536 levels."""
    return [29_000 + frame[..., 1].astype(np.uint16) for frame in room(way, seed)]


def run_worker(folder, stream, frames):
    worker = ActivityWorker(str(folder), name="a", inputs=[vars(stream), vars(MIC)], live=False)
    for n, frame in enumerate(frames):
        worker.recognize(Image(stream.topic, frame, n * 10**8), 0)
    return worker.flush()[-1]


def test_a_thermal_model_reads_counts_alike_in_training_in_files_and_live(tmp_path, caplog):
    for way in ("falling", "walking"):
        (tmp_path / "clips" / way).mkdir(parents=True)
        for seed in range(4):
            write_video(tmp_path / "clips" / way / f"{seed}.mkv", counts(way, seed), 10)
    (video := tmp_path / "video.onnx").write_bytes(backbones().video.graph)
    options = {"video_backbone": video, "audio_backbone": "none", "cache": tmp_path / "cache"}
    with pytest.raises(InputError, match="neither video nor sound"):
        train_activity(tmp_path / "clips", **options)
    assert "--thermal" in caplog.text

    train_activity(tmp_path / "clips", thermal=True, **options).save(folder := tmp_path / "model")
    frames = counts("falling", 9)
    clip = write_video(tmp_path / "clip.mkv", frames, 10)
    *_, from_file = recognize_activity(ActivityModel.load(folder), clip)
    live = run_worker(folder, IR, frames)
    assert live.label == from_file.label == "falling"
    assert live.uncertainty == pytest.approx(from_file.uncertainty, abs=1e-4)

    select = kind_named("activity").select_inputs
    assert select(str(folder), None, [CAMERA, IR, MIC]) == [IR, MIC]
    assert select(str(folder), ["camera"], [CAMERA, IR, MIC]) == [CAMERA, MIC]


def test_any_new_model_can_see_a_thermal_cameras_counts(tmp_path):
    model().save(tmp_path)
    assert run_worker(tmp_path, IR, counts("falling", 0)).modalities["video"].condition == "ok"


def test_a_released_model_still_reads_counts_as_it_reads_any_camera(tmp_path):
    with tarfile.open(RELEASES / "0.1.0/files.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    ActivityModel.load(tmp_path / "models/activity").save(tmp_path / "saved")
    frames = [200 * frame[..., 1].astype(np.uint16) for frame in room("falling", 0)]
    for folder in ("models/activity", "saved"):
        from_ir, from_camera = (run_worker(tmp_path / folder, s, frames) for s in (IR, CAMERA))
        assert from_ir == from_camera
        assert from_ir.modalities["video"].condition == "ok"
