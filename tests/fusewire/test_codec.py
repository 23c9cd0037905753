import contextlib

import msgpack
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from fusewire import Audio, Health, Hypothesis, Image, WireError, codec, topics
from fusewire.messages import ENCODINGS

sides = st.integers(1, 9)
stamps = st.integers(0, 2**63 - 1)
plain_values = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.text() | st.binary(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
VALID_HEADER = msgpack.unpackb(codec.encode(Image("a", np.zeros((2, 3), np.uint8), 5))[0])


def round_trip(message):
    return codec.from_frames([bytes(frame) for frame in codec.to_frames(message)])


@given(st.data(), st.sampled_from(list(ENCODINGS)), sides, sides, stamps)
def test_images_survive_the_wire_in_any_memory_order(data, encoding, height, width, stamp_ns):
    dtype, pixel = ENCODINGS[encoding]
    pixels = data.draw(arrays(dtype, (height, width, *pixel)))[::-1]
    image = round_trip(Image("a", pixels, stamp_ns, encoding, meta={"gain": np.float32(2)}))
    np.testing.assert_array_equal(image.data, pixels, strict=True)
    assert (image.encoding, image.stamp_ns, image.meta) == (encoding, stamp_ns, {"gain": 2.0})


@given(arrays(st.sampled_from(["int16", "float32"]), st.tuples(sides, sides)))
def test_audio_survives_the_wire(samples):
    audio = round_trip(Audio("a", samples, 1, 16000))
    np.testing.assert_array_equal(audio.data, samples, strict=True)
    assert audio.rate_hz == 16000


@given(st.dictionaries(st.text(), plain_values, max_size=4))
def test_records_survive_the_wire(values):
    assert round_trip(Health("a", values, 1)).data == values


@given(st.sampled_from(list(VALID_HEADER)), plain_values, st.binary(max_size=8))
def test_any_header_decodes_or_raises_wire_error(key, value, payload):
    with contextlib.suppress(WireError):
        message = codec.decode("a", msgpack.packb({**VALID_HEADER, key: value}), payload)
        assert message.data.nbytes == len(payload)


@given(st.binary(max_size=40))
def test_random_bytes_are_refused(header):
    with pytest.raises(WireError):
        codec.decode("a", header, b"")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"v": 2}, "version 2"),
        ({"kind": "pickle"}, "kind"),
        ({"dtype": "object"}, "dtype"),
        ({"shape": [2**40, 2**40]}, "bytes"),
        ({"shape": [-2, -3]}, "positive"),
        ({"encoding": "bgr8"}, "not an image"),
        ({"padding": "x" * 70_000}, "limit"),
    ],
)
def test_a_bad_header_says_what_is_wrong(change, reason):
    with pytest.raises(WireError, match=reason):
        codec.decode("a", msgpack.packb(VALID_HEADER | change), bytes(6))


def test_a_hypothesis_needs_its_envelope():
    with pytest.raises(WireError, match="revision"):
        Hypothesis("a", {"id": 1}, 0)


def test_temperatures_come_only_from_a_camera_that_gives_them():
    counts = np.full((2, 2), 29315, np.uint16)
    image = round_trip(Image("a", counts, 0, meta={"kelvin_per_count": 0.01}))
    np.testing.assert_allclose(image.celsius(), 20, atol=1e-3)
    with pytest.raises(WireError, match="no temperatures"):
        Image("a", counts, 0).celsius()


def test_no_built_in_topic_begins_with_another():
    names = [
        value for name, value in vars(topics).items() if name.isupper() and "DEFAULT" not in name
    ]
    assert [(a, b) for a in names for b in names if a != b and a.startswith(b)] == []
