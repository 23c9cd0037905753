import numpy as np
import pytest

from fusenode import Clock, InputError
from fusenode.capture.devices.command import Command
from fusenode.runtime.planning.launch_file import find_launch_file, read_launch
from testbed.harness import python_command
from testbed.needs import program

RAW = """
    import sys, numpy as np
    for number in range(5):
        sys.stdout.buffer.write(np.full((6, 8), 9000 + number, "<u2").tobytes())
    sys.exit(int(sys.argv[1]))
"""
UNTIL_REMOVED = 'while [ -e "$0" ]; do sleep 0.1; done'


@pytest.fixture
def running(tmp_path):
    """A file that exists until the test ends, for a command to wait on."""
    (path := tmp_path / "running").touch()
    yield str(path)
    path.unlink()


@pytest.mark.parametrize("kind", ["thermal", "depth"])
def test_raw_frames_keep_all_sixteen_bits(kind):
    source = Command("a", python_command(RAW, 0), size=(8, 6), format="gray16le", kind=kind)
    assert [image.data.tolist() for image in source.read(Clock())] == [
        [[9000 + number] * 8] * 6 for number in range(5)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("output", "options"),
    [
        ("-f mjpeg", {}),
        ("-f mjpeg", {"format": "mjpeg"}),
        ("-f h264", {}),
        ("-bf 0 -f h264", {}),
        ("-x265-params bframes=0:log-level=none -f hevc", {}),
        ("-f h264", {"format": "h264"}),
        ("-f yuv4mpegpipe", {}),
        ("-f rawvideo -pix_fmt yuv420p", {"size": (64, 48), "format": "yuv420p"}),
        ("-f rawvideo -pix_fmt bgr0", {"size": (64, 48), "format": "bgr0"}),
    ],
)
def test_what_camera_programs_write_is_decoded(output, options):
    red = f"-v error -f lavfi -i color=red:64x48:d=0.4 {output} -"
    messages = Command("a", [program("ffmpeg"), *red.split()], **options).read(Clock())
    images = [message for message in messages if message.kind == "image"]
    assert len(images) == 10
    assert images[-1].data[20, 30].tolist() == pytest.approx([0, 0, 255], abs=4)


def test_the_jetsons_messages_stay_out_of_its_pixels(tmp_path, monkeypatch):
    script = tmp_path / "gst-launch-1.0"
    script.write_text("#!/bin/sh\necho GST_ARGUS: Running; head -c 2764800 /dev/zero >&3")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    camera = read_launch(find_launch_file("jetson"), {}).camera
    images = list(Command("a", camera.command, camera.size, camera.format).read(Clock()))
    assert [np.ptp(image.data, axis=(0, 1)).max() for image in images] == [0, 0]


@pytest.mark.parametrize("format", ["yuv420p", None])
def test_the_pis_shadows_are_kept(tmp_path, monkeypatch, format):
    (tmp_path / "frame").write_bytes(bytes([10]) * 1280 * 720 + bytes([128]) * 1280 * 360)
    (script := tmp_path / "rpicam-vid").write_text(f"#!/bin/sh\ncat {tmp_path}/frame")
    script.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    camera = read_launch(find_launch_file("raspberry-pi"), {}).camera
    (image,) = Command("a", camera.command, camera.size, format or camera.format).read(Clock())
    assert image.data[0, 0].tolist() == [10, 10, 10]


def test_a_failing_command_is_an_error():
    with pytest.raises(InputError, match="exit status 3"):
        list(Command("a", python_command(RAW, 3), size=(8, 6), format="gray").read(Clock()))


@pytest.mark.parametrize(
    ("command", "options", "reason"),
    [
        (["no-such-program"], {}, "cannot run no-such-program"),
        (["echo", "hello"], {}, "give raw frames' size and format"),
        (["echo"], {"size": (8, 6)}, "need a pixel format"),
        (["echo"], {"format": "bgr24"}, "give raw frames' size and format"),
    ],
)
def test_mistakes_name_their_remedy(command, options, reason):
    with pytest.raises(InputError, match=reason):
        Command("a", command, **options)


def test_a_command_that_closes_its_output_and_runs_on_is_an_error(monkeypatch, running):
    monkeypatch.setattr("fusenode.capture.devices.command._EXIT_WAIT_S", 0.01)
    command = ["sh", "-c", f"head -c 96 /dev/zero; exec >&-; {UNTIL_REMOVED}", running]
    with pytest.raises(InputError, match="runs on"):
        list(Command("a", command, size=(8, 6), format="gray").read(Clock()))


@pytest.mark.parametrize("frames", [0, 3])
def test_a_command_that_hangs_is_an_error(frames, monkeypatch, running):
    monkeypatch.setattr("fusenode.capture.devices.command.SILENCE_S", 0.5)
    hanging = ["sh", "-c", f"head -c {48 * frames} /dev/zero; {UNTIL_REMOVED}", running]
    with pytest.raises(InputError, match="was silent for"):
        list(Command("a", hanging, size=(8, 6), format="gray").read(Clock()))
