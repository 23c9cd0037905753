"""Reads CMU Sphinx's US English acoustic model, a folder of little-endian binary files."""

from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from fusenode.core.arrays import Floats, Ints
from fusenode.core.errors import InputError
from fusenode.speech.phone_models.acoustic_model import CEPSTRA, PHONE_STATES, STREAMS, PhoneSet

# The model must expect the features that `mfcc` computes.
_FRONT_END = {
    "-lowerf": "130",
    "-upperf": "6800",
    "-nfilt": "25",
    "-transform": "dct",
    "-lifter": "22",
    "-feat": "1s_c_d_dd",
    "-svspec": "0-12/13-25/26-38",
    "-model": "ptm",
}
_BYTE_ORDER_MARK = 0x11223344
_MIN_VARIANCE = 1e-4


def read_phone_set(folder: Path) -> PhoneSet:
    """Reads the model in `folder`. Raises InputError if it is damaged or of another type."""
    try:
        words = (folder / "feat.params").read_text().split()
        if not _FRONT_END.items() <= dict(zip(words[::2], words[1::2], strict=True)).items():
            raise ValueError("another front end")
        names, chains, chain_of = _definition(folder / "mdef")
        means, variances = (_gaussians(folder / name) for name in ("means", "variances"))
        costs = _costs(folder / "sendump")
        stay = _stay_probabilities(folder / "transition_matrices")
        if not len(names) == len(stay) == means.shape[1] or chains.max() >= costs.shape[1]:
            raise ValueError("the files do not belong together")
    except (OSError, IndexError, ValueError):
        raise InputError(
            f"{folder} is damaged, or is not CMU Sphinx's en-us model with tied mixtures; "
            "install that again"
        ) from None
    # A Gaussian that had no training data has zero variance, and so an infinite density.
    unused = (variances < _MIN_VARIANCE).any(axis=3, keepdims=True)
    variances = np.where(unused, np.median(variances, axis=2, keepdims=True), variances)
    return PhoneSet(names, chains, chain_of, stay, means, variances, costs)


class _Cursor:
    """Reads a binary file from start to end."""

    def __init__(self, path: Path) -> None:
        self._data, self._offset = path.read_bytes(), 0

    def take(self, dtype: DTypeLike, count: int) -> np.ndarray:
        values = np.frombuffer(self._data, dtype, count, self._offset)
        self._offset += values.nbytes
        return values

    def integers(self, count: int) -> list[int]:
        return [int(each) for each in self.take("<i4", count)]

    def until(self, end: bytes) -> bytes:
        start = self._offset
        self._offset = self._data.index(end, start) + len(end)
        return self._data[start : self._offset - len(end)]

    def align(self) -> None:
        self._offset += -self._offset % 4


def _definition(path: Path) -> tuple[list[str], Ints, Ints]:
    """Reads the phones' names, and `PhoneSet.chains` and `chain_of`.

    A missing triphone falls back to another place in the word, or to the context-independent
    phone.
    """
    file = _Cursor(path)
    if file.take("S4", 1)[0] != b"BMDF":
        raise ValueError("not a binary model definition")
    _version, description = file.integers(2)
    file.take("u1", description)
    phones, entries, states, _, _, _, chain_count, _, tree_nodes, _ = file.integers(10)
    names = [file.until(b"\0").decode() for _ in range(phones)]
    file.align()
    file.take("V8", tree_nodes)
    table = file.take([("chain", "<i4"), ("matrix", "<i4"), ("context", "u1", 4)], entries)
    file.integers(1)
    chains = file.take("<u2", chain_count * states).reshape(chain_count, PHONE_STATES)
    chain_of = np.empty((4, phones, phones, phones), np.int32)
    chain_of[:] = table["chain"][:phones, None, None]
    (place, phone, left, right), chain = table["context"][phones:].T, table["chain"][phones:]
    for other in range(3, -1, -1):
        there = place == other
        chain_of[:, phone[there], left[there], right[there]] = chain[there]
    chain_of[place, phone, left, right] = chain
    return names, chains, chain_of


def _parameters(path: Path) -> _Cursor:
    """Opens a parameter file, and skips its header."""
    file = _Cursor(path)
    file.until(b"endhdr\n")
    if file.integers(1) != [_BYTE_ORDER_MARK]:
        raise ValueError("big-endian")
    return file


def _gaussians(path: Path) -> Floats:
    file = _parameters(path)
    phones, streams, size = file.integers(3)
    values = file.take("<f4", file.integers(streams + 1)[-1])
    return np.ascontiguousarray(values.reshape(phones, STREAMS, size, CEPSTRA).swapaxes(0, 1))


def _stay_probabilities(path: Path) -> Floats:
    file = _parameters(path)
    *shape, count = file.integers(4)
    counts = file.take("<f4", count).reshape(shape)
    return np.asarray(counts.diagonal(axis1=1, axis2=2) / counts.sum(axis=2), float)


def _costs(path: Path) -> Ints:
    file = _Cursor(path)
    while length := file.integers(1)[0]:
        file.take("u1", length)
    size, senones = file.integers(2)
    costs = file.take("u1", STREAMS * size * senones).reshape(STREAMS, size, senones)
    return np.ascontiguousarray(costs.swapaxes(1, 2))
