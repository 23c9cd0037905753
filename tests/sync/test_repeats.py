import numpy as np
import pytest

from fusenode.sync.repeats import RepeatWatch
from fusenode.workers.fusion import FusionWorker
from fusewire import Audio, Image
from testbed.harness import texture

START_NS, PERIOD_NS, HOUR_NS = 1_800_000_000 * 10**9, 100_000_000, 3600 * 10**9


def noisy(count, seed=0):
    noise = np.random.default_rng(seed).integers(0, 5, (count, 120, 160), np.uint8)
    return list(texture(seed) + noise)


def faults(pictures, **options):
    watch = RepeatWatch(**{"noiseless": False} | options)
    return [watch.update(Image("ir/image", p, n * PERIOD_NS)) for n, p in enumerate(pictures)]


@pytest.mark.parametrize("noiseless", [False, True])
def test_a_freeze_is_named_within_4_s_and_ends_with_the_first_new_picture(noiseless):
    live = noisy(21)
    found = faults(live[:20] + [live[19]] * 50 + live[20:], noiseless=noiseless)
    assert found == [None] * 54 + ["frozen"] * 16 + [None]


def test_a_shutter_correction_and_triple_frames_are_no_faults():
    live = [picture for picture in noisy(30) for _ in range(3)]
    assert not any(faults(live[:45] + [live[44]] * 28 + live[45:]))


def test_a_file_and_a_noiseless_scene_that_comes_to_rest_are_no_faults():
    assert not any(faults(noisy(20) + [texture(0)] * 60, is_live=False))
    pan = [np.roll(texture(0), min(n, 30), axis=1) for n in range(100)]
    assert not any(faults(pan, noiseless=True))


def test_telemetry_does_not_hide_a_freeze():
    pictures = [texture(0) for _ in range(40)]
    for number, picture in enumerate(pictures):
        picture[:2] = picture[-2:] = number
    assert faults(pictures)[-1] == "frozen"


@pytest.mark.parametrize("level", [0, 255])
def test_a_covered_or_dazzled_camera_is_blank(level):
    assert faults([np.full((48, 64, 3), level, np.uint8)] * 40)[-1] == "blank"


@pytest.mark.parametrize(
    ("samples", "fault"),
    [([[0], [0]], "silent"), ([[-8, 3], [-8, 3]], "silent"), ([[0], [1]], None)],
)
def test_only_constant_sound_is_digital_silence(samples, fault):
    watch = RepeatWatch(noiseless=False)
    blocks = [Audio("mic/audio", np.int16(samples), n * PERIOD_NS, 20) for n in range(40)]
    assert [watch.update(block) for block in blocks][-1] == fault


def fused(worker, camera, ir, ir_stamp=lambda n, ns: ns):
    """As if programs outside the node published the pictures."""
    outputs = []
    for n, (visible, thermal) in enumerate(zip(camera, ir, strict=True)):
        now_ns = START_NS + n * PERIOD_NS
        worker.update(Image("ir/image", thermal, ir_stamp(n, now_ns)), now_ns)
        worker.update(Image("camera/image", visible, now_ns), now_ns)
        outputs += [
            (m.meta["stalled"], m.data.copy()) for m in worker.poll(now_ns + PERIOD_NS // 2)
        ]
    return outputs


@pytest.fixture
def worker():
    return FusionWorker(["camera/image", "ir/image"], None)


def test_fusion_shows_a_person_that_only_the_working_sensor_sees(worker):
    camera, ir = noisy(20), noisy(70, seed=1)
    for picture in ir[60:]:
        picture[40:90, 70:90] = 255
    stalled, picture = fused(worker, camera + camera[-1:] * 50, ir)[-1]
    assert (stalled, worker.fault) == (["camera/image"], "camera frozen")
    assert picture[45:85, 74:86].min() > 230


def test_fusion_names_both_sensors_if_both_freeze_and_carries_on(worker):
    camera, ir = noisy(21), noisy(21, seed=1)
    outputs = fused(worker, *(p[:20] + p[19:20] * 50 + p[20:] for p in (camera, ir)))
    assert len(outputs) == 71
    assert [stalled for stalled, _ in outputs[-2:]] == [["camera/image", "ir/image"], []]
    assert worker.fault is None


@pytest.mark.parametrize(
    "stamp",
    [
        lambda n, ns: ns + HOUR_NS * (n == 9),
        lambda n, ns: ns - HOUR_NS * (n >= 9),
        lambda n, ns: ns + HOUR_NS * (n >= 9),
        lambda n, ns: ns - START_NS,
    ],
)
def test_fusion_keeps_an_outside_sensor_whose_clock_is_wrong(worker, stamp):
    outputs = fused(worker, noisy(20), noisy(20, seed=1), stamp)
    assert [stalled for stalled, _ in outputs[1:]] == [[]] * 19
    assert worker.clock_jumps == 1
