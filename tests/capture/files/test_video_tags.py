"""What a video says of itself: pixel shape, orientation, colour, bit depth, clock and rate."""

import struct

import cv2
import numpy as np
import pytest

from fusenode import Clock, InputError
from fusenode.capture.devices.command import Command
from fusenode.capture.files.media import AudioFile, VideoFile
from fusenode.media.packets import PacketDecoder
from fusenode.recognizers.media import read_pictures
from testbed.harness import texture, write_video
from tests.capture.files.videos import ffmpeg, pictures

pytestmark = pytest.mark.slow

COLOURS = np.uint8([[(20, 20, 20), (40, 60, 200), (60, 190, 50), (200, 90, 30), (210, 210, 210)]])
BARS = cv2.resize(COLOURS, (80, 16), interpolation=cv2.INTER_NEAREST)


def encoded(folder, name, frames, *options):
    source = write_video(folder / "source.mkv", frames, rate_hz=25)
    return ffmpeg("-y", "-i", source, *options, folder / name)


def colour_error(pixels):
    return np.abs(pixels[8:9, 8::16].astype(int) - COLOURS).max()


def from_command(path, **options):
    return list(Command("a/image", ["cat", str(path)], **options).read(Clock()))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.h264"])
def test_wide_pixels_become_square(tmp_path, name):
    options = "-vf", "scale=80:120,setsar=2", "-pix_fmt", "yuv420p"
    image = pictures(encoded(tmp_path, name, [texture(0)] * 3, *options))[0]
    assert np.abs(image.data[..., 1].astype(int) - texture(0)).mean() < 5


def test_the_containers_pixel_shape_overrides_the_codecs_except_for_depth(tmp_path):
    square = encoded(tmp_path, "a.mp4", [texture(0)] * 2, "-vf", "setsar=1")
    path = ffmpeg("-i", square, "-c", "copy", "-aspect", "1:1", tmp_path / "b.mkv")
    assert pictures(path)[0].data.shape[:2] == (120, 120)
    depth = [texture(0).astype(np.uint16)] * 2
    path = encoded(tmp_path, "c.mkv", depth, "-c", "copy", "-aspect", "1:1")
    assert pictures(path, "depth")[0].data.shape == (120, 160)


def test_a_live_stream_and_its_replay_obey_the_tags_in_the_stream(tmp_path):
    options = "-vf", "scale=80:120,setsar=2,vflip", "-pix_fmt", "yuv420p", "-bf", 0
    flip = "-bsf:v", "h264_metadata=display_orientation=insert:flip=vertical"
    messages = from_command(encoded(tmp_path, "a.h264", [texture(0)] * 4, *options, *flip))
    decoder = PacketDecoder()
    images = [decoder.picture(m) if m.kind == "packet" else m for m in messages]
    assert len(images) == 8
    assert all(np.abs(i.data[..., 1].astype(int) - texture(0)).mean() < 5 for i in images)


@pytest.mark.parametrize("matrix", ["bt709", "smpte170m", "bt2020nc"])
@pytest.mark.parametrize("range", ["tv", "pc"])
@pytest.mark.parametrize("layout", ["yuv420p", "yuv420p10le"])
def test_the_colour_range_and_matrix_are_obeyed(tmp_path, matrix, range, layout):
    scale = f"scale=out_color_matrix={matrix.removesuffix('nc')}:out_range={range}"
    tags = "-colorspace", matrix, "-color_range", range, "-pix_fmt", layout
    path = encoded(tmp_path, "a.mp4", [BARS] * 2, "-vf", scale, *tags, "-qp", 1)
    assert colour_error(pictures(path)[0].data) <= 4


@pytest.mark.parametrize("transfer", ["smpte2084", "arib-std-b67"])
def test_high_dynamic_range_looks_like_the_ordinary_picture_it_was_made_from(tmp_path, transfer):
    to_hdr = (
        "format=gbrp,zscale=tin=bt709:pin=bt709:min=gbr:rin=pc:npl=203:"
        f"t={transfer}:p=bt2020:m=bt2020nc:r=tv,format=yuv420p10le"
    )
    tags = "-color_trc", transfer, "-color_primaries", "bt2020", "-colorspace", "bt2020nc"
    path = encoded(tmp_path, "a.mp4", [BARS] * 2, "-vf", to_hdr, *tags, "-qp", 1)
    assert colour_error(pictures(path)[0].data) <= 8


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize("layout", ["gray16le", "bgr48le"])
def test_sixteen_bit_frames_may_use_fewer_bits(tmp_path, bits, layout):
    scene = BARS if layout == "bgr48le" else BARS[..., 1]
    (raw := tmp_path / "a.raw").write_bytes(2 * (scene.astype("<u2") << (bits - 8)).tobytes())
    source = "-f", "rawvideo", "-s", "80x16", "-pix_fmt", layout, "-i", raw
    path = ffmpeg(*source, "-c:v", "ffv1", tmp_path / "a.mkv")
    for image in (pictures(path)[0], from_command(raw, size=(80, 16), format=layout)[0]):
        np.testing.assert_array_equal(image.data, scene, strict=True)


def test_a_dark_video_that_states_its_depth_stays_dark_and_keeps_its_counts(tmp_path):
    counts = np.full((16, 16), 400, "<u2")
    (raw := tmp_path / "a.raw").write_bytes(counts.tobytes())
    source = "-f", "rawvideo", "-s", "16x16", "-pix_fmt", "gray12le", "-i", raw
    path = ffmpeg(*source, "-c:v", "ffv1", tmp_path / "a.mkv")
    assert (pictures(path)[0].data[0, 0], pictures(path, "thermal")[0].data[0, 0]) == (25, 400)


