import pytest

from fusenode import InputError
from fusenode.recording.reader import own_recording
from fusenode.runtime.planning.playback import plan_playback
from tests.recording.recordings import NODE, record, rig

SITE = "rigs.front.fusion.method = 'ml'\nrigs.rear.camera.source = 'elsewhere.mp4'"


def method_for(name, folder, monkeypatch):
    monkeypatch.setitem(NODE, "rig", name)
    recording = own_recording(record(folder / f"{name}.mcap", rig(2)))
    (folder / "site.toml").write_text(SITE)
    playback = plan_playback(recording, folder / "site.toml", {"fusion": {"method": None}}, folder)
    return playback.workers[0].options["method"]


def test_a_file_with_rigs_gives_a_recording_its_own_rigs_workers(tmp_path, monkeypatch):
    assert method_for("front", tmp_path, monkeypatch) == "ml"
    assert method_for("rear", tmp_path, monkeypatch) == "map"
    with pytest.raises(InputError, match="none of the rigs"):
        method_for("side", tmp_path, monkeypatch)
