from pathlib import Path

import numpy as np

from fusewire import Gateway, Image, Publisher, Subscriber
from testbed.harness import START_S, free_endpoint


def test_shared_frames_have_no_name_that_a_logout_or_a_small_dev_shm_could_reach():
    gateway = Gateway(free_endpoint())
    try:
        with (
            Subscriber("a/image", endpoint=gateway.endpoint, borrow=True) as frames,
            Publisher({"a/image": Image}, endpoint=gateway.endpoint) as publisher,
        ):
            frames.wait_ready()
            publisher.publish(Image("a/image", np.ones((1080, 1920, 3), np.uint8), 0))
            frame = frames.receive(START_S)
            mappings = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    finally:
        gateway.close()
    spans = {tuple(int(end, 16) for end in row[0].split("-")): row[5:] for row in mappings}
    (origin,) = (
        name for (start, end), name in spans.items() if start <= frame.data.ctypes.data < end
    )
    assert origin[0].startswith("/memfd:")
