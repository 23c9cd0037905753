"""The variance rises when a sensor fails, and still agrees with the errors."""

import pytest

from fusenode.imaging.fusion import ImageFusion
from testbed.fusion_data import FAULTS, fuse_with_fault, known_scene
from testbed.fusion_metrics import coverage, detail_error
from tests.imaging.fusion.scenes import Camera, texture


@pytest.mark.parametrize("fault", FAULTS[1:])
def test_a_fault_raises_the_variance_to_match_the_errors(fault):
    frames = list(known_scene(128 + texture(0, 25, (160, 256)), (6, 6), frames=16))
    healthy, faulty = (fuse_with_fault(frames, name) for name in (FAULTS[0], fault))
    assert faulty.variance.mean() > 1.2 * healthy.variance.mean()
    assert 0.8 < coverage(detail_error(faulty.image, frames[-1][0]), faulty.variance) < 0.99


def test_losing_a_sensor_that_disagreed_does_not_look_like_certainty():
    camera, fusion = Camera(), ImageFusion()
    visible, ir = 120 + texture(1, 25), 90 + texture(2, 15)
    both = [fusion.update(camera(visible), camera(ir)) for _ in range(8)][-1]
    alone = [fusion.update(camera(visible), None) for _ in range(8)][-1]
    assert alone.variance.mean() > both.variance.mean()
