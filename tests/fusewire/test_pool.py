import numpy as np

from fusewire.local.pool import ArrayPool


def test_memory_is_reused_once_the_array_is_gone():
    pool = ArrayPool()
    address = pool.empty((4, 4), np.uint8).ctypes.data
    decoy = np.empty(80, np.uint8)  # would take the address if the pool had freed it
    assert pool.empty((4, 4), np.uint8).ctypes.data == address != decoy.ctypes.data


def test_a_view_of_a_view_keeps_its_memory():
    pool = ArrayPool(capacity=2)
    corner = pool.copy(np.full((4, 4), 7, np.uint8))[1:].T[:2].view(np.int8)
    for _ in range(10):
        pool.empty((4, 4), np.uint8)[:] = 0
    assert (corner == 7).all()
