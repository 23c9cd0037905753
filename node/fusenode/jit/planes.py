"""Planes: arrays with spare columns on both sides, so that kernels need no special edge case."""

from typing import Any, TypeAlias

import numpy as np
from numba import types
from numpy.typing import DTypeLike, NDArray

Plane: TypeAlias = NDArray[Any]

# Argument types for kernels' signatures. A stack has three axes, and stacks have four.
BOOLEAN, INT16, INTP = types.boolean, types.int16, types.intp
FLOAT32, FLOAT64 = types.float32, types.float64
BYTES, SHORTS, FLOATS = (types.Array(t, 2, "A") for t in (types.uint8, types.int16, types.float32))
SHORT_STACK, FLOAT_STACK = (types.Array(t, 3, "A") for t in (types.int16, types.float32))
BYTE_STACK = types.Array(types.uint8, 3, "A")
SHORT_STACKS, FLOAT_STACKS = SHORT_STACK.copy(ndim=4), FLOAT_STACK.copy(ndim=4)
# One flag for each sensor. As a tuple's length is a constant, loops over the sensors are unrolled.
SENSOR_FLAGS = types.UniTuple(types.boolean, 2)
CONTIGUOUS_BYTES = BYTES.copy(layout="C")
PICTURE = BYTES.copy(readonly=True)
CONTIGUOUS_PICTURE = CONTIGUOUS_BYTES.copy(readonly=True)

_STEP = 32  # The most columns that a kernel takes at once.
_MARGIN = 48  # Columns. A kernel's last step in a row may overrun it by up to this many.
_CACHE_LINE_BYTES = 64


def plane(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Plane:
    """Allocates zeros, as a view into wider rows that each start on a cache line."""
    *outer, width = shape
    item_bytes = np.dtype(dtype).itemsize
    lines = -(-(width + 2 * _MARGIN) * item_bytes // _CACHE_LINE_BYTES)
    row_bytes = (lines | 1) * _CACHE_LINE_BYTES  # An odd count spreads rows over the cache's sets.
    size_bytes = int(np.prod(outer)) * row_bytes
    memory = np.zeros(size_bytes + 2 * _CACHE_LINE_BYTES, np.uint8)
    start = -(memory.ctypes.data + _MARGIN * item_bytes) % _CACHE_LINE_BYTES
    rows = memory[start : start + size_bytes].view(dtype).reshape(*outer, -1)
    return rows[..., _MARGIN : _MARGIN + width]


def halved(shape: tuple[int, ...], times: int = 1) -> tuple[int, int]:
    """Returns the (height, width) of a picture after it is halved `times` times, rounding up."""
    return -(-shape[0] >> times), -(-shape[1] >> times)


def needs_margin(picture: Plane) -> bool:
    """Returns whether kernels would overrun this uint8 picture, so it must go into a plane."""
    return picture.shape[1] % _STEP > 0 or picture.strides[1] != 1


def shift_into(target: Plane, source: Plane, dx: int, dy: int) -> None:
    """Sets target[y, ..., x] = source[y - dy, ..., x - dx], and copies the border unshifted."""
    height, width = source.shape[0], source.shape[-1]
    dx, dy = max(-width, min(dx, width)), max(-height, min(dy, height))
    top, bottom, left, right = max(dy, 0), height + min(dy, 0), max(dx, 0), width + min(dx, 0)
    moved = source[top - dy : bottom - dy, ..., left - dx : right - dx]
    target[top:bottom, ..., left:right] = moved
    for strip in np.s_[:top], np.s_[bottom:], np.s_[..., :left], np.s_[..., right:]:
        target[strip] = source[strip]
