"""What a user's own recogniser gets from files, and what it may put into a hypothesis."""

import json
from dataclasses import dataclass

import cv2
import numpy as np
import pytest

from fusenode import Envelope, InputError, read_pictures


@pytest.mark.parametrize("kind", ["depth", "thermal"])
def test_a_sensors_16_bit_values_are_kept(tmp_path, kind):
    values = np.arange(4000, 4048, dtype=np.uint16).reshape(6, 8)
    cv2.imwrite(str(path := tmp_path / "still.png"), values)
    [(time_ns, pixels)] = read_pictures(path, kind)
    assert time_ns == 0
    np.testing.assert_array_equal(pixels, values, strict=True)


@pytest.mark.parametrize("content", [None, b"", b"not a picture"])
def test_a_missing_or_damaged_file_is_an_error(tmp_path, content):
    path = tmp_path / "still.png"
    if content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=r"still\.png"):
        list(read_pictures(path))


def test_numpy_fields_become_plain_values():
    @dataclass(frozen=True)
    class Located(Envelope):
        point: np.ndarray

    hypothesis = Located(np.int64(7), 0, np.True_, 0, 1, np.float32(0.5), np.arange(2))
    fields = json.loads(json.dumps(hypothesis.to_dict()))
    assert [fields[key] for key in ("id", "final", "confidence", "point")] == [7, True, 0.5, [0, 1]]
