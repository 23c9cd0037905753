"""Caches the features of clips on disk. Any entry may be deleted at any time."""

import hashlib
import logging
import os
from pathlib import Path

import numpy as np

from fusenode.activity.features.backbone import Backbones
from fusenode.activity.features.extractor import FEATURES_VERSION
from fusenode.activity.features.windows import MODALITIES, Observation, Observations
from fusenode.core.archives import pack_arrays, unpack_arrays
from fusenode.core.files import read_bytes, replacing

log = logging.getLogger(__name__)

_MAX_ENTRY_MB = 256


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fusenode", "activity")


def entry_for(clip: Path, backbones: Backbones, cache: Path, *, thermal: bool) -> Path:
    """The entry's name is a hash of the clip and of how it is read, so it cannot go stale."""
    with clip.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(
        repr([FEATURES_VERSION, thermal, *(each and each.digest for each in backbones)]).encode()
    )
    return cache / f"{digest.hexdigest()[:32]}.npz"


def store(entry: Path, observations: Observations) -> None:
    """Stores each field as a column, with a mask of the observations that have it."""
    arrays = {}
    for modality, stream in observations.items():
        for field in Observation._fields:
            column = [getattr(each, field) for each in stream]
            arrays[f"{modality}.{field}"] = np.array([v for v in column if v is not None])
            arrays[f"{modality}.{field}.given"] = np.array([v is not None for v in column])
    try:
        with replacing(entry, private=True) as partial:  # features reveal a clip's content
            partial.write_bytes(pack_arrays(arrays))
    except OSError as error:
        log.warning("cannot keep features in %s: %s", entry.parent, error.strerror)


def load(entry: Path) -> Observations | None:
    """Returns None if the entry is missing or damaged."""

    def column(name: str) -> list[object]:
        values = iter(array if (array := arrays[name]).ndim > 1 else array.tolist())
        return [next(values) if given else None for given in arrays[f"{name}.given"]]

    try:
        arrays = unpack_arrays(read_bytes(entry, _MAX_ENTRY_MB))
        columns = {m: [column(f"{m}.{f}") for f in Observation._fields] for m in MODALITIES}
        return {m: list(map(Observation._make, zip(*c, strict=True))) for m, c in columns.items()}
    except (OSError, KeyError, StopIteration, TypeError, ValueError):
        return None
