"""Whatever arrives, the decoders give a valid message or a WireError, and the gateway answers."""

import contextlib

import msgpack
import numpy as np
import pytest
import zmq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fusewire import Audio, Health, Hypothesis, Image, Packet, WireError, codec
from fusewire.directory import Directory, Listing
from fusewire.endpoint import Endpoint
from fusewire.local.memory import Address

pytestmark = pytest.mark.slow

ENVELOPE = {"id": 1, "revision": 0, "final": True, "start_ns": 0, "end_ns": 1, "confidence": 0.5}
DIRECTORY = Directory("tcp://127.0.0.1:1", Address(1, 2, "a"), {"a/image": Listing("image")})
SEEDS = [
    [bytes(frame) for frame in codec.to_frames(message)]
    for message in (
        Image("a/image", np.zeros((2, 3, 3), np.uint8), 5),
        Audio("a/audio", np.zeros((4, 2), np.float32), 5, 8000),
        Packet("a/packet", np.zeros(9, np.uint8), 5, "h264"),
        Hypothesis("a/hypothesis", ENVELOPE, 5),
        Health("a/health", {"parts": [1, {"a": None}]}, 5),
        DIRECTORY.to_message(),
    )
]
WORDS = ["image", "audio", "state", "uint8", "float32", "bgr8", "a/b", "time", "publish", "finals"]
KEYS = ["op", "rig", "kinds", "link", "secret", "beacon", "topic", "asked_ns"]
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(-(2**63), 2**64 - 1),
    st.integers(-1, 4),
    st.floats(),
    st.sampled_from([*WORDS, "advertise"]),
    st.text(max_size=4),
    st.binary(max_size=4),
    st.just(msgpack.ExtType(1, b"")),
)
VALUES = st.recursive(
    SCALARS,
    lambda v: st.lists(v, max_size=4) | st.dictionaries(SCALARS, v, max_size=3),
    max_leaves=6,
)


@st.composite
def damaged_messages(draw):
    frames = list(draw(st.sampled_from(SEEDS)))
    index = draw(st.integers(0, 2))
    start = draw(st.integers(0, len(frames[index])))
    if index and frames[index][0] & 0xF0 == 0x80 and draw(st.booleans()):  # a map: change a value
        fields = msgpack.unpackb(frames[index])
        frames[index] = msgpack.packb(fields | {draw(st.sampled_from(list(fields))): draw(VALUES)})
    else:
        rest = frames[index][start + draw(st.integers(0, 3)) :]
        frames[index] = frames[index][:start] + draw(st.binary(max_size=5)) + rest
    return frames


@settings(max_examples=1500)
@given(damaged_messages())
def test_a_damaged_message_is_refused_or_can_be_sent_on(frames):
    try:
        message = codec.from_frames(frames)
    except WireError:
        return
    again = codec.from_frames(codec.to_frames(message))
    assert (again.kind, again.stamp_ns, again.seq) == (message.kind, message.stamp_ns, message.seq)
    with contextlib.suppress(WireError):
        Directory.from_message(message, Endpoint("127.0.0.1", 1))


def test_a_header_that_promises_gigabytes_or_nests_deeply_is_refused():
    for header in (
        b"\xdd\xff\xff\xff\xff",
        b"\xdf\x7f\xff\xff\xff",
        b"\x81\xa1v" + b"\x91" * 60_000,
    ):
        with pytest.raises(WireError):
            codec.from_frames([b"a", header, b""])


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["advertise", "publish", "finals", "time"]),
    st.dictionaries(st.sampled_from(KEYS), VALUES),
    damaged_messages(),
)
def test_the_gateway_answers_every_request(context, gateway, operation, fields, frames):
    with context.socket(zmq.REQ) as control:
        control.connect(gateway.directory.control)
        control.send_multipart([msgpack.packb({"op": operation} | fields), *frames])
        assert isinstance(msgpack.unpackb(control.recv_multipart()[0]), dict)
