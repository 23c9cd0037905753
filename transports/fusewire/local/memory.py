"""Anonymous shared memory between the processes of one user, on Linux.

A memfd is not in /dev/shm, so the size of /dev/shm does not limit it, and logging out does not
delete it. It is freed when its last process exits. Other processes open it through /proc.
"""

import ctypes
import mmap
import os
import time
from typing import NamedTuple

import numpy as np

from fusewire.codec import Bytes

SLOT_IDLE_S = 3.0
_MFD_CLOEXEC = 1
_MAX_SLOTS = 128  # each takes two file descriptors


class Address(NamedTuple):
    """Where another process finds a segment. The name is random, since descriptors are reused."""

    pid: int
    fd: int
    name: str

    @property
    def path(self) -> str:
        return f"/proc/{self.pid:d}/fd/{self.fd:d}"

    def pack(self) -> bytes:
        return f"{self.pid} {self.fd} {self.name}".encode()

    @classmethod
    def unpack(cls, packed: bytes) -> "Address":
        pid, fd, name = packed.decode().split()
        return cls(int(pid), int(fd), name)

    def is_at(self, path: str) -> bool:
        return os.readlink(path) == f"/memfd:fusewire-{self.name} (deleted)"  # noqa: PTH115

    def is_gone(self) -> bool:
        try:
            return not self.is_at(self.path)
        except PermissionError:
            return False
        except OSError:
            return True

    def map(self) -> mmap.mmap:
        """Raises OSError if the segment is gone, or belongs to another user or container."""
        if self.is_at(self.path):
            with open(self.path, "r+b", buffering=0) as file:  # noqa: PTH123
                if self.is_at(f"/proc/self/fd/{file.fileno()}"):
                    return _map(file.fileno())
        raise FileNotFoundError(self.path)


class Segment:
    """A block of shared memory that this process has created."""

    def __init__(self, size_bytes: int) -> None:
        name = os.urandom(8).hex()  # `secrets` would load OpenSSL into every subscriber
        fd = _memfd_create(f"fusewire-{name}")
        try:
            os.posix_fallocate(fd, 0, size_bytes)  # an error now instead of SIGBUS later
            self.memory = _map(fd)
        except OSError:
            os.close(fd)
            raise
        self.address = Address(os.getpid(), fd, name)
        self.packed_address = self.address.pack()

    def close(self) -> None:
        self.memory.close()
        os.close(self.address.fd)


class Slot(Segment):
    """A segment that holds one frame."""

    readers = 0
    reusable = True
    filled_s = 0.0

    def fill(self, payload: Bytes) -> None:
        np.copyto(np.frombuffer(self.memory, np.uint8), np.frombuffer(payload, np.uint8))


class Slots:
    """A publisher's slots. One is reused only after every reader has released it.

    If a reader disconnects without releasing a slot, that slot is discarded. So a frame never
    changes while a reader holds it.
    """

    def __init__(self) -> None:
        self._slots: list[Slot] = []

    def claim(self, size_bytes: int, readers: int) -> Slot | None:
        """Returns a slot to fill, or None if no shared memory is available."""
        slot = self._find_free(size_bytes) or self._allocate(size_bytes)
        if slot is not None:
            slot.readers, slot.filled_s = readers, time.monotonic()
        return slot

    def release(self, slot: Slot, *, reusable: bool) -> None:
        slot.readers -= 1
        slot.reusable &= reusable
        if not slot.readers and not slot.reusable:
            self._discard(slot)

    def discard_idle(self) -> None:
        for slot in list(self._slots):
            if not slot.readers and time.monotonic() - slot.filled_s > SLOT_IDLE_S:
                self._discard(slot)

    def close(self) -> None:
        for slot in list(self._slots):
            self._discard(slot)

    def _find_free(self, size_bytes: int) -> Slot | None:
        free = (slot for slot in self._slots if not slot.readers and len(slot.memory) == size_bytes)
        return max(free, key=lambda slot: slot.filled_s, default=None)  # it may still be in cache

    def _allocate(self, size_bytes: int) -> Slot | None:
        if len(self._slots) >= _MAX_SLOTS:
            return None
        try:
            self._slots.append(Slot(size_bytes))
        except OSError:
            return None
        return self._slots[-1]

    def _discard(self, slot: Slot) -> None:
        self._slots.remove(slot)
        slot.close()


def _memfd_create(name: str) -> int:
    """Calls libc, since Pythons built for old systems (conda's) lack os.memfd_create."""
    fd = int(ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC))
    if fd < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return fd


def _map(fd: int) -> mmap.mmap:
    return mmap.mmap(fd, 0, mmap.MAP_SHARED | mmap.MAP_POPULATE)
