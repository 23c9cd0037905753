import av
import cv2
import numpy as np
import pytest

from fusenode.media.video_file import open_video


@pytest.mark.parametrize("shape", [(48, 64), (48, 64, 3), (47, 63, 3)])
def test_a_video_keeps_levels_and_times(tmp_path, shape):
    levels, times_s = [0, 20, 128, 235, 255], [0, 0.03, 0.1, 0.5, 0.52]
    with open_video(path := tmp_path / "out.mp4", 30, "veryfast") as video:
        for level, time_s in zip(levels, times_s, strict=True):
            video.add(time_s, np.full(shape, level, np.uint8))
    with av.open(path) as container:
        frames = list(container.decode(video=0))
    assert [frame.time for frame in frames] == pytest.approx(times_s)
    shown = [cv2.mean(frame.to_ndarray(format="bgr24"))[:3] for frame in frames]
    assert np.abs(np.transpose(shown) - levels).max() <= 1
