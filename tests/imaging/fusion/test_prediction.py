"""A slow imager's moving things are drawn where they are now."""

import numpy as np
import pytest

from fusenode.imaging.fusion import ImageFusion
from tests.imaging.fusion.scenes import Camera, box, texture


def test_a_walker_whom_only_a_slow_ir_sees_does_not_lag():
    camera, fusion, ground = Camera(), ImageFusion(), 60 + texture(2, 4)
    for frame in range(9):
        left, age = 60 + 3 * frame, frame % 3
        if not age:
            ir = camera(ground + 120 * box(left))
        image = fusion.update(camera(80), ir, ir_age_s=age / 30).image
    columns = np.flatnonzero(image[90:150].mean(0) > 140)
    assert columns.mean() == pytest.approx(left + 14.5, abs=2)  # The frame itself is 6 behind.


@pytest.mark.parametrize("late_frames", [0, 3])
def test_a_slim_walker_is_moved_whole(late_frames):
    camera, fusion, ground = Camera(), ImageFusion(), 60 + texture(2, 4)
    for frame in range(12):
        if not frame % 3:
            ir = camera(ground + 120 * box(60 + 4 * frame, 15))
        image = fusion.update(camera(80), ir, ir_age_s=(late_frames + frame % 3) / 30).image
        assert (image[70:170] > 140).sum() > 0.8 * 15 * 100


def test_a_late_ir_frame_keeps_its_person_while_the_visible_picture_changes():
    camera, fusion = Camera(), ImageFusion()
    for frame in range(6):
        visible, ir = camera(100 + texture(frame, 12)), camera(60 + 120 * box(150))
        image = fusion.update(visible, ir, ir_age_s=0.1).image
    assert image[90:150, 155:175].mean() - image[:, :100].mean() > 100
