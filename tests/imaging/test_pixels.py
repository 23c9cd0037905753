import cv2
import numpy as np
import pytest

from fusenode.imaging.pixels import VisibleScale, as_visible
from fusenode.workers.fusion import FusionWorker
from fusewire import Image
from testbed.harness import texture


@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_any_depth_fills_the_scale_and_a_darker_frame_stays_darker(bits):
    scale, scene = VisibleScale(), texture(0)
    for frame in (scene, scene // 8):
        assert np.array_equal(scale.as_visible(frame.astype(np.uint16) << (bits - 8)), frame)
    assert np.array_equal(as_visible(scene.astype(np.uint16) << (bits - 8)), scene)


@pytest.mark.parametrize("bits", [12, 14])
def test_a_dim_picture_at_the_high_end_of_16_bits_stays_dim(bits):
    counts = np.random.default_rng(0).integers(0, 2**bits // 5, (8, 8), np.uint16)
    assert np.array_equal(as_visible(counts << (16 - bits)), counts >> (bits - 8))


def test_a_12_bit_camera_and_reference_fuse_like_8_bit_ones(tmp_path):
    def fused(picture):
        cv2.imwrite(reference := str(tmp_path / "reference.png"), picture)
        worker = FusionWorker(["camera/image"], None, reference=reference)
        worker.update(Image("camera/image", picture, 0), 0)
        return next(worker.finish()).data

    scene = texture(0, (64, 48))
    assert np.array_equal(fused(scene.astype(np.uint16) << 4), fused(scene))
