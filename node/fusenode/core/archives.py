"""Writes NumPy archives (.npz) reproducibly, and reads them safely."""

import io
import zipfile
from collections.abc import Mapping
from tokenize import TokenError
from typing import Any

import numpy as np
from numpy.typing import NDArray

# What zipfile and NumPy raise for a damaged member. A false shape gives MemoryError, or it
# reserves pages that are never touched, and the read then ends early with ValueError.
_FAULTS = zipfile.BadZipFile, EOFError, MemoryError, OverflowError, RuntimeError, TokenError


def pack_arrays(arrays: Mapping[str, NDArray[Any]]) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as members:
        for name, array in arrays.items():
            # Unlike np.savez, this leaves the date out, so equal arrays give equal files.
            with members.open(zipfile.ZipInfo(f"{name}.npy"), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return archive.getvalue()


def unpack_arrays(data: bytes) -> dict[str, NDArray[Any]]:
    """Raises ValueError if the archive is damaged, or would take more memory than its size."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = archive.infolist()
            compressed = any(member.compress_type != zipfile.ZIP_STORED for member in members)
            if compressed or sum(member.file_size for member in members) > len(data):
                raise ValueError("the members are larger than the archive")
            return {each.filename.removesuffix(".npy"): _read(archive, each) for each in members}
    except _FAULTS as error:
        raise ValueError("the archive is damaged") from error


def _read(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> NDArray[Any]:
    with archive.open(member) as file:
        array: NDArray[Any] = np.lib.format.read_array(file, allow_pickle=False)
    if array.size > member.file_size:  # a zero-sized item type allows any shape
        raise ValueError("the shape is larger than the member")
    return array
