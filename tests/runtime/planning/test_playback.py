import pytest

from fusenode import InputError
from fusenode.recording.reader import own_recording
from fusenode.runtime.planning.playback import plan_playback
from fusewire import State
from tests.recording.recordings import NODE, START_NS, record, rig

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


@pytest.mark.parametrize("was_aligned", [False, True])
@pytest.mark.parametrize("aligns", [False, True])
def test_a_file_can_turn_one_inputs_alignment_on_or_off(tmp_path, monkeypatch, was_aligned, aligns):
    recorded = ["ir/alignment", "nir/alignment"][: 1 + was_aligned]
    part = {"role": "worker", "inputs": [], "outputs": dict.fromkeys(recorded, "state")}
    monkeypatch.setitem(NODE, "parts", NODE["parts"] | {"alignment": part})
    monkeypatch.setitem(NODE, "sensors", [*NODE["sensors"], "nir/image"])
    monkeypatch.setitem(NODE, "streams", {"nir": {"kind": "camera", "topic": "nir/image"}})
    states = [State(topic, {}, START_NS) for topic in recorded]
    recording = own_recording(record(tmp_path / "a.mcap", [*states, *rig(2)]))
    (file := tmp_path / "new.toml").write_text(f"fusion.sensors.nir.align = {str(aligns).lower()}")
    playback = plan_playback(recording, file, {"fusion": {"method": None}}, tmp_path)
    played = sorted(topic for topic in playback.played if topic.endswith("/alignment"))
    aligned = [w.options["imagers"][1:] for w in playback.workers if w.name == "alignment"]
    afresh = [], [["ir/image", "nir/image"][: 1 + aligns]]
    assert (played, aligned) == ((recorded, []) if aligns == was_aligned else afresh)
