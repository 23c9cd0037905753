import cv2
import numpy as np
import pytest

from fusenode.capture.profiles import PROFILES, profile_for
from fusenode.core.errors import InputError
from testbed.needs import shared_data


def counts(width, height, level=29500):
    random = np.random.default_rng(0)
    ramp = np.linspace(0, 900, height)[:, None] + np.linspace(0, 300, width)
    return (level + ramp + random.normal(0, 5, (height, width))).astype(np.uint16)


def packings(words):
    as_bytes = words.view(np.uint8)
    yield from (words, words[..., None], words.reshape(1, -1), words.astype(">u2"))
    yield from (as_bytes, as_bytes.reshape(*words.shape, 2), as_bytes.reshape(1, -1))
    yield from (words.tobytes(), np.asfortranarray(as_bytes))


@pytest.mark.parametrize("on_top", [False, True])
@pytest.mark.parametrize(
    ("name", "width", "height", "telemetry_rows"),
    [
        ("lepton", 80, 60, 0),
        ("lepton", 80, 60, 3),
        ("lepton", 160, 120, 0),
        ("lepton", 160, 120, 2),
        ("boson", 320, 256, 0),
        ("boson", 320, 256, 2),
        ("boson", 640, 512, 1),
        ("boson", 640, 512, 2),
    ],
)
def test_telemetry_is_stripped_from_every_packing(name, width, height, telemetry_rows, on_top):
    picture = counts(width, height)
    telemetry = np.zeros((telemetry_rows, width), np.uint16)
    telemetry[:, :30] = np.random.default_rng(1).integers(0, 65536, 30)
    for raw in packings(np.vstack([telemetry, picture] if on_top else [picture, telemetry])):
        decoded = PROFILES[name].decode(raw)
        assert decoded.dtype == np.uint16
        np.testing.assert_array_equal(decoded, picture)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["p2pro", "tc001"])
def test_a_real_stacked_frame_gives_its_temperatures(name):
    saved = shared_data("visible-ir/raw-tc001/ir/0000.raw").read_bytes()
    words = np.frombuffer(saved, np.uint16)[4:].reshape(384, 256)
    profile = PROFILES[name]
    for raw in (saved, *packings(words), *packings(words[192:])):
        decoded = profile.decode(raw)
        celsius = decoded * profile.kelvin_per_count_of(decoded) - 273.15
        assert celsius.shape == (192, 256)
        assert (celsius.min(), celsius.max()) == pytest.approx((16.0, 44.5), abs=0.06)
    with pytest.raises(InputError, match="256x192 YUV picture"):
        profile.decode(words[:192].view(np.uint8).reshape(192, 256, 2))


@pytest.mark.parametrize(("reads_celsius", "has_scale"), [(215, True), (310, False), (442, False)])
def test_a_p2_pro_in_its_high_range_gives_no_temperatures(reads_celsius, has_scale):
    frame = counts(256, 192, level=18500)
    frame[33:35, 41:43] = (reads_celsius + 273.15) * 64
    assert bool(PROFILES["p2pro"].kelvin_per_count_of(frame)) == has_scale


@pytest.mark.parametrize("size", [(256, 392), (512, 484)])
def test_the_frames_of_another_tc001_are_named_and_not_guessed_at(size):
    for raw in packings(counts(*size)):
        with pytest.raises(InputError, match=r"Hikmicro module.*scale is not known"):
            PROFILES["tc001"].decode(raw)


@pytest.mark.slow
def test_only_radiometric_frames_get_a_temperature_scale():
    lepton = PROFILES["lepton"]
    real = cv2.imread(str(shared_data("visible-ir/raw-lepton-ffc/ir/0000.png")), -1)
    assert lepton.kelvin_per_count_of(lepton.decode(real.tobytes())) is None
    assert lepton.kelvin_per_count_of(counts(160, 120)) == 0.01
    assert PROFILES["boson"].kelvin_per_count_of(counts(640, 512)) is None
    assert PROFILES["p2pro"].kelvin_per_count_of(np.full((192, 256), 0x8000, np.uint16)) is None


@pytest.mark.parametrize(
    ("raw", "named"),
    [
        (np.zeros((120, 160, 3), np.uint8), "160x120 uint8 picture with 3 channels"),
        (np.zeros((120, 160), np.uint8), "160x120 uint8 picture"),
        (np.zeros((160, 120), np.uint16), "120x160 uint16 picture"),
        (np.zeros((120, 160), np.float32), "160x120 float32 picture"),
        (np.zeros((1, 1000), np.uint8), "buffer of 1000 bytes"),
        (bytes(160 * 120 * 2 + 8), "buffer of 38408 bytes"),
        (b"", "buffer of 0 bytes"),
    ],
    ids=range(7),
)
def test_what_is_not_raw_is_named(raw, named):
    with pytest.raises(InputError, match=named):
        PROFILES["lepton"].decode(raw)


@pytest.mark.parametrize("colours", [None, cv2.COLORMAP_INFERNO])
def test_a_leptons_default_uyvy_picture_is_not_taken_for_counts(colours):
    grey = cv2.normalize(counts(160, 120), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    bgr = cv2.merge([grey] * 3) if colours is None else cv2.applyColorMap(grey, colours)
    with pytest.raises(InputError, match="160x120 YUV picture"):
        PROFILES["lepton"].decode(cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_UYVY))


@pytest.mark.parametrize(
    ("device_name", "usb_id", "expected"),
    [
        ("PureThermal (fw:v1.3.0): PureTh", "", "lepton"),
        ("", "1E4E:0100", "lepton"),
        ("Boson: FLIR Video", "", "boson"),
        ("FLIR Video", "09cb:4007", "boson"),
        ("USB Camera: USB Camera", "0bda:5830", "p2pro"),
        ("Topdon TC001", "", "tc001"),
        ("Topdon TC001", "2bdf:0102", None),
        ("Integrated Webcam", "0bda:5830", None),
        ("USB Camera: USB Camera", "046d:0825", None),
    ],
)
def test_devices_are_recognised(device_name, usb_id, expected):
    assert profile_for(device_name, usb_id) is PROFILES.get(expected)
