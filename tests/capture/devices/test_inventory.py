"""Against a model of the kernel, which can show any camera and any fault."""

import json
import os
import types

import pytest

from fusenode import InputError
from fusenode.capture.devices import alsa, inventory, microphone, v4l2
from fusenode.capture.devices.camera import Camera
from fusenode.cli import devices
from fusenode.runtime.planning.launch_file import read_launch
from fusenode.runtime.planning.plan import plan
from testbed.harness import error_of, fusenode
from tests.capture.devices.kernel import CAPTURE, IO_MC, LEPTON, MULTI_PLANAR, WEBCAM, Kernel, Model


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    monkeypatch.setattr(inventory, "find_microphones", list)
    kernel = Kernel(tmp_path, monkeypatch)
    kernel.plug(0, LEPTON)
    kernel.plug(2, WEBCAM)
    return kernel


def listed(capsys):
    devices.devices(as_json=True)
    return json.loads(capsys.readouterr().out)


def test_cameras_and_thermal_cores_are_listed_with_modes_and_stable_names(kernel, tmp_path, capsys):
    kernel.plug(4, Model("Grabber", "1:2", {"GREY": {(16, 64, 2, 8, 48, 2): []}}))
    kernel.plug(10, Model("codec", "1:3", {}))
    listing = listed(capsys)
    (webcam, grabber), (lepton,) = listing["cameras"], listing["thermal_cores"]
    assert webcam["source"] == f"{tmp_path}/v4l/by-id/usb-HD-video-index0"
    assert webcam["modes"][3] == ["MJPG", [1280, 720], [30, 15]]
    assert grabber["modes"] == [["GREY", [16, 8], []], ["GREY", [64, 48], []]]
    assert (lepton["profile"], lepton["usb_id"], lepton["problem"]) == ("lepton", "1e4e:0100", None)
    devices.devices()
    assert "    MJPG     1280x720 at 30, 15 Hz\n" in capsys.readouterr().out


def test_multi_planar_cameras_and_unknown_thermal_modules_are_listed(kernel, tmp_path, capsys):
    kernel.plug(4, Model("isp", "1:2", {"NM12": {}}, MULTI_PLANAR))
    kernel.plug(6, Model("TC001", "2bdf:0102", {"YUYV": {(256, 392): [25]}}))
    listing = listed(capsys)
    isp, tc001 = listing["cameras"][-1], listing["thermal_cores"][-1]
    assert (isp["modes"], isp["problem"]) == ([["NM12", [800, 600], []]], None)
    assert (tc001["name"], tc001["profile"]) == ("TC001", None)


def test_twins_without_serial_numbers_go_by_their_sockets(kernel, capsys):
    kernel.plug(4, WEBCAM)
    sources = [camera["source"].partition("v4l/")[2] for camera in listed(capsys)["cameras"]]
    assert sources == ["by-path/usb-0:2-video-index0", "by-path/usb-0:4-video-index0"]


def test_a_numbered_camera_is_found_again_under_another_number(kernel, tmp_path):
    specs = plan(read_launch(None, {"camera": {"source": 2}}), tmp_path).specs
    source = specs[-1].options["source"]
    kernel.unplug(2)
    with pytest.raises(InputError, match="there is no camera"):
        v4l2.find_camera(source)
    kernel.plug(6, WEBCAM)
    assert v4l2.find_camera(source).path.resolve().name == "video6"


def test_busy_forbidden_and_wrong_devices_each_get_their_remedy(kernel, tmp_path, capsys):
    kernel.drivers["video2"].is_busy = True
    kernel.forbidden.add("video0")
    kernel.plug(4, Model("rp1-cfe", "1:2", {"YUYV": {(8, 8): []}}, CAPTURE | IO_MC))
    for source, remedy in {
        "2": "is in use; close the program that `fuser",
        "0": "no permission .* usermod -aG video",
        "3": "is not a camera",
        "4": "read it through a command",
    }.items():
        with pytest.raises(InputError, match=remedy):
            Camera("camera/image", source)
    busy = listed(capsys)["cameras"][0]
    assert "is in use" in busy["problem"]
    assert len(busy["modes"]) == 5


def test_init_chooses_a_smooth_mode_and_the_thermal_profile(kernel, tmp_path, monkeypatch):
    kernel.plug(4, WEBCAM._replace(name='Odd "name\x07'))
    heard = [inventory.FoundMicrophone("a", "A"), inventory.FoundMicrophone("b", 'B "2"', True)]
    monkeypatch.setattr(inventory, "find_microphones", lambda: heard)
    devices.init(tmp_path / "rig.toml")
    launch = read_launch(tmp_path / "rig.toml", {})
    assert (launch.camera.size, launch.camera.format) == ((1280, 720), "MJPG")
    assert (launch.camera.rate_hz, launch.ir.profile, launch.mic.source) == (30, "lepton", 'B "2"')
    assert launch.ir.source.endswith("by-id/usb-PureThermal-video-index0")


@pytest.mark.slow
def test_with_nothing_found_the_file_still_runs_and_is_never_overwritten(tmp_path, monkeypatch):
    monkeypatch.setattr(v4l2, "SYSFS_FOLDER", tmp_path)
    monkeypatch.setattr(inventory, "find_microphones", list)
    devices.init(tmp_path / "rig.toml")
    before = (tmp_path / "rig.toml").read_text()
    assert fusenode("run", "rig.toml", "--check", cwd=tmp_path).returncode == 0
    assert "rig.toml exists already" in error_of("init", cwd=tmp_path)
    assert (tmp_path / "rig.toml").read_text() == before


@pytest.mark.parametrize(
    ("status", "allowed", "remedy"),
    [
        ("state: RUNNING\nowner_pid   : 7\n", True, "pcmC1D0c is in use"),
        ("closed\n", False, "usermod -aG audio"),
        ("closed\n", True, "plug a microphone in"),
    ],
)
def test_a_microphone_that_portaudio_hides_is_explained(
    tmp_path, monkeypatch, status, allowed, remedy
):
    (pcm := tmp_path / "card1" / "pcm0c" / "sub0").mkdir(parents=True)
    (pcm / "status").write_text(status)
    (pcm.parent / "info").write_text("card: 1\nname: USB Audio\n")
    (tmp_path / "cards").write_text(" 1 [Array   ]: USB-Audio - ReSpeaker 4 Mic Array\n  at usb\n")
    (tmp_path / "pcmC1D0c").touch()
    portaudio = types.SimpleNamespace(query_devices=list)
    monkeypatch.setattr(microphone, "import_sounddevice", lambda: portaudio)
    monkeypatch.setattr(alsa, "CARDS", tmp_path)
    monkeypatch.setattr(alsa, "DEVICES", tmp_path)
    monkeypatch.setattr(os, "access", lambda *_: allowed)
    with pytest.raises(InputError, match=remedy):
        microphone.Microphone("mic/audio", "respeaker")