@pytest.mark.parametrize("starts_s", [(0, 0), (5000, 0), (0, 5000), (30, 0, 90_000)])
@pytest.mark.parametrize("b_frames", [0, 2])
def test_time_and_length_continue_when_the_clock_restarts(tmp_path, starts_s, b_frames):
    sources = "-f", "lavfi", "-i", "testsrc=s=64x48:r=25:d=1", "-f", "lavfi", "-i", "sine=d=1"
    options = *sources, "-c:v", "libx264", "-bf", b_frames, "-y", "-output_ts_offset"
    parts = [ffmpeg(*options, start_s, tmp_path / "a.ts").read_bytes() for start_s in starts_s]
    (path := tmp_path / "all.ts").write_bytes(b"".join(parts))
    video, sound = VideoFile("a", str(path)), AudioFile("a", str(path))
    assert set(np.diff([image.stamp_ns for image in video.read(Clock())])) == {40_000_000}
    assert video.count == pytest.approx(25 * len(parts), abs=2)
    last_ns = [*sound.read(Clock())][-1].stamp_ns
    for end_ns in (video.duration_ns, sound.duration_ns, last_ns):
        assert end_ns / 1e9 == pytest.approx(len(parts), abs=0.15)


def test_a_pause_in_a_format_that_cannot_be_joined_is_kept(tmp_path):
    path = write_video(tmp_path / "a.mkv", [texture(0)] * 3, times_ms=[0, 40, 60_000])
    assert pictures(path)[-1].stamp_ns == 60 * 10**9


@pytest.mark.parametrize(
    ("name", "options"),
    [("a.mjpeg", ()), ("a.hevc", ("-x265-params", "log-level=0:vui-timing-info=0"))],
)
def test_a_stream_without_a_rate_needs_one(tmp_path, name, options):
    path = encoded(tmp_path, name, [texture(0)] * 6, "-pix_fmt", "yuvj420p", *options)
    with pytest.raises(InputError, match=r"states no frame rate.*--rate"):
        next(read_pictures(path))
    video = VideoFile("a", str(path), rate_hz=10)
    assert [image.stamp_ns for image in video.read(Clock())] == [n * 10**8 for n in range(6)]
    assert (video.count, video.duration_ns) == (6, 6 * 10**8)


def test_a_given_rate_overrides_a_bare_streams_but_not_time_stamps(tmp_path, caplog):
    bare, timed = (encoded(tmp_path, name, [texture(0)] * 5) for name in ("a.h264", "a.mp4"))
    assert VideoFile("a", str(bare), rate_hz=10).duration_ns == 5 * 10**8
    assert VideoFile("a", str(timed), rate_hz=10).duration_ns == 2 * 10**8
    assert "a.mp4 has time stamps" in caplog.text


@pytest.mark.parametrize(
    "matrix", [(0, 1, -1, 0), (-1, 0, 0, -1), (-1, 0, 0, 1), (1, 0, 0, -1), (0, 1, 1, 0)]
)
def test_a_turning_or_mirroring_tag_is_obeyed_as_players_do(tmp_path, matrix):
    tagged = encoded(tmp_path, "a.mp4", [texture(0)] * 2, "-vf", "setsar=3/2")
    data, (a, b, c, d) = bytearray(tagged.read_bytes()), (n << 16 for n in matrix)
    struct.pack_into(">5i", data, data.rindex(b"tkhd") + 44, a, b, 0, c, d)
    tagged.write_bytes(data)
    played = pictures(ffmpeg("-i", tagged, "-c:v", "ffv1", tmp_path / "c.mkv"))[0].data
    shown = pictures(tagged)[0].data
    assert shown.shape[:2] == ((240, 120) if b else (120, 240))
    assert np.abs(cv2.resize(shown, played.shape[1::-1]).astype(int) - played).mean() < 3


@pytest.mark.parametrize(("name", "codec"), [("a.ts", "libx264"), ("a.mpg", "mpeg2video")])
def test_a_clock_that_restarts_after_a_few_frames_is_noticed(tmp_path, name, codec):
    part = encoded(tmp_path, name, [texture(0)] * 5, "-c:v", codec, "-bf", 2)
    part.write_bytes(3 * part.read_bytes())
    video = VideoFile("a", str(part))
    assert [image.stamp_ns for image in video.read(Clock())] == [n * 4 * 10**7 for n in range(15)]
    assert video.duration_ns == pytest.approx(6e8, abs=8e7)


def test_a_y4m_file_states_its_rate(tmp_path):
    path = encoded(tmp_path, "a.y4m", [BARS] * 3, "-pix_fmt", "yuv420p")
    assert pictures(path)[-1].stamp_ns == 80_000_000


@pytest.mark.parametrize(
    ("layout", "range"), [("yuv420p10le", "pc"), ("yuv444p12le", "tv"), ("gbrp12le", "pc")]
)
def test_thermal_counts_survive_a_deep_colour_format(tmp_path, layout, range):
    counts = np.tile(np.arange(500, 540, dtype="<u2"), (16, 1))
    (raw := tmp_path / "a.raw").write_bytes(counts.tobytes())
    source = "-f", "rawvideo", "-s", "40x16", "-pix_fmt", f"gray{layout[-4:]}", "-i", raw
    options = "-vf", f"scale=in_range=pc:out_range={range}", "-color_range", range
    path = ffmpeg(*source, *options, "-pix_fmt", layout, "-c:v", "ffv1", tmp_path / "a.mkv")
    np.testing.assert_allclose(pictures(path, "thermal")[0].data, counts, atol=3)


def test_a_palette_in_a_deep_colour_format_keeps_its_colours(tmp_path):
    path = encoded(tmp_path, "a.mkv", [BARS], "-pix_fmt", "yuv444p10le", "-c:v", "ffv1")
    assert colour_error(pictures(path, "thermal")[0].data) <= 4
