"""Reuses the memory of large arrays once nothing refers to them."""

import ctypes
import math
import weakref
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

_ALIGNMENT_BYTES = 64
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def keep_freed_memory() -> None:
    """Makes glibc keep freed memory for reuse, in the whole process.

    This covers buffers that no pool does, such as a library's own. By default glibc returns each
    picture's memory to the kernel, and the page faults for the next picture take 9 ms.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_TRIM_THRESHOLD, 128 << 20)


class ArrayPool:
    """Provides writable arrays that stay valid while the caller holds them or a view of them.

    The page faults of a new 6 MB array cost more than filling it, so the pool keeps its latest
    `capacity` buffers for reuse. An older buffer is freed when its last array is.
    """

    def __init__(self, capacity: int = 8) -> None:
        self._buffers: deque[tuple[NDArray[np.uint8], weakref.ref[NDArray[Any]]]]
        self._buffers = deque(maxlen=capacity)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> NDArray[Any]:
        """Like `numpy.empty`, aligned to a cache line."""
        buffer = self._take(math.prod(shape) * np.dtype(dtype).itemsize)
        # Going through a memoryview makes `root`, not `buffer`, the base of every later view.
        root = np.frombuffer(buffer.data, dtype)
        self._buffers.append((buffer, weakref.ref(root)))
        return root.reshape(shape)

    def copy(self, array: NDArray[Any]) -> NDArray[Any]:
        result = self.empty(array.shape, array.dtype)
        np.copyto(result, array)
        return result

    def _take(self, size_bytes: int) -> NDArray[np.uint8]:
        for index in reversed(range(len(self._buffers))):  # the newest may still be in cache
            buffer, root = self._buffers[index]
            if buffer.size == size_bytes and root() is None:
                del self._buffers[index]
                return buffer
        padded = np.empty(size_bytes + _ALIGNMENT_BYTES, np.uint8)
        start = -padded.ctypes.data % _ALIGNMENT_BYTES
        return padded[start : start + size_bytes]
