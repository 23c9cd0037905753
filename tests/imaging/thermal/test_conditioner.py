import subprocess
import sys
import tracemalloc
import weakref

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fusenode.core.errors import InputError
from fusenode.imaging.thermal import PALETTES, ThermalConditioner, ThermalSettings
from fusenode.imaging.thermal.palettes import colours
from tests.imaging.thermal.footage import conditioned, filmed, landscape

CLOCK = (4, 4, 110, 24)
KINDS = {
    "counts": lambda counts: counts,
    "grey": lambda counts: ((counts - 28400) // 5).astype(np.uint8),
    "jet": lambda counts: colours("jet")[KINDS["grey"](counts)],
}


@pytest.fixture(params=KINDS)
def frames(request):
    return [KINDS[request.param](counts) for counts in filmed([landscape()] * 14)]


def with_clock(frame, second):
    stamped = frame.copy()
    stamped[4:28, 4:114] = 0
    ink = cv2.putText(np.zeros((24, 110), np.uint8), f"12:00:{second:02}", (2, 18), 0, 0.6, 255)
    stamped[4:28, 4:114][ink > 0] = np.iinfo(frame.dtype).max
    return stamped


def test_repeats_are_stale_and_leave_no_trace(frames):
    conditioner = ThermalConditioner()
    results = [conditioner.update(frame.copy()) for frame in frames for _ in range(3)]
    assert [result.fresh for result in results] == [True, False, False] * len(frames)
    assert results[2].image is results[0].image
    assert results[0].valid is None
    np.testing.assert_array_equal([result.image for result in results[::3]], conditioned(frames))


def test_one_changed_pixel_makes_a_frame_fresh(frames):
    conditioner, frame = ThermalConditioner(), frames[0]
    conditioner.update(frame)
    frame[17, 101] += 1
    assert conditioner.update(frame).fresh


@pytest.mark.parametrize("masks", [(), (CLOCK,)])
def test_a_borrowed_frame_is_neither_kept_nor_written_to(frames, masks):
    conditioner, pictures = ThermalConditioner(ThermalSettings(masks=masks)), []
    for frame in frames:
        slot = np.repeat(frame[::-1], 2, axis=1)
        view = slot[::-1, ::2]
        view.flags.writeable = False
        pictures.append(conditioner.update(view).image)
        assert not conditioner.update(view).fresh
        slot[:] = 0
        alive = weakref.ref(slot)
        del slot, view
        assert alive() is None
    np.testing.assert_array_equal(pictures, conditioned(frames, masks=masks))


def test_a_masked_clock_changes_nothing(frames):
    ticking = [with_clock(frame, second) for second, frame in enumerate(frames)]
    pictures = conditioned(ticking, masks=[CLOCK])
    np.testing.assert_array_equal(pictures, conditioned(frames, masks=[CLOCK]))
    assert np.abs(pictures - conditioned(frames))[:, 28:].mean() < 3
    assert np.abs(np.diff(pictures[:, 4:28, 4:114], axis=2)).max() < 20


def test_a_clock_that_ticks_over_a_frozen_picture_does_not_make_it_fresh(frames):
    conditioner = ThermalConditioner(ThermalSettings(masks=(CLOCK, (150, 110, 99, 99))))
    first, second = (conditioner.update(with_clock(frames[0], tick)) for tick in (0, 1))
    assert (first.fresh, second.fresh) == (True, False)
    expected = np.full((120, 160), 255)
    expected[4:28, 4:114] = expected[110:, 150:] = 0
    np.testing.assert_array_equal(second.valid, expected)


@st.composite
def any_frame(draw):
    shape = draw(st.tuples(st.integers(1, 9), st.integers(1, 9)))
    channels = draw(st.sampled_from([(), (1,), (3,), (4,)]))
    return draw(arrays(draw(st.sampled_from(["u1", "<u2", ">u2"])), shape + channels))


@given(
    st.lists(any_frame(), min_size=1, max_size=4),
    st.sampled_from(PALETTES),
    st.lists(st.tuples(*[st.integers(0, 6)] * 2, *[st.integers(1, 12)] * 2), max_size=2),
)
def test_size_and_type_may_change_at_any_frame(frames, palette, masks):
    conditioner = ThermalConditioner(ThermalSettings(palette, masks))
    for frame in frames:
        for variant in (frame, *(frame // divisor for divisor in range(2, 8))):
            image = conditioner.update(variant).image
            assert (image.shape, image.dtype) == (frame.shape[:2], np.uint8)
            assert image.flags.c_contiguous


def test_memory_does_not_grow():
    conditioner, frames = ThermalConditioner(), filmed([landscape()] * 12)
    tracemalloc.start()
    try:
        held = []
        for _ in range(40):
            for frame in frames:
                conditioner.update(frame)
            held.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert held[-1] - held[9] < frames[0].nbytes


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (None, "NoneType"),
        (np.zeros((8, 8, 3), np.float32), "float32"),
        (np.zeros((8, 8, 2), np.uint8), "profile"),
        (np.zeros((0, 8), np.uint8), "shape"),
        (np.zeros(8, np.uint16), "shape"),
    ],
)
def test_an_unusable_frame_is_explained(frame, cause):
    with pytest.raises(InputError, match=cause):
        ThermalConditioner().update(frame)


def test_settings_take_what_a_launch_file_gives():
    assert ThermalSettings("Black Hot", [[1, 2, 3, 4]]) == ThermalSettings(
        "black-hot", ((1, 2, 3, 4),)
    )
    with pytest.raises(InputError, match="ironbow"):
        ThermalSettings("sepia")
    for mask in ([1, 2, 3], [1, 2, 0, 4], [-1, 2, 3, 4], [0.1, 0.1, 0.5, 0.5], "1234", 1):
        with pytest.raises(InputError, match="X,Y,W,H"):
            ThermalSettings(masks=[mask])


def test_settings_load_without_numpy():
    code = "import sys, fusenode; fusenode.ThermalSettings(); assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
