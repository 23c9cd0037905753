import numpy as np

from fusenode.recording.writer import RecordingWriter
from fusewire import Image
from fusewire.bags.bag import Bag
from fusewire.ros.serial import deserialize


def test_the_fused_picture_has_the_frame_of_the_camera_that_gives_its_view(tmp_path):
    node = {"streams": {"day": {"kind": "camera", "topic": "day/image"}}}
    writer = RecordingWriter(tmp_path / "a.mcap", node, {})
    writer.write(image := Image("fused/image", np.zeros((4, 4), np.uint8), 1))
    writer.close()
    (entry,) = Bag(tmp_path / "a.mcap").read(["/fused/image"])
    assert deserialize(entry.typename, entry.data)["header"]["frame_id"] == "day"
    assert image.meta == {}
