import os
import wave

import numpy as np
import pytest

from fusenode import Clock, InputError
from fusenode.capture.files.media import AudioFile, VideoFile
from testbed.harness import numbered_frames, texture, write_video
from tests.capture.files.videos import ffmpeg, pictures


def test_frames_keep_their_own_uneven_times(tmp_path):
    path = write_video(tmp_path / "12:30 ü.mkv", numbered_frames(4), times_ms=[0, 33, 200, 210])
    assert [(image.stamp_ns // 10**6, image.data[0, 0]) for image in pictures(path)] == [
        (0, 0),
        (33, 1),
        (200, 2),
        (210, 3),
    ]


@pytest.mark.parametrize("kind", ["thermal", "depth"])
def test_sixteen_bit_video_keeps_every_count(tmp_path, kind):
    counts = np.random.default_rng(0).integers(0, 1 << 14, (2, 61, 83), np.uint16)
    images = pictures(write_video(tmp_path / "ir.mkv", list(counts)), kind)
    np.testing.assert_array_equal([image.data for image in images], counts, strict=True)


@pytest.mark.slow
def test_a_title_that_is_not_utf_8_does_no_harm(tmp_path):
    source = write_video(tmp_path / "a.mkv", numbered_frames(2))
    title = os.fsdecode("title=café".encode("latin-1"))
    path = ffmpeg("-i", source, "-c", "copy", "-metadata", title, tmp_path / "b.mkv")
    assert len(pictures(path)) == 2


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.h264", "a.ts", "a.avi", "a.mp4"])
def test_any_container_starts_at_zero_and_knows_its_length(tmp_path, name):
    source = write_video(tmp_path / "a.mkv", [texture(n) for n in range(25)], rate_hz=25)
    path = ffmpeg("-i", source, "-pix_fmt", "yuv420p", tmp_path / name)
    assert [image.stamp_ns for image in pictures(path)] == [n * 40_000_000 for n in range(25)]
    assert VideoFile("a", str(path)).duration_ns == pytest.approx(1e9, abs=5e7)


def test_a_track_that_starts_late_stays_late(tmp_path):
    sound = np.ones((8000, 1), np.int16)
    path = write_video(tmp_path / "a.mkv", numbered_frames(2), times_ms=[500, 600], sound=sound)
    assert pictures(path)[0].stamp_ns == 500_000_000
    assert next(AudioFile("a", str(path)).read(Clock())).stamp_ns == 0


def test_chosen_channels_of_an_array_arrive_whole_and_seamless(tmp_path):
    samples = np.random.default_rng(0).integers(-30000, 30000, (16001, 16), np.int16)
    with wave.open(str(tmp_path / "a.wav"), "wb") as file:
        file.setparams((16, 2, 16000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    blocks = list(AudioFile("a", str(tmp_path / "a.wav"), [9, 2]).read(Clock()))
    np.testing.assert_array_equal(np.concatenate([b.data for b in blocks]), samples[:, [9, 2]])
    starts = np.cumsum([0, *(len(block.data) for block in blocks[:-1])])
    assert [block.stamp_ns for block in blocks] == list(starts * 62_500)
    assert not any(block.meta for block in blocks)
    with pytest.raises(InputError, match="no channel 16; choose from 0 to 15"):
        AudioFile("a", str(tmp_path / "a.wav"), [16])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["a.mp3", "a.m4a", "a.ogg", "a.flac", "a.webm"])
def test_coded_sound_has_no_false_gaps(tmp_path, name):
    path = ffmpeg("-f", "lavfi", "-i", "sine=440:d=3", "-ac", 2, tmp_path / name)
    blocks = list(AudioFile("a", str(path)).read(Clock()))
    assert sum(len(block.data) / block.rate_hz for block in blocks) == pytest.approx(3, abs=0.05)
    assert {block.data.shape[1] for block in blocks} == {2}
    assert not any(block.meta for block in blocks)


@pytest.mark.slow
def test_a_hole_in_the_sound_is_marked(tmp_path):
    hole = "aselect='not(between(t,1,1.5))'"
    path = ffmpeg(
        "-f", "lavfi", "-i", "sine=d=2", "-af", hole, "-c:a", "pcm_s16le", tmp_path / "a.mkv"
    )
    marked_s = [b.stamp_ns / 1e9 for b in AudioFile("a", str(path)).read(Clock()) if b.meta]
    assert marked_s == pytest.approx([1.5], abs=0.03)


def test_the_wrong_kind_of_file_says_so(tmp_path):
    (tmp_path / "text.mp4").write_text("not a video")
    with pytest.raises(InputError, match=r"cannot read .*text\.mp4"):
        VideoFile("a", str(tmp_path / "text.mp4"))
    with pytest.raises(InputError, match="holds no sound"):
        AudioFile("a", str(write_video(tmp_path / "a.mkv", numbered_frames(1))))


def test_a_cut_video_says_so(tmp_path, caplog):
    path = write_video(tmp_path / "a.mkv", [texture(n) for n in range(90)])
    assert (len(pictures(path)), caplog.text) == (90, "")
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert 30 < len(pictures(path)) < 50
    assert "of 3.0 s; it may be cut" in caplog.text
