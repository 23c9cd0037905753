"""Against a private PulseAudio server, through the real PortAudio."""

import contextlib
import itertools
import json
import os
import subprocess
import time
import types

import numpy as np
import pytest

from fusenode.capture.devices import microphone
from testbed.harness import Node, Process, error_of, eventually, fusenode, take, until
from testbed.needs import program

pytestmark = pytest.mark.slow

TONES_HZ = (300, 500, 700, 900)
LAYOUT = "channels=4 channel_map=front-left,front-right,rear-left,rear-right"


@pytest.fixture
def home(tmp_path_factory, monkeypatch):
    home = tmp_path_factory.mktemp("pulse")
    for name, value in {
        "PULSE_STATE_PATH": home,
        "PULSE_COOKIE": home / "cookie",
        "XDG_RUNTIME_DIR": home,
        "PULSE_SERVER": f"unix:{home}/socket",
        "PULSE_SOURCE": "array.monitor",
    }.items():
        monkeypatch.setenv(name, str(value))
    return home


@contextlib.contextmanager
def pulseaudio(home):
    command = [program("pulseaudio"), "-n", "--daemonize=no", "--exit-idle-time=-1"]
    command += ["--use-pid-file=no"]
    command += ["-L", f"module-native-protocol-unix socket={home}/socket auth-anonymous=1"]
    command += ["-L", f"module-null-sink sink_name=array rate=16000 {LAYOUT} norewinds=1"]
    with Process(command, env={**os.environ, "HOME": str(home)}, stderr=subprocess.DEVNULL):
        eventually(lambda: b"array" in subprocess.getoutput("pactl list short sinks").encode())
        yield


@pytest.fixture
def sound_server(home):
    with pulseaudio(home):
        yield home


def test_chosen_channels_of_an_array_are_heard(sound_server, tmp_path):
    second = np.sin(2 * np.pi * np.outer(np.arange(16000) / 16000, TONES_HZ)) * 9000
    np.tile(second.astype("<i2"), (60, 1)).tofile(sound_server / "tones")
    (tmp_path / "rig.toml").write_text("[mic]\nsource='pulse'\nrate_hz=16000\nchannels=[3,1]")
    play = ["pacat", "-d", "array", "--rate=16000", sound_server / "tones"]
    play += ["--" + option.replace("_", "-") for option in LAYOUT.split()]
    with (
        Process(play),
        Node("run", tmp_path / "rig.toml") as node,
        node.subscribe("mic/audio") as blocks,
    ):
        until(blocks, lambda block: block.data.any())
        heard = take(blocks, 100)[50:]
    samples = np.concatenate([block.data for block in heard])
    assert np.abs(np.fft.rfft(samples, axis=0)).argmax(axis=0) == pytest.approx([900, 500], abs=50)
    assert {len(block.data) for block in heard} == {320}


def test_lost_samples_are_a_marked_gap_and_portaudios_times_are_not_used(monkeypatch):
    clock = types.SimpleNamespace()

    def input_stream(callback, **_):
        def start():
            for arrival_ms, overflow in ((1020, False), (1047, False), (1560, True), (1583, False)):
                clock.now_ns = lambda ms=arrival_ms: ms * 10**6
                flags = types.SimpleNamespace(input_overflow=overflow)
                callback(np.ones((320, 1), np.int16), 320, None, flags)

        return types.SimpleNamespace(start=start)

    device = {"name": "a", "index": 0, "default_samplerate": 16000, "max_input_channels": 1}
    portaudio = types.SimpleNamespace(query_devices=lambda: [device], InputStream=input_stream)
    monkeypatch.setattr(microphone, "import_sounddevice", lambda: portaudio)
    blocks = list(itertools.islice(microphone.Microphone("mic/audio", "a").read(clock), 4))
    assert [block.stamp_ns // 10**6 for block in blocks] == [1000, 1020, 1540, 1560]
    assert [block.meta for block in blocks] == [{}, {}, {"gap": True}, {}]


def test_a_microphone_that_vanishes_is_heard_again_and_stamped_on_the_nodes_clock(home):
    with contextlib.ExitStack() as plugged_in:
        plugged_in.enter_context(pulseaudio(home))
        with Node("run", "--mic", "pulse") as node, node.subscribe("mic/audio") as blocks:
            before = take(blocks, 5)[-1]
            plugged_in.close()
            (home / "socket").unlink()
            unplugged_ns = time.time_ns()
            with pulseaudio(home):
                after = until(blocks, lambda block: block.epoch != before.epoch)
                assert unplugged_ns < after.stamp_ns < time.time_ns()


def test_devices_lists_the_sound_servers_input(sound_server):
    microphones = json.loads(fusenode("devices", "--json").stdout)["microphones"]
    (pulse,) = (found for found in microphones if found["source"] == "pulse")
    assert 16000 in pulse["rates_hz"]


def test_a_wrong_name_lists_the_microphones(sound_server):
    assert "(pulse)" in error_of("run", "--mic", "ReSpeaker")


def test_a_missing_portaudio_matters_only_to_microphones(tmp_path, monkeypatch):
    (tmp_path / "sounddevice.py").write_text("raise OSError('PortAudio library not found')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    assert "apt install libportaudio2" in error_of("run", "--mic", "default")
    assert fusenode("run", "--mic", "sim", "--duration", 0.1).returncode == 0
