import io
import zipfile
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fusenode.core.archives import pack_arrays, unpack_arrays


@pytest.mark.parametrize(
    ("kind", "shape"), [("<f8", (2**50,)), ("<f8", (2**27,)), ("|V0", (2**50,)), ("<f8", (2**70,))]
)
def test_a_shape_that_is_a_lie_is_refused(kind, shape):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": kind, "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(ValueError, match=r"damaged|larger|EOF"):
        unpack_arrays(data.getvalue())


def test_an_archive_that_would_swell_is_refused():
    np.savez_compressed(data := io.BytesIO(), x=np.zeros(10**6))
    with pytest.raises(ValueError, match="larger than the archive"):
        unpack_arrays(data.getvalue())


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.integers(0, 1000), st.integers(0, 255))
def test_a_changed_byte_is_refused_or_harmless(place, value):
    data = bytearray(pack_arrays({"x": np.arange(3)}))
    data[place % len(data)] = value
    with suppress(ValueError):
        assert all(list(array) == [0, 1, 2] for array in unpack_arrays(bytes(data)).values())
