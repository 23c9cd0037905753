"""Labelled clips on disk, and their features, which are kept between runs."""

import hashlib
import heapq
import logging
import os
import re
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fusenode.activity.backbone import Backbones
from fusenode.activity.evidence import MODALITIES, Clip, Observation, Observations
from fusenode.activity.senses import FEATURES_VERSION, Picture, Sound, Stimulus, observe
from fusenode.capture.media import AudioFile, VideoFile
from fusenode.datasets.media import has_video, read_pictures, sound_blocks
from fusenode.errors import InputError
from fusenode.progress import Progress, no_progress
from fusewire import topics

log = logging.getLogger(__name__)

MAX_CLIP_S = 600
DEFAULT_GROUP = r"(?i)(?:^|[_ -])(g\d+)(?:[_ -]|$)"
_NOT_MEDIA = (".txt", ".md", ".csv", ".tsv", ".json", ".ini", ".db", ".jpg", ".jpeg", ".png")


class ClipFile(NamedTuple):
    path: Path
    label: str
    group: str


def list_clips(data: str | Path, group: str = DEFAULT_GROUP) -> list[ClipFile]:
    """DATA/<label>/<clips>. A label's clips form a group if `group` finds the same text in their
    names; otherwise each is a group of its own."""
    try:
        pattern = re.compile(group)
    except re.error as error:
        raise InputError(f"{group!r} is no regular expression: {error}; correct it") from None
    clips, folders = [], list(filter(Path.is_dir, _visible(Path(data))))
    for folder in folders:
        for path in media_files(folder):
            found = pattern.search(path.stem)
            name = found[found.lastindex or 0] if found else path.name
            clips.append(ClipFile(path, folder.name, f"{folder.name}/{name}"))
    if not clips:
        raise InputError(
            f"{data} has no clips in folders of its own; lay it out as DATA/<label>/<clips>"
        )
    labels = {clip.label for clip in clips}
    for folder in folders:
        if folder.name not in labels:
            log.warning("skipped %s, as no clip lies directly in it", folder)
        elif inner := next(filter(Path.is_dir, _visible(folder)), None):
            log.warning("skipped %s; move any clips in it up to %s", inner, folder)
    return clips


def media_files(folder: Path) -> list[Path]:
    return [p for p in _visible(folder) if p.is_file() and p.suffix.lower() not in _NOT_MEDIA]


def read_stimuli(path: Path) -> Iterator[Stimulus]:
    """Pictures and sound in the order of their stamps. A file may lack either."""
    try:
        blocks = sound_blocks(path)
    except InputError:
        if not has_video(path):
            raise
        blocks = iter(())
    pictures = (Picture(*each) for each in read_pictures(path))
    sounds = (Sound(block.stamp_ns, block.data, block.rate_hz) for block in blocks)
    return heapq.merge(pictures, sounds, key=lambda stimulus: stimulus.stamp_ns)


def duration_s(path: Path) -> float:
    track = (
        VideoFile(topics.CAMERA, str(path)) if has_video(path) else AudioFile(topics.MIC, str(path))
    )
    return (track.duration_ns or 0) / 1e9


def default_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fusenode", "activity")


def embed_clips(
    files: Sequence[ClipFile],
    backbones: Backbones,
    cache: Path | None = None,
    progress: Progress = no_progress,
) -> list[Clip]:
    """A damaged or overlong clip is logged and skipped."""
    clips = []
    for done, (path, label, group) in enumerate(files, 1):
        try:
            clips.append(Clip(label, group, _embed(path, backbones, cache)))
        except InputError as error:
            log.warning("skipped a clip: %s", error)
        progress("embedding clips", done, len(files))
    if not clips:
        raise InputError("no clip could be used; see the reasons above")
    return clips


def _visible(folder: Path) -> list[Path]:
    try:
        return sorted(p for p in folder.iterdir() if not p.name.startswith((".", "__MACOSX")))
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}; check the path") from None


def _embed(path: Path, backbones: Backbones, cache: Path | None) -> Observations:
    if duration_s(path) > MAX_CLIP_S:
        raise InputError(f"{path} is over the limit of {MAX_CLIP_S} s; cut it into shorter files")
    entry = cache / f"{_cache_key(path, backbones)}.npz" if cache else None
    if entry and (cached := _load(entry)):
        return cached
    observations = observe(backbones, read_stimuli(path))
    if not any(observations.values()):
        raise InputError(f"{path} has nothing that the backbones take; check that it plays")
    if entry:
        _store(entry, observations)
    return observations


def _cache_key(path: Path, backbones: Backbones) -> str:
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256")
    digest.update(repr([FEATURES_VERSION, *(each and each.digest for each in backbones)]).encode())
    return digest.hexdigest()[:32]


def _store(entry: Path, observations: Observations) -> None:
    """Each field is a column. One that some observations lack comes with a mask."""
    arrays = {}
    for modality, stream in observations.items():
        for field in Observation._fields:
            column = [getattr(each, field) for each in stream]
            arrays[f"{modality}.{field}"] = np.array([v for v in column if v is not None])
            arrays[f"{modality}.{field}.given"] = np.array([v is not None for v in column])
    partial = entry.with_suffix(f".{os.getpid()}.npz")
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        np.savez(partial, **arrays)  # type: ignore[arg-type]
        partial.replace(entry)
    except OSError as error:
        log.warning("cannot keep features in %s: %s", entry.parent, error.strerror)


def _load(entry: Path) -> Observations | None:
    def column(name: str) -> list[object]:
        values = iter(array if (array := arrays[name]).ndim > 1 else array.tolist())
        return [next(values) if given else None for given in arrays[f"{name}.given"]]

    try:
        with entry.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            columns = {m: [column(f"{m}.{f}") for f in Observation._fields] for m in MODALITIES}
    except (OSError, EOFError, KeyError, ValueError, zipfile.BadZipFile):
        return None
    return {m: list(map(Observation._make, zip(*c, strict=True))) for m, c in columns.items()}
