import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusenode.hosts import coding
from fusewire import Image, codec
from fusewire.messages import ENCODINGS
from testbed.harness import texture


def over_the_wire(image, lossy):
    packet = codec.from_frames(codec.to_frames(coding.encode(image, "coded", lossy=lossy)))
    return coding.decode(packet, image.topic), packet.data.nbytes


@given(st.sampled_from(sorted(ENCODINGS)), st.integers(1, 9), st.integers(1, 9), st.booleans())
def test_all_but_jpeg_comes_back_bit_for_bit(encoding, height, width, lossy):
    dtype, channels = ENCODINGS[encoding]
    noise = np.random.default_rng(height).bytes(height * width * 16)
    pixels = np.ndarray((height, width, *channels), dtype, noise)
    image = Image("a/image", pixels, 7, encoding, meta={"kelvin_per_count": 0.01}, epoch=3, seq=4)
    back, _ = over_the_wire(image, lossy and encoding not in ("mono8", "bgr8"))
    assert codec.header_of(back) == codec.header_of(image)
    assert back.data.tobytes() == pixels.tobytes()


@pytest.mark.parametrize("channels", [1, 3])
def test_jpeg_is_small_and_close(channels):
    pixels = np.dstack([texture(0)] * channels).squeeze()
    back, size_bytes = over_the_wire(Image("a/image", pixels, 0), lossy=True)
    assert size_bytes < pixels.nbytes / 2
    assert np.abs(back.data - pixels.astype(int)).mean() < 2
